"""Calibration from end to end: extract, fit, certify, measure, write."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import numpy as np

from calibration import diagnostics
from calibration.certification import certify, plain_rank
from calibration.extraction import Extraction, Track, extract
from calibration.labels import UNLABELLED, Classes, class_names
from calibration.metrics import auroc, fpr95
from calibration.options import Options
from calibration.patients import Patients, check_lists_are_apart
from calibration.report import Detection, Report
from detectors import DETECTORS, Array, Detector, FittedDetector, TrainingSet
from oodgate.bundle import (
    Bundle,
    CalibrationScores,
    DetectorEntry,
    GraphEntry,
    Manifest,
    check_destination,
    save_bundle,
)
from oodgate.bundle.manifest import MODEL
from oodgate.bundle.probing import run_probes
from oodgate.data import Dataset
from oodgate.errors import DataError
from oodgate.runtime import Classifier, Network
from oodgate.threshold import Threshold

MIN_TRAINING_IMAGES = 5
_LIBRARIES = ("oodgate", "onnxruntime", "onnx", "numpy", "PIL", "sklearn")


def calibrate(
    classifier: Classifier,
    *,
    train: Dataset,
    calibration: Dataset,
    out: Path,
    ood: Sequence[Dataset] = (),
    options: Options = Options(),
    track: Track = lambda samples, _: samples,
) -> Report:
    """Fit on `train`, set the thresholds on `calibration`, and write the bundle to `out`.

    The `ood` sets are only measured on: they change nothing in the bundle.
    """
    check_destination(out)
    check_lists_are_apart(train, calibration)
    given, task = options.classes or classifier.card.classes, classifier.task
    classes = Classes(class_names(given, [train, calibration], classifier.class_count, task), task)
    train, calibration = classes.checked(train), classes.checked(calibration)

    detectors = {name: DETECTORS[name]() for name in (options.detector, *options.also)}
    needs = {need for detector in detectors.values() for need in detector.needs}
    graph = classifier.tapped(needs)
    network = Network(
        graph,
        needs=needs,
        preprocessing=classifier.preprocessing,
        task=task,
        batching=classifier.batching,
        device=options.device,
    )

    def run(dataset: Dataset, title: str) -> Extraction:
        return extract(dataset, network, options.limits, options.max_unreadable, track, title)

    trained, held_out = run(train, "train"), run(calibration, "calibration")
    strange = [(dataset.name, run(dataset, dataset.name)) for dataset in ood]
    patients = Patients.of(trained.rows, held_out.rows)
    train_targets, targets = _targets(trained, classes), _targets(held_out, classes)
    fitted = _fit(detectors, trained, train_targets, patients.train)

    promise, reference = certify(
        patients.calibration, options.keep, options.confidence, options.seed
    )
    predicted = held_out.activations.predicted
    scores = {name: detector.score(held_out.activations) for name, detector in fitted.items()}
    calibrated = CalibrationScores(scores, predicted, patients.calibration, reference)
    labelled = targets != UNLABELLED
    manifest = Manifest(
        created=datetime.now(UTC).replace(microsecond=0),
        task=task,
        classes=classes.names,
        preprocessing=classifier.preprocessing,
        graphs={MODEL: GraphEntry(batching=classifier.batching, taps=classifier.taps)},
        detector=options.detector,
        detectors={
            name: DetectorEntry(
                settings=detector.model_dump(mode="json"),
                threshold=calibrated.threshold(name, promise.rank).value,
            )
            for name, detector in detectors.items()
        },
        promise=promise,
        training_images=len(trained.rows),
        accuracy=np.mean((predicted == targets)[labelled]) if labelled.any() else None,
        calibrated_on=network.session.device,
        versions={"python": platform.python_version()}
        | {name: import_module(name).__version__ for name in _LIBRARIES},
    )
    bundle = Bundle(manifest, {MODEL: graph}, fitted, calibrated, run_probes(network, fitted))

    deployed, plain = _thresholds(bundle, options.detector)
    return Report(
        bundle_id=save_bundle(bundle, out),
        manifest=manifest,
        plain_threshold=plain.value,
        flagged=deployed.flags(scores[options.detector].values).mean(),
        flagged_plain=plain.flags(scores[options.detector].values).mean(),
        unidentified=patients.unidentified,
        detections=[d for name, found in strange for d in _detections(bundle, name, found)],
        skipped=[
            s for found in (trained, held_out, *(f for _, f in strange)) for s in found.skipped
        ],
        warnings=[
            *diagnostics.on_intensity(trained.rows, classifier.preprocessing.intensity),
            *diagnostics.on_training_labels(train_targets, classes.names),
            *diagnostics.on_outputs(held_out.activations, targets, classes.names),
        ],
    )


def _targets(found: Extraction, classes: Classes) -> Array:
    return classes.targets([row.sample for row in found.rows], found.activations.predicted)


def _fit(
    detectors: Mapping[str, Detector], trained: Extraction, targets: Array, patients: Array
) -> dict[str, FittedDetector]:
    distinct = len({row.digest for row in trained.rows})
    if distinct < MIN_TRAINING_IMAGES:
        raise DataError(
            f"fitting takes at least {MIN_TRAINING_IMAGES} distinct training images, got {distinct}"
        )
    classes = np.where(targets == UNLABELLED, trained.activations.predicted, targets)
    train = TrainingSet(trained.activations, classes, patients)
    return {name: FittedDetector(d, d.fit(train)) for name, d in detectors.items()}


def _thresholds(bundle: Bundle, detector: str) -> tuple[Threshold, Threshold]:
    """The bundle's own, and the plain quantile of all calibration images."""
    promise, normal = bundle.manifest.promise, bundle.calibration.scores[detector].values
    plain = Threshold(normal, plain_rank(len(normal), promise.keep))
    return bundle.calibration.threshold(detector, promise.rank), plain


def _detections(bundle: Bundle, data: str, found: Extraction) -> Iterator[Detection]:
    for name, fitted in bundle.detectors.items():
        normal, ood = bundle.calibration.scores[name].values, fitted.score(found.activations).values
        caught, caught_plain = (t.flags(ood).mean() for t in _thresholds(bundle, name))
        yield Detection(
            data, len(ood), name, auroc(normal, ood), fpr95(normal, ood), caught, caught_plain
        )
