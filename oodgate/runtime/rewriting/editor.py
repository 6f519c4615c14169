"""A small helper for adding operators to an ONNX graph."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

from oodgate.runtime.analysis.dataflow import topological_order
from oodgate.runtime.analysis.model_file import standard_opset
from oodgate.runtime.analysis.quantisation import find_quantisation


class Editor:
    """Adds operators to a copy of an ONNX model. The original is left unchanged.

    Tensors are passed by name, and each method that adds an operator returns the name of its
    output. Generated names start with `oodgate/PREFIX/`, so each edit of one model needs its own
    `prefix`.
    """

    def __init__(self, model: onnx.ModelProto, prefix: str) -> None:
        self._model = onnx.ModelProto()
        self._model.CopyFrom(model)
        self._prefix = f"oodgate/{prefix}"
        self.graph = self._model.graph
        # Min and Max broadcast only from opset 8, which changes nothing that opset 7 could say.
        for entry in self._model.opset_import:
            if entry.domain in ("", "ai.onnx") and entry.version == 7:
                entry.version = 8
        self.opset = standard_opset(self._model)

    @classmethod
    def with_float_inputs(cls, shapes: Mapping[str, Sequence[int | None]], prefix: str) -> Self:
        """Start a new graph. `shapes` holds each input's shape for one image, by name."""
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, *shape])
            for name, shape in shapes.items()
        ]
        empty, opset = helper.make_graph([], prefix, inputs, []), [helper.make_opsetid("", 13)]
        return cls(helper.make_model(empty, opset_imports=opset, ir_version=7), prefix)

    def add(self, op: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        """Add an operator of type `op`. Its one output is called `name`, or gets a new name."""
        name = name or f"{self._prefix}/{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        """Add a Constant operator that holds `value`, and return its output's name."""
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def to_float(self, tensor: str) -> str:
        """Add the operators that give a tensor's real values in float32, be it quantised or not."""
        if quantisation := find_quantisation(self.graph, tensor):
            tensor = self.add("DequantizeLinear", tensor, *filter(None, quantisation))
        return self.add("Cast", tensor, to=TensorProto.FLOAT)

    def reshape(self, tensor: str, *shape: int, name: str | None = None) -> str:
        """Add a Reshape of `tensor`. One length may be -1, and is then inferred."""
        return self.add("Reshape", tensor, self.constant(shape, np.int64), name=name)

    def reduce(self, op: str, tensor: str, axes: Sequence[int]) -> str:
        """Add a reduction, such as ReduceMean, that keeps the reduced axes with length 1.

        With no axes, add nothing and return `tensor`.
        """
        if not axes:
            return tensor
        if self.opset < (13 if op == "ReduceSum" else 18):  # from then on, the axes are an input
            return self.add(op, tensor, axes=axes)
        return self.add(op, tensor, self.constant(axes, np.int64))

    def add_output(
        self, tensor: str, shape: Sequence[int | str] | None, kind: int = TensorProto.FLOAT
    ) -> None:
        """Declare `tensor` as a graph output, with this shape (if known) and element type."""
        self.graph.output.append(helper.make_tensor_value_info(tensor, kind, shape))

    def free_names(self, names: Collection[str]) -> None:
        """Rename any tensors and nodes that have these names, so that new ones can take them.

        The graph's lists of inputs and outputs are not updated.
        """
        self._rename_in(self.graph, names)

    def to_model(self) -> onnx.ModelProto:
        """Return the edited model, with its nodes in the topological order that ONNX requires."""
        index = {tuple(node.output): i for i, node in enumerate(topological_order(self.graph))}
        self.graph.node.sort(key=lambda node: index[tuple(node.output)])
        return self._model

    def _rename_in(self, graph: onnx.GraphProto, names: Collection[str]) -> None:
        for node in graph.node:
            node.name += "/own" if node.name in names else ""
            for tensors in (node.input, node.output):
                tensors[:] = [f"{self._prefix}/own/{t}" if t in names else t for t in tensors]
            for attribute in node.attribute:
                if attribute.HasField("g"):  # a subgraph, as of an If or a Loop
                    self._rename_in(attribute.g, names)
