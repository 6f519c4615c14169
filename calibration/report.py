"""What a calibration found."""

from dataclasses import dataclass

from calibration.extraction import Skipped
from oodgate.bundle import Manifest


@dataclass(frozen=True)
class Detection:
    """One detector on one OOD set, against the calibration images. All are fractions."""

    data: str
    images: int
    detector: str
    auroc: float
    fpr95: float
    caught: float  # at the bundle's threshold
    caught_plain: float  # at the plain quantile


@dataclass(frozen=True)
class Report:
    bundle_id: str
    manifest: Manifest
    plain_threshold: float  # of the main detector, like the two shares below
    flagged: float  # of the calibration images
    flagged_plain: float
    left_out: dict[str, str]  # the detectors that could not be fitted, and why
    aurocs: dict[str, float]  # what the search found, on held-out images
    detections: list[Detection]
    skipped: list[Skipped]
    warnings: list[str]
