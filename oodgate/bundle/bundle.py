"""A bundle's contents, in memory."""

from dataclasses import dataclass

from detectors import Array, FittedDetector, Scores
from oodgate.bundle.manifest import GRADIENT, MODEL, Manifest
from oodgate.runtime import Device, Network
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

    def network(self, device: Device = Device.AUTO, threads: int = 0) -> Network:
        manifest = self.manifest
        return Network(
            self.graphs[MODEL],
            taps=manifest.graphs[MODEL].taps,
            preprocessing=manifest.preprocessing,
            task=manifest.task,
            batching=manifest.graphs[MODEL].batching,
            precision=manifest.precision,
            gradient=self.graphs.get(GRADIENT),
            device=device,
            threads=threads,
        )
