"""Rewriting a classifier so that one pass gives each activation that the detectors need."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from detectors import FEATURES, LOGITS, Array, Need
from oodgate.errors import ModelError
from oodgate.runtime.signature import Signature
from oodgate.runtime.taps import Tap

INPUT = "oodgate.input"


def output_name(need: Need) -> str:
    return f"oodgate.{need}"


def with_pooling(
    model: onnx.ModelProto,
    signature: Signature,
    taps: Mapping[str, Tap],
    needs: Iterable[Need],
    *,
    take_log: bool = False,
) -> bytes:
    """A graph from float32 (images, channels, height, width) to (images, width) for each need."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = _Editor(result)
    graph.adapt_input(signature)
    del result.graph.output[:]
    for need in sorted({LOGITS, Need(FEATURES.tap, "map"), *needs}):  # the head is found by that
        tap = taps[need.tap]
        if need.pooling == "map":
            whole = graph.add("Cast", tap.tensor, name=output_name(need), to=TensorProto.FLOAT)
            result.graph.output.append(
                helper.make_tensor_value_info(whole, TensorProto.FLOAT, None)
            )
            continue
        pooled = graph.pool(tap, need.pooling)
        if take_log and need == LOGITS:
            floor = graph.constant(np.array(np.finfo(np.float32).tiny))
            pooled = graph.add("Log", graph.add("Max", pooled, floor))
        graph.expose(pooled, output_name(need), tap.channels)
    if result.ByteSize() >= 2**31:
        raise ModelError("the model is larger than 2 GiB, which a bundle cannot hold")
    return bytes(result.SerializeToString())


class _Editor:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = model.graph
        self.opset = max(o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))

    def add(self, op: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or f"oodgate/{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Array) -> str:
        return self.add("Constant", value=numpy_helper.from_array(value))

    def adapt_input(self, signature: Signature) -> None:
        image = (
            self.add("Transpose", INPUT, perm=[0, 2, 3, 1]) if signature.channels_last else INPUT
        )
        if signature.dtype.kind != "f":
            image = self.add("Add", image, self.constant(np.array(0.5, np.float32)))  # Cast floors
        to = helper.np_dtype_to_tensor_dtype(signature.dtype)
        self.add("Cast", image, name=signature.name, to=to)
        declared = next(value for value in self.graph.input if value.name == signature.name)
        shape = [signature.batch or "images", signature.channels, *signature.size]
        declared.CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, shape))

    def pool(self, tap: Tap, pooling: str) -> str:
        values = self.add("Cast", tap.tensor, to=TensorProto.FLOAT)
        if pooling == "max":
            return self._reduce("ReduceMax", values, tap)
        mean = self._reduce("ReduceMean", values, tap)
        if pooling == "mean":
            return mean
        offsets = self.add("Sub", values, mean)
        return self.add("Sqrt", self._reduce("ReduceMean", self.add("Mul", offsets, offsets), tap))

    def expose(self, tensor: str, name: str, width: int) -> None:
        self.add("Reshape", tensor, self.constant(np.array([-1, width], np.int64)), name=name)
        self.graph.output.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])
        )

    def _reduce(self, op: str, tensor: str, tap: Tap) -> str:
        if not tap.position_axes:
            return tensor
        if self.opset < 18:
            return self.add(op, tensor, axes=tap.position_axes)
        return self.add(op, tensor, self.constant(np.array(tap.position_axes, np.int64)))
