"""`teach`: adding a witness to a bundle, from confirmed examples. The model does not change."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from calibration.calibrator import Calibrator
from calibration.options import Options
from calibration.recalibrating.conclusion import Conclusion
from calibration.recalibrating.fitness import assess_fitness
from calibration.recalibrating.inheritance import (
    add_demands,
    inherit_options,
    keep_baseline,
    unused_option_warnings,
)
from calibration.report import build_report
from calibration.sets.labels import Classes
from calibration.sets.opening import CalibrationSets
from calibration.sets.patients import check_lists_are_disjoint
from calibration.sets.source_images import read_source_images
from calibration.teaching.examples import check_apart_from_calibration
from calibration.teaching.lesson import Judge, Lesson, compare_on, cross_validate, gain_warnings
from calibration.teaching.material import Material
from calibration.teaching.requirements import check_promise_is_kept, fusion_to_teach
from detectors import TrainingSet
from detectors.fusion.teaching import add_witness
from detectors.fusion.witnesses.taught import Taught
from oodgate.bundle import check_destination, load_bundle
from oodgate.data import Dataset
from oodgate.errors import OptionError
from oodgate.progress import Track, untracked
from oodgate.review_rule import Demands
from oodgate.runtime.rewriting.pooling import add_outputs


def teach(
    folder: str | Path,
    /,
    *,
    examples: Dataset,
    name: str,
    train: Dataset,
    calibration: Dataset,
    out: str | Path,
    replace: bool = False,
    ood: Sequence[Dataset] = (),
    inherit_demands: bool = True,
    options: Options = Options(),
    track: Track = untracked,
) -> Lesson:
    """Add the witness `name` to the bundle in `folder`, and write the result to `out`.

    The witness learns to tell `examples` from the normal images of `train`. With `replace`, it
    takes the place of an earlier one of that name. All that rests on the scores is then set again
    on `calibration`, which must share no image and no patient with the other two sets. The result
    says what the witness gains, and what it costs on each `ood` set.

    `options` and `inherit_demands` mean what they do in `recalibrate`.
    """
    folder, out = Path(folder), Path(out)
    old, old_id = load_bundle(folder)
    if out.resolve() == folder.resolve():
        raise OptionError("--out must be another folder, so that you can go back to the old bundle")
    check_destination(out)
    untaught = fusion_to_teach(old, name, replace)
    classes = Classes.from_manifest(old.manifest)
    sets = CalibrationSets(train, calibration, None, ood)
    if old.manifest.preprocessing.takes_stacks:
        sets, examples = sets.as_studies(), examples.as_studies()
    sets = sets.with_checked_labels(classes)
    check_lists_are_disjoint(sets.train, sets.calibration)
    warnings = list(unused_option_warnings(options))
    rule = old.manifest.review
    inherited = rule.demands if rule and inherit_demands else Demands()
    options = add_demands(
        inherit_options(old.manifest, options), options, inherited, classes, sets.calibration
    )
    if options.catch and not ood:
        raise OptionError("the threshold was set by --catch, so setting it again needs --ood data")
    preprocessing = old.manifest.preprocessing
    example_files, calibration_files = (
        read_source_images(dataset, preprocessing, options.limits, track)[0]
        for dataset in (examples, sets.calibration)
    )
    warnings += check_apart_from_calibration(example_files, calibration_files)

    assert old.tapped is not None  # a fusion needs a model
    witness = Taught(name=name, examples=len(examples))
    tapped = add_outputs(old.tapped, witness.needs)
    calibrator = Calibrator(tapped, preprocessing, classes, options, track, old)
    material = Material.extract(calibrator, old, witness, sets, examples)

    def teach_from(images: TrainingSet) -> Judge:
        return material.judge_with(add_witness(untaught, name, material.training_set, images))

    before, after = material.judge_with(untaught), teach_from(material.examples.training_set)
    gain = cross_validate(material.examples, name, before, teach_from, track)
    normal, *others = (
        compare_on(images, name, before, after) for images in (material.calibration, *material.ood)
    )
    fit = material.fit_with(after.fusion)
    new = calibrator.build_bundle(
        fit, material.calibration, material.patients, material.ood, old_id
    )
    check_promise_is_kept(old.manifest.promise, new.manifest.promise, options.confidence)
    fitness = assess_fitness(old.manifest, material.calibration, decided=None)
    if fitness and fitness.got_worse:
        warnings.append(str(Conclusion.from_fitness(fitness, None)))
        new = keep_baseline(new, old.manifest, old.manifest.baseline_from or old_id)
    elif old.manifest.baseline or old.manifest.baseline_from:  # the classifier has not changed
        new = keep_baseline(new, old.manifest, old.manifest.baseline_from)

    new_id = calibrator.save(new, out)
    fitted_on = [material.train, material.examples.images]
    report = build_report(new, new_id, fit, fitted_on, material.calibration, material.ood)
    warnings += [*report.warnings, *gain_warnings(gain, others)]
    return Lesson(
        name=name,
        old_id=old_id,
        report=dataclasses.replace(report, warnings=warnings),
        patients=len(np.unique(material.examples.patients)),
        gain=gain,
        others=[normal, *others],
    )
