"""From a classifier and its data to a bundle."""

from collections.abc import Sequence
from pathlib import Path

from calibration.calibrator import Calibrator
from calibration.extraction import Track
from calibration.labels import Classes, class_names
from calibration.options import Options
from calibration.patients import Patients, check_lists_are_apart
from calibration.report import Report
from detectors import DETECTORS
from oodgate.bundle import GraphEntry, check_destination
from oodgate.data import Dataset
from oodgate.runtime import Classifier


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
    graph = classifier.tapped(need for detector in detectors.values() for need in detector.needs)
    entry = GraphEntry(batching=classifier.batching, taps=classifier.taps)
    steps = Calibrator(
        graph, entry, classifier.preprocessing, task, classes, detectors, options, track
    )

    trained, held_out = steps.extract(train, "train"), steps.extract(calibration, "calibration")
    patients = Patients.of(trained.rows, held_out.rows)
    strange = [steps.extract(dataset, dataset.name) for dataset in ood]
    fit = steps.fit(trained, patients.train)
    bundle = steps.certify(fit, held_out, patients)
    return steps.save(bundle, out, fit, held_out, strange, [trained])
