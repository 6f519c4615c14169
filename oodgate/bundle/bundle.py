"""A bundle's contents, in memory."""

from dataclasses import dataclass

from detectors import Array, FittedDetector, Scores
from oodgate.bundle.manifest import Manifest
from oodgate.threshold import Threshold


@dataclass(frozen=True)
class CalibrationScores:
    """(images,) arrays over the calibration set, in an order that says nothing of its files."""

    scores: dict[str, Scores]  # by detector
    predicted: Array
    patients: Array  # numbered from 0
    reference: Array  # whether the threshold and the p-values count the image

    def threshold(self, detector: str, rank: int) -> Threshold:
        return Threshold(self.scores[detector].values[self.reference], rank)


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graphs: dict[str, bytes]
    detectors: dict[str, FittedDetector]
    calibration: CalibrationScores
    probes: dict[str, Array]  # the logits and each detector's scores on the probe images
