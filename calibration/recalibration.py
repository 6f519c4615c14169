"""A new bundle from an old one and reviewed images of a new site. The classifier stays as it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from calibration.calibrator import Calibrator, Fit
from calibration.certification import patients_needed
from calibration.extraction import Extraction
from calibration.labels import Classes
from calibration.options import ALL, Options
from calibration.patients import Patients, check_lists_are_apart
from calibration.report import Report
from calibration.selection import Selection
from oodgate.bundle import Bundle, Manifest, check_destination, load_bundle
from oodgate.bundle.probing import check_probes
from oodgate.data import Dataset
from oodgate.errors import OptionError
from oodgate.progress import Track

_ACCURACY_SLACK, _CATCH_SLACK = 0.05, 0.2


@dataclass(frozen=True)
class Change:
    old_id: str
    old: Manifest
    report: Report  # of the new bundle
    flagged: list[tuple[str, float, float]]  # a set, and its share under the old and the new one


def recalibrate(
    folder: Path,
    *,
    calibration: Dataset,
    out: Path,
    refit: bool = False,
    train: Sequence[Dataset] = (),
    ood: Sequence[Dataset] = (),
    choices: dict[str, object] | None = None,
    track: Track = lambda samples, _: samples,
) -> Change:
    """Set the thresholds on `calibration`. `choices` are those `Options` that are to change.

    The detectors are fitted anew on `train`, and with `refit` on half of the calibration patients.
    With neither, they stay as they are.
    """
    old, old_id = load_bundle(folder)
    if out.resolve() == folder.resolve():
        raise OptionError("--out must be another folder, so that there is a way back")
    check_destination(out)
    if old.manifest.preprocessing.takes_stacks:
        calibration = calibration.as_studies()
        train, ood = ([dataset.as_studies() for dataset in sets] for sets in (train, ood))
    for dataset in train:
        check_lists_are_apart(dataset, calibration)
    steps = _calibrator(old, choices or {}, track)
    check_probes(steps.runner, old)

    detectors = {name: fitted.detector for name, fitted in old.detectors.items()}

    def extract(dataset: Dataset, title: str) -> Extraction:
        return steps.extract(dataset, title, detectors.values())

    held_out = extract(steps.classes.checked(calibration), "calibration")
    parts = [extract(steps.classes.checked(dataset), dataset.name) for dataset in train]
    if refit:
        to_fit, held_out = _halves(held_out, steps.options)
        parts.append(to_fit)
    trained = Extraction.join(parts) if parts else None
    patients = Patients.of(trained.rows if trained else [], held_out.rows)
    strange = [extract(dataset, dataset.name) for dataset in ood]
    manifest = old.manifest
    kept = Fit(
        manifest.detector, old.detectors, manifest.training_images, old.fingerprints["fitted"]
    )
    selection = Selection.of(detectors, steps.options)
    fit = steps.fit(selection, trained, None, strange) if trained else kept
    # The settings are kept, so whatever tuned them still counts as seen.
    seen = replace(fit, fingerprints=np.union1d(fit.fingerprints, kept.fingerprints))
    new = steps.certify(seen, held_out, patients, strange, replaces=old_id)

    report = steps.save(new, out, fit, held_out, strange, parts)
    flagged = [(s.title, _flagged(old, s), _flagged(new, s)) for s in (held_out, *strange)]
    warnings = [*report.warnings, *_warnings(old, new, refitted=fit is not kept)]
    warnings += [
        f"The new bundle catches {after:.0%} of {name}, and the old one caught {before:.0%}. "
        "A few odd images among the reviewed ones are enough to do that."
        for name, before, after in flagged[1:]
        if after < before - _CATCH_SLACK
    ]
    return Change(old_id, old.manifest, replace(report, warnings=warnings), flagged)


def _calibrator(old: Bundle, choices: dict[str, object], track: Track) -> Calibrator:
    manifest = old.manifest
    carried = set() if manifest.promise.catch else {"keep", "confidence", "seed"}
    as_before = manifest.promise.model_dump(include=carried)
    return Calibrator(
        old.tapped,
        manifest.preprocessing,
        manifest.task,
        Classes(manifest.classes, manifest.task),
        Options.model_validate(
            as_before | choices | {"detector": manifest.detector, "also": [ALL]}
        ),
        track,
    )


def _halves(reviewed: Extraction, options: Options) -> tuple[Extraction, Extraction]:
    """By patient. The second gets more than half where that is enough to certify it."""
    patients = Patients.of([], reviewed.rows).calibration
    count, needed = patients.max() + 1, patients_needed(options.keep, options.confidence)
    held_out = needed if count / 2 < needed <= 0.75 * count else count - count // 2
    to_fit = np.random.default_rng(options.seed).permutation(count)[patients] >= held_out
    return replace(reviewed.take(to_fit), skipped=[]), reviewed.take(~to_fit)


def _flagged(bundle: Bundle, found: Extraction) -> float:
    name = bundle.manifest.detector
    scores = bundle.detectors[name].score(found.activations).values
    return float(bundle.threshold(name).flags(scores).mean())


def _warnings(old: Bundle, new: Bundle, refitted: bool) -> Iterator[str]:
    before, after = old.manifest.accuracy, new.manifest.accuracy
    if after is None and new.manifest.task.classifies:
        yield (
            "The images have no labels, so nothing shows that the classifier is right on them. "
            "The new bundle accepts them all the same."
        )
    elif before is not None and after is not None and after < before - _ACCURACY_SLACK:
        yield (
            f"The classifier is right on {after:.1%} of these images, and was on {before:.1%} "
            "before. The new bundle would accept its wrong answers: retrain it, and do not deploy."
        )
    name = old.manifest.detector
    highest = np.quantile(old.calibration.scores[name].values, 0.999)
    if not refitted and new.manifest.detectors[name].threshold > highest:
        yield (
            "The new threshold is above nearly each score of the old site, so the guard now "
            "misses much that it caught. --refit teaches the detector the new site instead."
        )
