"""From PyTorch to ONNX, and the checks that the two agree."""

import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from detectors import Array
from oodgate.errors import ModelError

TOLERANCE = 1e-3  # of the largest logit, or of 1 if that is smaller


def to_onnx(
    model: nn.Module, inputs: dict[str, torch.Tensor], outputs: list[str], **options: Any
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                dynamo=True,
                verbose=False,
                **options,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(f"PyTorch cannot export the model: {error}") from error
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    graph = proto.graph
    # The exporter attaches stack traces, with the paths of the machine that ran it.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    return proto


def check_logits(actual: Array, expected: Array) -> float:
    difference = float(np.abs(actual - expected).max())
    if not difference <= TOLERANCE * max(1, np.abs(expected).max()):
        raise ModelError(f"the exported logits differ from PyTorch's by {difference:.3g}")
    return difference


def check_gradient(actual: Array, expected: Array, share: float) -> None:
    """Rounding can flip a ReLU here and there, so the whole is compared, not each pixel."""
    if not np.linalg.norm(actual - expected) <= share * np.linalg.norm(expected):
        raise ModelError("the exported gradient differs from PyTorch's")
