"""The steps that calibration and recalibration share: extract, fit, certify, measure, write."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

from calibration import diagnostics
from calibration.certification import certify, plain_rank
from calibration.charts import certify_charts
from calibration.extraction import Extraction, Track, extract
from calibration.labels import UNLABELLED, Classes
from calibration.metrics import auroc, fpr95
from calibration.options import Options
from calibration.patients import Patients
from calibration.report import Detection, Report
from detectors import Array, Detector, FittedDetector, TrainingSet
from oodgate.bundle import (
    Bundle,
    CalibrationScores,
    DetectorEntry,
    GraphEntry,
    Manifest,
    save_bundle,
)
from oodgate.bundle.manifest import MODEL
from oodgate.bundle.probing import run_probes
from oodgate.data import Dataset
from oodgate.errors import DataError
from oodgate.imaging import Preprocessing
from oodgate.runtime import Network, Task
from oodgate.threshold import Threshold

MIN_TRAINING_IMAGES = 5
_LIBRARIES = ("oodgate", "onnxruntime", "onnx", "numpy", "PIL", "sklearn")


@dataclass(frozen=True)
class Fit:
    detectors: dict[str, FittedDetector]
    images: int
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Calibrator:
    graph: bytes  # with the detectors' needs tapped
    entry: GraphEntry
    preprocessing: Preprocessing
    task: Task
    classes: Classes
    detectors: Mapping[str, Detector]
    options: Options
    track: Track

    @cached_property
    def network(self) -> Network:
        return Network(
            self.graph,
            needs=(need for detector in self.detectors.values() for need in detector.needs),
            preprocessing=self.preprocessing,
            task=self.task,
            batching=self.entry.batching,
            device=self.options.device,
        )

    def extract(self, dataset: Dataset, title: str) -> Extraction:
        limits, unreadable = self.options.limits, self.options.max_unreadable
        return extract(dataset, self.network, limits, unreadable, self.track, title)

    def fit(self, trained: Extraction, patients: Array) -> Fit:
        distinct = len({row.digest for row in trained.rows})
        if distinct < MIN_TRAINING_IMAGES:
            raise DataError(
                f"fitting takes at least {MIN_TRAINING_IMAGES} distinct training images, "
                f"got {distinct}"
            )
        targets = self._targets(trained)
        classes = np.where(targets == UNLABELLED, trained.activations.predicted, targets)
        train = TrainingSet(trained.activations, classes, patients)
        return Fit(
            {name: FittedDetector(d, d.fit(train)) for name, d in self.detectors.items()},
            len(trained.rows),
            [
                *diagnostics.on_intensity(trained.rows, self.preprocessing.intensity),
                *diagnostics.on_training_labels(targets, self.classes.names),
            ],
        )

    def certify(
        self, fit: Fit, held_out: Extraction, patients: Patients, replaces: str | None = None
    ) -> Bundle:
        options, names = self.options, self.classes.names
        promise, reference = certify(
            patients.calibration, options.keep, options.confidence, options.seed
        )
        predicted, targets = held_out.activations.predicted, self._targets(held_out)
        scores = {name: d.score(held_out.activations) for name, d in fit.detectors.items()}
        calibrated = CalibrationScores(scores, predicted, patients.calibration, reference)
        labelled = targets != UNLABELLED
        manifest = Manifest(
            created=datetime.now(UTC).replace(microsecond=0),
            replaces=replaces,
            task=self.task,
            classes=names,
            preprocessing=self.preprocessing,
            graphs={MODEL: self.entry},
            detector=options.detector,
            detectors={
                name: DetectorEntry(
                    settings=fitted.detector.model_dump(mode="json"),
                    threshold=calibrated.threshold(name, promise.rank).value,
                )
                for name, fitted in fit.detectors.items()
            },
            promise=promise.model_copy(update={"unidentified": patients.unidentified}),
            charts=certify_charts(calibrated, options.detector, len(names), options.seed),
            training_images=fit.images,
            accuracy=np.mean((predicted == targets)[labelled]) if labelled.any() else None,
            calibrated_on=self.network.session.device,
            versions={"python": platform.python_version()}
            | {name: import_module(name).__version__ for name in _LIBRARIES},
        )
        probes = run_probes(self.network, fit.detectors)
        return Bundle(manifest, {MODEL: self.graph}, fit.detectors, calibrated, probes)

    def save(
        self,
        bundle: Bundle,
        out: Path,
        fit: Fit,
        held_out: Extraction,
        strange: Sequence[Extraction],
        trained: Sequence[Extraction],
    ) -> Report:
        normal = bundle.calibration.scores[self.options.detector].values
        deployed, plain = _thresholds(bundle, self.options.detector)
        targets = self._targets(held_out)
        return Report(
            bundle_id=save_bundle(bundle, out),
            manifest=bundle.manifest,
            plain_threshold=plain.value,
            flagged=deployed.flags(normal).mean(),
            flagged_plain=plain.flags(normal).mean(),
            detections=[d for found in strange for d in _detections(bundle, found)],
            skipped=[s for found in (*trained, held_out, *strange) for s in found.skipped],
            warnings=[
                *fit.warnings,
                *diagnostics.on_outputs(held_out.activations, targets, self.classes.names),
            ],
        )

    def _targets(self, found: Extraction) -> Array:
        return self.classes.targets([r.sample for r in found.rows], found.activations.predicted)


def _thresholds(bundle: Bundle, detector: str) -> tuple[Threshold, Threshold]:
    """The bundle's own, and the plain quantile of all calibration images."""
    promise, normal = bundle.manifest.promise, bundle.calibration.scores[detector].values
    plain = Threshold(normal, plain_rank(len(normal), promise.keep))
    return bundle.calibration.threshold(detector, promise.rank), plain


def _detections(bundle: Bundle, found: Extraction) -> Iterator[Detection]:
    for name, fitted in bundle.detectors.items():
        normal, ood = bundle.calibration.scores[name].values, fitted.score(found.activations).values
        caught, caught_plain = (t.flags(ood).mean() for t in _thresholds(bundle, name))
        yield Detection(
            found.title,
            len(ood),
            name,
            auroc(normal, ood),
            fpr95(normal, ood),
            caught,
            caught_plain,
        )
