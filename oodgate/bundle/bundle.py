"""A bundle's contents, in memory."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from detectors import Array, Detector, FittedDetector, Scores
from oodgate.bundle.manifest import MODEL, Manifest
from oodgate.bundle.migrations import FORMAT_VERSION
from oodgate.drift import DriftModel
from oodgate.errors import BundleError, SetupError
from oodgate.runtime import Device, Precision, Runner, TappedModel, open_runner
from oodgate.threshold import Threshold

FINGERPRINT_USES = {"fitted": "fitting", "calibrated": "calibration"}
"""The keys of `Bundle.fingerprints`, each with the word that messages use for those images."""


@dataclass(frozen=True)
class CalibrationScores:
    """What the calibration images scored.

    Each array has the shape (images,), in an order that says nothing about the files.
    """

    scores: dict[str, Scores]  # by detector
    predicted: Array  # the index of the predicted class
    patients: Array  # numbered from 0
    reference: Array  # whether the threshold and the p-values count the image

    def to_arrays(self) -> dict[str, Array]:
        """Return all arrays under the names by which they are stored."""
        arrays = {
            "predicted": self.predicted,
            "patients": self.patients,
            "reference": self.reference,
        }
        for detector, scores in self.scores.items():
            arrays[f"score/{detector}"] = scores.values
            for witness, terms in scores.witnesses.items():
                arrays[f"witness/{detector}/{witness}"] = terms
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], detectors: Iterable[str]) -> Self:
        """Undo `to_arrays`. The file keeps no order, so the witnesses come back sorted by name."""
        scores = {}
        for detector in detectors:
            prefix = f"witness/{detector}/"
            names = sorted(key.removeprefix(prefix) for key in arrays if key.startswith(prefix))
            witnesses = {name: arrays[prefix + name] for name in names}
            scores[detector] = Scores(arrays[f"score/{detector}"], witnesses)
        return cls(scores, arrays["predicted"], arrays["patients"], arrays["reference"])


@dataclass(frozen=True)
class Bundle:
    """Everything that calibration produces, and that a guard needs to judge images."""

    manifest: Manifest
    graphs: dict[str, bytes]  # the tapped model and its companions, as ONNX
    detectors: dict[str, FittedDetector]
    calibration: CalibrationScores
    probes: dict[str, Array]  # the logits and each detector's scores on the probe images
    fingerprints: dict[str, Array]  # a hash of each image, by what the image was used for
    drift: DriftModel | None = None
    format_version: int = FORMAT_VERSION  # that of the files which it was read from

    def threshold(self, detector: str) -> Threshold:
        reference = self.calibration.scores[detector].values[self.calibration.reference]
        return Threshold(reference, self.manifest.detectors[detector].threshold)

    @property
    def readers(self) -> list[Detector]:
        """All whose needs a forward pass must meet: the detectors, and the drift model's reader."""
        drift = [self.manifest.drift.reader] if self.manifest.drift else []
        return [*(fitted.detector for fitted in self.detectors.values()), *drift]

    @property
    def tapped(self) -> TappedModel | None:
        """The tapped model, or None for a guard that has no model."""
        if self.manifest.model is None:
            return None
        companions = {name: self.graphs[name] for name in self.manifest.companions}
        return TappedModel(self.graphs[MODEL], self.manifest.model, companions)

    def runner(self, device: Device = Device.AUTO, threads: int = 0) -> Runner:
        """Open a new runner of the bundle's model."""
        manifest = self.manifest
        # Below fp32, each runtime rounds in its own way, and the threshold holds only in one.
        is_rounded = manifest.precision is not Precision.FP32
        if device is Device.AUTO and is_rounded and manifest.calibrated_on == Device.OPENVINO:
            device = Device.OPENVINO
        with reporting_damage():
            return open_runner(self.tapped, manifest.preprocessing, manifest.task, device, threads)


def damage_error(cause: str, bundle: object = "the bundle") -> BundleError:
    return BundleError(f"{bundle} is damaged, or does not run here: {cause}. Calibrate again")


@contextmanager
def reporting_damage(bundle: object = "the bundle") -> Iterator[None]:
    """Report any unexpected exception as damage to the bundle.

    Use it only around code whose sole input is a bundle. Damaged arrays and graphs can make such
    code fail in any way.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except (BundleError, SetupError):
        raise
    except KeyError as error:
        raise damage_error(f"it lacks {error}", bundle) from error
    except Exception as error:
        raise damage_error(str(error).strip() or type(error).__name__, bundle) from error
