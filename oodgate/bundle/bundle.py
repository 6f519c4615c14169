"""A bundle's contents, in memory."""

from dataclasses import dataclass

from detectors import Array, FittedDetector, Scores
from oodgate.bundle.manifest import MODEL, Manifest
from oodgate.runtime import Device, Runner, Tapped, open_runner
from oodgate.threshold import Threshold


@dataclass(frozen=True)
class CalibrationScores:
    """(images,) arrays over the calibration set, in an order that says nothing of its files."""

    scores: dict[str, Scores]  # by detector
    predicted: Array
    patients: Array  # numbered from 0
    reference: Array  # whether the threshold and the p-values count the image


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graphs: dict[str, bytes]
    detectors: dict[str, FittedDetector]
    calibration: CalibrationScores
    probes: dict[str, Array]  # the logits and each detector's scores on the probe images
    fingerprints: dict[str, Array]  # hashes of the `fitted` and the `calibrated` images

    def threshold(self, detector: str) -> Threshold:
        reference = self.calibration.scores[detector].values[self.calibration.reference]
        return Threshold(reference, self.manifest.detectors[detector].threshold)

    @property
    def tapped(self) -> Tapped | None:
        if not self.graphs:
            return None
        companions = {name: graph for name, graph in self.graphs.items() if name != MODEL}
        return Tapped(self.graphs[MODEL], self.manifest.graphs[MODEL], companions)

    def runner(self, device: Device = Device.AUTO, threads: int = 0) -> Runner:
        manifest = self.manifest
        return open_runner(self.tapped, manifest.preprocessing, manifest.task, device, threads)
