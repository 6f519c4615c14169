"""The ways to run a model on this CPU that the benchmarks compare."""

from typing import NamedTuple

from oodgate.runtime import Device, Precision
from oodgate.runtime.execution.openvino_session import cpu_has_bf16


class Engine(NamedTuple):
    """A precision, and the runtime that computes in it on the CPU."""

    precision: Precision
    device: Device

    def __str__(self) -> str:
        return self.precision + (" in OpenVINO" if self.device is Device.OPENVINO else "")


FP32, BF16 = Engine(Precision.FP32, Device.CPU), Engine(Precision.BF16, Device.OPENVINO)
INT8, OPENVINO_INT8 = Engine(Precision.INT8, Device.CPU), Engine(Precision.INT8, Device.OPENVINO)
ENGINES = [FP32, INT8, OPENVINO_INT8, *([BF16] if cpu_has_bf16() else [])]
