"""The choices of a calibration that do not concern the model."""

from typing import Annotated

from pydantic import AfterValidator, Field

from detectors import DETECTORS
from oodgate.imaging import Limits
from oodgate.record import Record
from oodgate.runtime import Device


def _known(name: str) -> str:
    if name.lower() not in DETECTORS:
        raise ValueError(f"must be one of {', '.join(DETECTORS)}")
    return name.lower()


DetectorName = Annotated[str, AfterValidator(_known)]


class Options(Record):
    detector: DetectorName = "fusion"
    also: tuple[DetectorName, ...] = ()
    keep: float = Field(0.95, ge=0.5, lt=1)
    confidence: float = Field(0.95, ge=0, lt=1)
    classes: tuple[str, ...] | None = None
    seed: int = Field(0, ge=0)
    max_unreadable: float = Field(0.05, ge=0, le=1)
    """The share of a data set that may be skipped."""
    device: Device = Device.AUTO
    limits: Limits = Limits()
