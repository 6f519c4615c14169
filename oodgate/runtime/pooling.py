"""Rewriting a classifier so that one pass gives each activation that the detectors need."""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper

from detectors import FEATURES, LOGITS, Need
from oodgate.errors import ModelError
from oodgate.runtime.editor import Editor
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
    graph = Editor(model, "pooling")
    _adapt_input(graph, signature)
    del graph.graph.output[:]
    for need in sorted({LOGITS, Need(FEATURES.tap, "map"), *needs}):  # the head is found by that
        tap, name = taps[need.tap], output_name(need)
        if need.pooling == "map":
            graph.expose(graph.add("Cast", tap.tensor, name=name, to=TensorProto.FLOAT), None)
            continue
        pooled = _pool(graph, tap, need.pooling)
        if take_log and need == LOGITS:
            floor = graph.constant(np.finfo(np.float32).tiny)
            pooled = graph.add("Log", graph.add("Max", pooled, floor))
        graph.expose(graph.reshape(pooled, -1, tap.channels, name=name), ["images", tap.channels])
    result = graph.finished()
    if result.ByteSize() >= 2**31:
        raise ModelError("the model is larger than 2 GiB, which a bundle cannot hold")
    return bytes(result.SerializeToString())


def _adapt_input(graph: Editor, signature: Signature) -> None:
    image = graph.add("Transpose", INPUT, perm=[0, 2, 3, 1]) if signature.channels_last else INPUT
    if signature.dtype.kind != "f":
        image = graph.add("Add", image, graph.constant(0.5))  # Cast floors
    to = helper.np_dtype_to_tensor_dtype(signature.dtype)
    graph.add("Cast", image, name=signature.name, to=to)
    declared = next(value for value in graph.graph.input if value.name == signature.name)
    shape = [signature.batch or "images", signature.channels, *signature.size]
    declared.CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, shape))


def _pool(graph: Editor, tap: Tap, pooling: str) -> str:
    values, axes = graph.add("Cast", tap.tensor, to=TensorProto.FLOAT), tap.position_axes
    if pooling == "max":
        return graph.reduce("ReduceMax", values, axes)
    mean = graph.reduce("ReduceMean", values, axes)
    if pooling == "mean":
        return mean
    offsets = graph.add("Sub", values, mean)
    return graph.add("Sqrt", graph.reduce("ReduceMean", graph.add("Mul", offsets, offsets), axes))
