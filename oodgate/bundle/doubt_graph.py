"""The classifier's doubt as ONNX operators. They repeat what `oodgate/doubt.py` computes."""

import math

import numpy as np
from onnx import TensorProto

from oodgate.bundle.manifest import Manifest
from oodgate.doubt import LARGEST_MARGIN, log_odds
from oodgate.runtime import Task
from oodgate.runtime.rewriting.editor import Editor


def add_doubt(graph: Editor, logits: str, manifest: Manifest) -> tuple[str, str]:
    """Return each image's doubt and whether it reaches the cut, from (images, classes) logits."""
    doubt = graph.add("Neg", graph.reshape(_add_margins(graph, logits, manifest), -1))
    cut = math.inf if manifest.cut_on_doubt is None else manifest.cut_on_doubt
    return doubt, graph.add("Not", graph.add("Less", doubt, graph.constant(cut)))


def _add_margins(graph: Editor, logits: str, manifest: Manifest) -> str:
    if manifest.task is Task.MULTILABEL:
        return graph.reduce("ReduceMin", graph.add("Abs", logits), [1])
    if threshold := manifest.decision_threshold:
        gap = graph.reduce("ReduceSum", graph.add("Mul", logits, graph.constant([-1, 1])), [1])
        return graph.add("Abs", graph.add("Sub", gap, graph.constant(log_odds(threshold))))
    # ArgMax names only the first of two equal logits, so a tie gives a margin of 0.
    classes = graph.constant(range(len(manifest.classes)), np.int64)  # CUDA has no Hardmax
    is_largest = graph.add("Equal", classes, graph.add("ArgMax", logits, axis=1))
    at_largest = graph.add("Cast", is_largest, to=TensorProto.FLOAT)
    others = graph.add("Sub", logits, graph.add("Mul", at_largest, graph.constant(LARGEST_MARGIN)))
    largest, second = (graph.reduce("ReduceMax", values, [1]) for values in (logits, others))
    return graph.add("Sub", largest, second)
