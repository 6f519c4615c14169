"""The spotter as a branch of the classifier's graph, with the texture measures that it reads.

The branch starts at the model's input, so it is the same whatever the model's architecture,
exporter or precision. A picture is cut into cells of 4x4 pixels, and fixed filters give each cell
16 measures: how much its brightness bends and slopes, how flat it is, and its extremes of colour.

Each map has 16 channels and each operator is one that ONNX Runtime can run in its blocked memory
layout. A logarithm in place of the tanh, or a filter at every pixel, would about double the cost.
"""

import math

import numpy as np
import onnx
from onnx import TensorProto

from detectors import Array
from detectors.fusion.spotter import Spotter
from oodgate.imaging import AnyPreprocessing
from oodgate.runtime.analysis.analysed_model import AnalysedModel
from oodgate.runtime.analysis.taps import Tap
from oodgate.runtime.rewriting.editor import Editor

OWN_MEASURES = 16
TEXTURE_MEASURES = 3 * OWN_MEASURES
"""A cell's own measures, then their mean and their maximum over the 3x3 cells around it."""

TEXTURE_INPUT, TEXTURE_OUTPUT = "tensors", "texture"
_RESPONSE = "oodgate.spot"

_MEAN, _SLOPE, _BEND = np.ones(3) / 3, np.array([-1, 0, 1]), np.array([-1, 2, -1])
_SHAPES = {  # 3x3 filters of brightness, each as a column times a row
    "bend_x": np.outer(_MEAN, _BEND),
    "bend_y": np.outer(_BEND, _MEAN),
    "slope_x": np.outer(_MEAN, _SLOPE),
    "slope_y": np.outer(_SLOPE, _MEAN),
    "speck": np.outer(_BEND, _BEND) / 2,
}
_COLOURS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]])  # grey, and two opponents
# The tanh saturates, so a measure's gain sets the contrasts that it can tell apart.
_CONTRAST_GAIN, _SMOOTHNESS_GAIN, _FLATNESS_GAIN = 3, 10, 64


def append_spotter(model: AnalysedModel, spotter: Spotter) -> tuple[onnx.ModelProto, Tap]:
    """Return a copy of the model's graph with the spotter appended, and the tap of its response."""
    graph = Editor(model.proto, "spotter")
    tensors = graph.add("Cast", model.signature.name, to=TensorProto.FLOAT)
    if model.signature.channels_last:
        tensors = graph.add("Transpose", tensors, perm=[0, 3, 1, 2])
    size = model.preprocessing.size or ()
    texture = _add_texture(graph, tensors, model.preprocessing, size)
    hidden = graph.add("Relu", _add_mixing(graph, texture, spotter.hidden.T, spotter.bias))
    graph.add("Conv", hidden, graph.constant(spotter.weights[None, :, None, None]), name=_RESPONSE)
    grid = tuple(math.ceil(_count_windows(side) / 2) for side in size)
    return graph.to_model(), Tap(tensor=_RESPONSE, channels=1, grid=grid, position_axes=(2, 3))


def build_texture_graph(preprocessing: AnyPreprocessing, size: tuple[int, ...]) -> bytes:
    """Return a serialised graph that turns tensors of this size into (images, measures, *cells)."""
    graph = Editor.with_float_inputs({TEXTURE_INPUT: (preprocessing.channels, *size)}, "texture")
    texture = _add_texture(graph, TEXTURE_INPUT, preprocessing, size)
    graph.add_output(graph.add("Identity", texture, name=TEXTURE_OUTPUT), None)
    return bytes(graph.to_model().SerializeToString())


def _add_texture(
    graph: Editor, tensors: str, preprocessing: AnyPreprocessing, size: tuple[int, ...]
) -> str:
    """Add the operators that turn (images, channels, *size) into (images, measures, *cells)."""
    filters = map(graph.constant, _filters(preprocessing))
    padding = [0, 0, *(max(0, 3 - side) for side in size)]
    windows = graph.add("Relu", graph.add("Conv", tensors, *filters, strides=[2, 2], pads=padding))
    measures = _add_mixing(graph, windows, *_measures())
    padding = [0, 0, *(_count_windows(side) % 2 for side in size)]
    cells = graph.add("MaxPool", measures, kernel_shape=[2, 2], strides=[2, 2], pads=padding)
    cells = graph.add("Tanh", cells)
    surroundings = (
        graph.add(pooling, cells, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
        for pooling in ("AveragePool", "MaxPool")
    )
    return graph.add("Concat", cells, *surroundings, axis=1)


def _add_mixing(graph: Editor, maps: str, matrix: Array, bias: Array) -> str:
    """Add a 1x1 convolution with this (outputs, inputs) matrix."""
    return graph.add("Conv", maps, graph.constant(matrix[..., None, None]), graph.constant(bias))


def _count_windows(side: int) -> int:
    """Return how many windows of three pixels, one at every second pixel, fit along a side."""
    return max(1, (side - 1) // 2)


def _filters(preprocessing: AnyPreprocessing) -> tuple[Array, Array]:
    """Return the weights and biases of the 3x3 filters: each shape, then each colour, as +f and -f.

    They read the normalised tensor, and answer as if it were brightness from 0 to 1.
    """
    channels = preprocessing.channels
    colours = _COLOURS if channels == 3 else _COLOURS.sum(axis=1, keepdims=True)
    shapes = [np.multiply.outer(colours[0], shape) for shape in _SHAPES.values()]
    filters = np.r_[shapes, np.multiply.outer(colours, np.outer(_MEAN, _MEAN))]
    filters = np.stack([filters, -filters], axis=1).reshape(-1, channels, 3, 3)
    # Z-scores have no fixed black and white. For them, this puts the two at -3 and 3.
    black, span = preprocessing.unit_range(np.array([-3.0, 3.0]).reshape(1, 1, 1, 2))
    weights = filters / span
    lift = np.arange(len(filters)) >= 2 * len(_SHAPES)  # so that the Relu lets all colours pass
    return weights, lift - (weights * black).sum(axis=(1, 2, 3))


def _measures() -> tuple[Array, Array]:
    """Return the matrix and the biases that make the 16 measures from the rectified filters.

    A cell keeps the maximum over its windows, so a negated measure finds its flattest window.
    """
    shapes, colours = np.split(np.eye(16), [2 * len(_SHAPES)])
    signed = dict(zip(_SHAPES, shapes.reshape(len(_SHAPES), 2, -1), strict=True))
    size = {name: pair.sum(axis=0) for name, pair in signed.items()}
    ridge, valley = signed["bend_x"] + signed["bend_y"]
    slope = size["slope_x"] + size["slope_y"]
    bend = size["bend_x"] + size["bend_y"] + size["speck"]
    contrasts = np.array(
        [size["bend_x"], size["bend_y"], size["speck"], bend, ridge, valley, slope]
    )
    matrix = np.r_[
        _CONTRAST_GAIN * contrasts,
        -_SMOOTHNESS_GAIN * np.array([bend, slope]),
        -_FLATNESS_GAIN * np.array([bend + slope]),
        colours,
    ]
    centres = [1.5, 0.5, 1, 1, 1, 1]  # the lifted colours of a middle grey
    return matrix, np.r_[np.zeros(len(shapes)), np.negative(centres)]
