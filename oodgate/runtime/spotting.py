"""The spotter as a branch of the classifier's graph."""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np
import onnx
from onnx import TensorProto

from detectors.spotter import Spotter
from oodgate.runtime.editor import Editor
from oodgate.runtime.taps import Tap

_OUTPUT = "oodgate.spot"


def spotter_inputs(taps: Mapping[str, Tap]) -> list[str]:
    """The roles whose channels it reads side by side."""
    early, stage1 = taps["early"], taps["stage1"]
    return (
        ["early", "stage1"]
        if early != stage1 and early.positions == stage1.positions
        else ["stage1"]
    )


def with_spotter(
    model: onnx.ModelProto, taps: Mapping[str, Tap], spotter: Spotter
) -> tuple[onnx.ModelProto, Tap]:
    """As 1x1 convolutions, which read a map in whatever layout the runtime keeps it."""
    graph = Editor(model, "spotter")
    inputs = [taps[role] for role in spotter_inputs(taps)]
    shares = np.split(spotter.hidden, np.cumsum([tap.channels for tap in inputs])[:-1])
    bias = graph.constant(spotter.bias / len(inputs))
    parts = [
        graph.add("Conv", _as_image(graph, tap), graph.constant(share.T[..., None, None]), bias)
        for tap, share in zip(inputs, shares, strict=True)
    ]
    hidden = graph.add("Relu", reduce(partial(graph.add, "Add"), parts))
    graph.add("Conv", hidden, graph.constant(spotter.weights[None, :, None, None]), name=_OUTPUT)
    tap = Tap(tensor=_OUTPUT, channels=1, positions=inputs[0].positions, position_axes=(2, 3))
    return graph.finished(), tap


def _as_image(graph: Editor, tap: Tap) -> str:
    values, axes = graph.add("Cast", tap.tensor, to=TensorProto.FLOAT), tap.position_axes
    if axes == (2, 3):
        return values
    if axes:
        others = [axis for axis in range(len(axes) + 2) if axis not in axes]
        values = graph.add("Transpose", values, perm=[*others, *axes])
    return graph.reshape(values, -1, tap.channels, tap.positions, 1)
