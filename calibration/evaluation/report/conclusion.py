"""Summing up an evaluation in a few sentences, for the report and for the terminal."""

from collections.abc import Iterator

import numpy as np

from calibration.evaluation.assessing import NOTABLE_SILENT_CHANGES
from calibration.evaluation.evaluating import Evaluation
from calibration.evaluation.results import EvaluationResults, Role
from calibration.evaluation.stress.stress_test import corruptions_for
from calibration.review.proportions import Proportion
from calibration.review.tally import Tally
from oodgate.review_rule import ReviewRule, format_bound
from oodgate.runtime import Task
from oodgate.threshold import Promise
from oodgate.verdict import Reason

_IMAGES_BY_ROLE = {
    Role.SHIFT: "shifted images",
    Role.NEAR: "near-OOD images",
    Role.FAR: "far-OOD images",
}


def conclusion(evaluation: Evaluation) -> list[str]:
    """Return sentences on the decisions, the false flags, what is caught, and the stress test."""
    return [
        *_describe_decisions(evaluation),
        *_describe_normal_images(evaluation),
        *_describe_ood_images(evaluation.results),
        *_describe_accepted_errors_elsewhere(evaluation.results),
        *_describe_stress_test(evaluation),
    ]


def _describe_decisions(evaluation: Evaluation) -> Iterator[str]:
    """Say how much of the normal set is held, and which errors get through."""
    if not evaluation.bundle.manifest.task.classifies:
        return  # the flag alone decides, and there are no predictions to be wrong
    results = evaluation.results
    tally, rule = results.sets[evaluation.normal[0].name].decisions, results.review
    strange, doubtful = tally.held_by_reason[Reason.STRANGE], tally.held_by_reason[Reason.DOUBTFUL]
    held = f"The guard holds {tally.held.value:.1%} of {tally.held.total:,} normal images"
    if rule:
        yield (
            f"{held} for review: {strange.value:.1%} are strange, and {doubtful.value:.1%} are "
            "doubtful."
        )
    else:
        yield f"{held} for review, by the flag alone. To hold doubtful ones too, recalibrate it."
    if tally.errors is None:
        yield "The normal images have no labels, so it is not known which errors are accepted."
        return
    right = f"The classifier is right on {1 - tally.errors.value:.1%} of the normal images"
    if errors := tally.errors_held:
        yield (
            f"{right}. The guard holds {errors.count:,} of its {errors.total:,} errors, or "
            f"{_with_interval(errors)}."
        )
    else:
        yield f"{right}."
    if wrong := tally.accepted_errors:
        yield (
            f"Of the {wrong.total:,} predictions that it accepts, {_with_interval(wrong)} are "
            f"wrong. {_describe_error_bound(rule)}"
        )
    yield from _describe_most_missed_class(tally)


def _describe_error_bound(rule: ReviewRule | None) -> str:
    if rule is None or rule.error_bound is None:
        return "The bundle certifies no limit."
    if rule.certified:
        return f"The bundle certifies at most {format_bound(rule.error_bound)}."
    return f"The bundle expects up to about {format_bound(rule.error_bound)}, without a promise."


def _describe_most_missed_class(tally: Tally) -> Iterator[str]:
    misses = {
        name: each.missed_and_accepted
        for name, each in tally.classes.items()
        if each.missed_and_accepted and each.missed_and_accepted.count
    }
    if misses:
        name = max(misses, key=lambda name: misses[name].value)
        yield (
            f"The class that is most often missed and accepted is {name}: {misses[name].count:,} "
            f"of its {misses[name].total:,} images, or {_with_interval(misses[name])}."
        )


def _describe_accepted_errors_elsewhere(results: EvaluationResults) -> Iterator[str]:
    """Say how many wrong predictions are accepted on the sets of each other role."""
    for role, images in _IMAGES_BY_ROLE.items():
        tallies = [each.decisions for each in results.sets.values() if each.role is role]
        if checked := sum(tally.errors.total for tally in tallies if tally.errors):
            accepted = [tally.accepted_errors for tally in tallies if tally.accepted_errors]
            wrong = sum(each.count for each in accepted)
            yield (
                f"Of {checked:,} {images}, it accepts {sum(each.total for each in accepted):,}, "
                f"and the prediction is wrong for {wrong:,} of those."
            )


def _with_interval(share: Proportion) -> str:
    return f"{share.value:.1%} (95% interval {share.low:.1%} to {share.high:.1%})"


def _describe_normal_images(evaluation: Evaluation) -> Iterator[str]:
    normal, *shifted = (evaluation.results.sets[scored.name] for scored in evaluation.normal)
    flagged = normal.decisions.held_by_reason[Reason.STRANGE]  # with the interval of the tables
    yield (
        f"The guard flags {normal.flagged:.1%} of {normal.images:,} normal images (95% interval "
        f"{flagged.low:.1%} to {flagged.high:.1%}). "
        f"{_describe_promise(evaluation.bundle.manifest.promise)}"
    )
    if shifted:
        share = np.average([s.flagged for s in shifted], weights=[s.images for s in shifted])
        yield f"It flags {share:.1%} of the shifted images, which count as normal here."


def _describe_promise(promise: Promise) -> str:
    if promise.catch:
        caught = f"{100 * promise.catch:.4g}%"
        return f"Its threshold is not certified, and was set to catch {caught} of some OOD data."
    if promise.certified:
        return f"Its threshold promises at most {1 - promise.keep:.1%}."
    return f"Its threshold is not certified, and aims at {1 - promise.keep:.1%}."


def _describe_ood_images(results: EvaluationResults) -> Iterator[str]:
    """Describe each role's sets apart, because easy far sets would hide the misses on near ones."""
    roles = results.means[results.detector]
    if not roles:
        yield "No OOD data was given, so it is not known how much real OOD data the guard catches."
    for role in roles:
        yield _describe_share_caught(results, role)
    if len(results.detectors) > 1:
        for role in roles:
            yield _describe_other_detectors(results, role)


def _describe_share_caught(results: EvaluationResults, role: Role) -> str:
    by_set = results.detectors[results.detector]
    names = [name for name in by_set if results.sets[name].role is role]
    worst = max(names, key=lambda name: by_set[name].miss_rate)
    flagged = results.sets[worst].decisions.held_by_reason[Reason.STRANGE]
    caught = 1 - results.means[results.detector][role].miss_rate
    return (
        f"It catches {caught:.1%} of {_IMAGES_BY_ROLE[role]}, averaged over {len(names)} set(s). "
        f"Its highest miss rate among them is {by_set[worst].miss_rate:.1%}, on {worst} "
        f"(95% interval {1 - flagged.high:.1%} to {1 - flagged.low:.1%})."
    )


def _describe_other_detectors(results: EvaluationResults, role: Role) -> str:
    main = results.detector
    fpr95 = {name: by_role[role].fpr95 for name, by_role in results.means.items()}
    best_other = min(fpr95.keys() - {main}, key=lambda name: (fpr95[name], name))
    return (
        f"On {_IMAGES_BY_ROLE[role]}, the main detector, {main}, has a mean FPR95 of "
        f"{fpr95[main]:.1%}. The best other detector is {best_other}, "
        f"with {fpr95[best_other]:.1%}."
    )


def _describe_stress_test(evaluation: Evaluation) -> Iterator[str]:
    stress, manifest = evaluation.results.stress, evaluation.bundle.manifest
    if not stress or manifest.task is Task.NONE:
        return
    levels = [(name, level) for name, each in stress.items() for level in each]
    name, worst = max(levels, key=lambda pair: pair[1].silent_changes or 0)
    outputs = "predictions" if manifest.task.classifies else "masks"
    if (worst.silent_changes or 0) < NOTABLE_SILENT_CHANGES:
        yield (
            f"No corruption changes as many as {NOTABLE_SILENT_CHANGES:.0%} of the {outputs} "
            "without a flag."
        )
    else:
        unit = corruptions_for(manifest.preprocessing)[name].unit
        yield (
            f"The weakest point in the stress test is {name} ({unit}: {worst.strength:g}), which "
            f"changes {worst.silent_changes:.0%} of the {outputs} without a flag."
        )
