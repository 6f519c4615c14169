"""The arithmetic that a graph runs in. It is fixed at calibration, since it moves the scores."""

from enum import StrEnum


class Precision(StrEnum):
    FP32 = "fp32"
    TF32 = "tf32"  # the same graph, with a GPU's shorter mantissa in its products
    FP16 = "fp16"
    INT8 = "int8"
