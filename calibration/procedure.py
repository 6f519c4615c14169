"""From a classifier and its data to a bundle."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from calibration.calibrator import Calibrator, Graph
from calibration.extraction import Track
from calibration.labels import Classes, class_names
from calibration.options import Options
from calibration.patients import Patients, check_lists_are_apart
from calibration.report import Report
from calibration.selection import Selection
from calibration.spotting import teach_spotter
from detectors import Detector
from detectors.spotter import SPOT
from oodgate.bundle import GraphEntry, check_destination
from oodgate.data import Dataset
from oodgate.errors import OptionError
from oodgate.runtime import Classifier


def calibrate(
    classifier: Classifier,
    *,
    train: Dataset,
    calibration: Dataset,
    out: Path,
    validation: Dataset | None = None,
    ood: Sequence[Dataset] = (),
    options: Options = Options(),
    track: Track = lambda samples, _: samples,
) -> Report:
    """Fit on `train`, set the thresholds on `calibration`, and write the bundle to `out`.

    The `ood` sets are measured on. They change the bundle only where a detector or an option
    says that it learns from them.
    """
    check_destination(out)
    selection = Selection.asked_for(options)
    if not ood and (selection.searches or options.catch):
        raise OptionError("--tune, --detector auto and --catch need --ood data")
    # A plain quantile promises nothing, so it may be taken from the validation images.
    apart = [validation] if validation and options.confidence else []
    for dataset in (train, *apart):
        check_lists_are_apart(dataset, calibration)
    given, task = options.classes or classifier.card.classes, classifier.task
    classes = Classes(class_names(given, [train, calibration], classifier.class_count, task), task)
    train = classes.checked(train)
    if any(need.tap == SPOT.tap for d in selection.detectors() for need in d.needs):
        classifier = classifier.with_spotter(teach_spotter(classifier, train, options, track))
    graph = _tapped(classifier, selection.detectors())
    steps = Calibrator(graph, classifier.preprocessing, task, classes, options, track)
    selection.keep_supported(steps.network)

    everything = selection.detectors()
    searches_train = selection.searches and validation is None
    on_train = [d for d in everything if searches_train or type(d).fit is not Detector.fit]
    trained = steps.extract(train, "train", on_train)
    validated = None
    if validation:
        validated = steps.extract(classes.checked(validation), "validation", everything)
    strange = [steps.extract(dataset, dataset.name, everything) for dataset in ood]
    fit = steps.fit(selection, trained, validated, strange)

    chosen = [fitted.detector for fitted in fit.detectors.values()]
    steps = replace(steps, graph=_tapped(classifier, chosen))
    held_out = steps.extract(classes.checked(calibration), "calibration", chosen)
    unseen_by = [trained, *([validated] if validated and apart else [])]
    patients = Patients.of([row for found in unseen_by for row in found.rows], held_out.rows)
    bundle = steps.certify(fit, held_out, patients, strange)
    others = [trained, validated] if validated else [trained]
    return steps.save(bundle, out, fit, held_out, strange, others)


def _tapped(classifier: Classifier, detectors: Iterable[Detector]) -> Graph:
    model = classifier.tapped(need for detector in detectors for need in detector.needs)
    entry = GraphEntry(batching=classifier.batching, taps=classifier.taps)
    return Graph(model, entry, classifier.gradient)
