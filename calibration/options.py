"""The choices of a calibration that do not concern the model."""

from typing import Annotated

from pydantic import AfterValidator, Field

from detectors import detector_names
from oodgate.imaging import Limits
from oodgate.record import Record
from oodgate.runtime import Device, Precision

AUTO, ALL = "auto", "all"


def _a_detector_or(word: str) -> AfterValidator:
    def check(name: str) -> str:
        if name.lower() not in (names := [*detector_names(), word]):
            raise ValueError(f"must be one of {', '.join(names)}")
        return name.lower()

    return AfterValidator(check)


class Options(Record):
    detector: Annotated[str, _a_detector_or(AUTO)] = "fusion"
    also: tuple[Annotated[str, _a_detector_or(ALL)], ...] = ()
    tune: bool = False
    catch: float | None = Field(None, gt=0, le=1)
    """The share of the OOD images to flag, in place of `keep`."""
    keep: float = Field(0.95, ge=0.5, lt=1)
    confidence: float = Field(0.95, ge=0, lt=1)
    classes: tuple[str, ...] | None = None
    seed: int = Field(0, ge=0)
    max_unreadable: float = Field(0.05, ge=0, le=1)
    """The share of a data set that may be skipped."""
    precision: Precision = Precision.FP32
    device: Device = Device.AUTO
    limits: Limits = Limits()
