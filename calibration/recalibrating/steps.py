"""`recalibrate`: adapting a bundle to a new site's reviewed images. The model does not change."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.calibrator import Calibrator
from calibration.diagnostics.data import easy_ood_warnings, ood_overlap_warnings
from calibration.diagnostics.recalibration import (
    high_threshold_warnings,
    lost_detection_warnings,
    outlier_warnings,
)
from calibration.fitting.fit import Fit, fit_detectors
from calibration.fitting.selection import Selection
from calibration.options import Options
from calibration.recalibrating.change import Change, compare_bundles, main_scores
from calibration.recalibrating.conclusion import Conclusion
from calibration.recalibrating.fitness import Fitness, assess_fitness
from calibration.recalibrating.inheritance import (
    INHERITED_DEMANDS,
    add_demands,
    inherit_options,
    keep_baseline,
    unused_option_warnings,
)
from calibration.report import build_report
from calibration.review.shortfalls import Shortfall, UncertifiedError
from calibration.sets.extraction import Extraction
from calibration.sets.labels import Classes
from calibration.sets.patients import Patients, check_lists_are_disjoint, patient_numbers
from calibration.thresholds.certification import patients_needed
from detectors.fusion.teaching import carry_over
from oodgate.bundle import Bundle, check_destination, load_bundle
from oodgate.data import Dataset
from oodgate.errors import OptionError
from oodgate.progress import Track, untracked
from oodgate.review_rule import Demands

_MAX_CALIBRATION_SHARE = 0.75  # of the reviewed patients, when the rest are fitted on


class UnmetDemandsError(UncertifiedError):
    """The new labels cannot certify the demands. `fitness` says whether the model is the cause."""

    def __init__(
        self, shortfalls: Sequence[Shortfall], fitness: Fitness | None, inherited: Demands
    ) -> None:
        super().__init__(shortfalls)
        self.fitness = fitness
        self._inherited = inherited

    def __str__(self) -> str:
        lines = [super().__str__()]
        if self._inherited != Demands():
            lines.append(INHERITED_DEMANDS)
        if self.fitness and (conclusion := Conclusion.from_fitness(self.fitness, None)).is_warning:
            lines = [str(conclusion), *lines, conclusion.headline]
        return "\n".join(lines)


def recalibrate(
    folder: str | Path,
    /,
    *,
    calibration: Dataset,
    out: str | Path,
    refit: bool = False,
    train: Sequence[Dataset] = (),
    ood: Sequence[Dataset] = (),
    inherit_demands: bool = True,
    options: Options = Options(),
    track: Track = untracked,
) -> Change:
    """Set the thresholds and review rule of the bundle in `folder` again, and write it to `out`.

    The result says whether the classifier is still fit for the images of `calibration`. The bundle
    is written either way, so check `fitness` before deploying it.

    The detectors are fitted again on `train` and, with `refit`, on half of the calibration
    patients. With neither, they stay as they are. Taught witnesses are kept either way.

    Of `options`, this uses `device`, `limits` and `max_unreadable`, and also `keep`, `confidence`,
    `catch` and `seed` where they were set explicitly. All other settings are the old bundle's. A
    threshold that was set by `catch` is set so again, which needs `ood`.

    The old bundle's demands on the review rule apply too, unless `inherit_demands` is false. The
    options `review`, `max_error` and `max_missed` override them one by one, and class by class.
    Raises `UnmetDemandsError` if the new labels cannot certify them.
    """
    folder, out = Path(folder), Path(out)
    old, old_id = load_bundle(folder)
    if out.resolve() == folder.resolve():
        raise OptionError("--out must be another folder, so that you can go back to the old bundle")
    check_destination(out)
    if old.manifest.preprocessing.takes_stacks:
        calibration = calibration.as_studies()
        train = [dataset.as_studies() for dataset in train]
        ood = [dataset.as_studies() for dataset in ood]
    for dataset in train:
        check_lists_are_disjoint(dataset, calibration)
    classes = Classes.from_manifest(old.manifest)
    option_warnings = list(unused_option_warnings(options))
    calibration = classes.check_labels(calibration)
    rule = old.manifest.review
    inherited = rule.demands if rule and inherit_demands else Demands()
    options = add_demands(
        inherit_options(old.manifest, options), options, inherited, classes, calibration
    )
    if options.catch and not ood:
        raise OptionError(
            f"the threshold is to catch {100 * options.catch:.4g}% of some OOD images (--catch), "
            "so setting it again needs --ood data. To promise a share of normal images instead, "
            "give --keep"
        )
    calibrator = Calibrator(old.tapped, old.manifest.preprocessing, classes, options, track, old)

    def extract(dataset: Dataset, title: str) -> Extraction:
        return calibrator.extract(dataset, title, [d.detector for d in old.detectors.values()])

    calibration_images = reviewed = extract(calibration, "calibration")
    fit_on = [extract(classes.check_labels(dataset), dataset.name) for dataset in train]
    if refit:
        fitting_half, calibration_images = _split_by_patient(reviewed, options)
        fit_on.append(fitting_half)
    patients = Patients.from_disjoint_sets(
        [row for part in fit_on for row in part.rows], calibration_images.rows
    )
    ood_images = [extract(dataset, dataset.name) for dataset in ood]
    fit = _fit_again(calibrator, old, fit_on, ood_images) if fit_on else Fit.from_bundle(old)
    if options.catch and not fit_on:  # fitting does this itself
        fit = _count_as_fitted_on(fit, ood_images)
    try:
        new = calibrator.build_bundle(fit, calibration_images, patients, ood_images, old_id)
    except UncertifiedError as error:  # an unfit model is a likely cause, which must be told
        fitness = assess_fitness(old.manifest, reviewed, decided=None)
        raise UnmetDemandsError(error.shortfalls, fitness, inherited) from error

    fitness = assess_fitness(old.manifest, reviewed, decided=None)
    if fitness and fitness.got_worse:
        # Otherwise the fallen figures would become what the alarm and later checks take as normal.
        new = keep_baseline(new, old.manifest, old.manifest.baseline_from or old_id)
    new_id = calibrator.save(new, out)
    report = build_report(new, new_id, fit, fit_on, calibration_images, ood_images)
    change = compare_bundles(old, old_id, new, report, reviewed, calibration_images, ood_images)
    conclusion = change.conclusion
    warnings = [
        *([str(conclusion)] if conclusion and conclusion.is_warning else []),
        *option_warnings,
        *report.warnings,
        *ood_overlap_warnings(ood_images, calibration_images, fit.fingerprints),
        *easy_ood_warnings(new),
        *outlier_warnings(old, reviewed, main_scores(old, reviewed)),
        *high_threshold_warnings(old, new, calibration_images, refitted=bool(fit_on)),
    ]
    for shares in change.flagged[1:]:
        warnings += lost_detection_warnings(shares.set_name, shares.old, shares.new)
    return replace(change, report=replace(report, warnings=warnings))


def _count_as_fitted_on(fit: Fit, ood: Sequence[Extraction]) -> Fit:
    """Record the OOD images on which `catch` sets the threshold, so that `evaluate` knows them."""
    fingerprints = np.union1d(fit.fingerprints, Extraction.join(ood).fingerprints)
    warning = "The --ood images were used by --catch, so the figures on them are optimistic."
    return replace(fit, fingerprints=fingerprints, warnings=[warning])


def _split_by_patient(reviewed: Extraction, options: Options) -> tuple[Extraction, Extraction]:
    """Split the patients at random into a half to fit on and a half to calibrate on.

    The calibration part gets up to three quarters, where that lets the threshold be certified.
    """
    patients = patient_numbers(reviewed.rows)
    total = patients.max() + 1
    needed = 0 if options.catch else patients_needed(options.keep, options.confidence)
    needs_more_than_half = total / 2 < needed <= _MAX_CALIBRATION_SHARE * total
    to_calibrate = needed if needs_more_than_half else total - total // 2
    is_fitted_on = np.random.default_rng(options.seed).permutation(total)[patients] >= to_calibrate
    # Only one part keeps the skipped files, so that each is reported once.
    return replace(reviewed.take(is_fitted_on), skipped=[]), reviewed.take(~is_fitted_on)


def _fit_again(
    calibrator: Calibrator, old: Bundle, train: Sequence[Extraction], ood: Sequence[Extraction]
) -> Fit:
    """Fit the old bundle's detectors on new images, with their settings unchanged."""
    candidates = {name: [fitted.detector] for name, fitted in old.detectors.items()}
    selection, images = Selection(calibrator.options, candidates), Extraction.join(train)
    fit = fit_detectors(
        selection, calibrator.runner, calibrator.classes, images, None, ood, calibrator.track
    )
    unseen = images.activations.take(~np.isin(images.fingerprints, old.fingerprints["fitted"]))
    detectors = {
        name: carry_over(old.detectors[name], refitted, unseen)
        for name, refitted in fit.detectors.items()
    }
    # The settings are kept, so the images that tuned them still count as fitted on.
    fingerprints = np.union1d(fit.fingerprints, old.fingerprints["fitted"])
    return replace(fit, detectors=detectors, fingerprints=fingerprints)
