"""Saying in words what the comparison of a shadow bundle shows, and what it cannot show."""

from collections.abc import Iterator, Mapping

from service.performance.status import GroupPerformance
from service.performance.weights import Basis
from service.shadow.pairs import MAX_IMAGES, Pairs
from service.shadow.status import Agreement, Errors, PairedCount

_SIGNIFICANCE = 0.05
_NOTABLE_SHED_SHARE = 0.1


def conclude(
    overall: Agreement, errors: Errors | None, classes: Mapping[str, Errors], basis: Basis
) -> str:
    """Return a few sentences: how far the bundles agree, and whether one is the better."""
    assert overall.live_review_rate  # since there is a case
    assert overall.shadow_review_rate
    sentences = [
        f"Of {overall.cases:,} case(s), the shadow would hold "
        f"{overall.shadow_review_rate.value:.1%} for review, and the live bundle holds "
        f"{overall.live_review_rate.value:.1%}."
    ]
    if overall.same_prediction:
        sentences.append(f"They predict the same for {overall.same_prediction.value:.1%}.")
    if errors is None:
        sentences.append("No case has a diagnosis, so it is not known which is more often right.")
        return " ".join(sentences)

    wrong, accepted = errors.wrong, errors.wrong_and_accepted
    sentences.append(
        f"Of {errors.diagnosed:,.0f} diagnosed case(s), the shadow gets {wrong.shadow:,.0f} wrong "
        f"and accepts {accepted.shadow:,.0f} of those; the live bundle gets {wrong.live:,.0f} "
        f"wrong and accepts {accepted.live:,.0f}."
    )
    sentences += _name_differences(errors, classes, basis) or [
        "The diagnoses so far do not show that either is better."
    ]
    return " ".join(sentences)


def warn(pairs: Pairs, live: GroupPerformance) -> Iterator[str]:
    """Yield a sentence for each reason why the comparison may mislead."""
    if live.basis is Basis.PLAIN:
        yield (
            "No random audit stands for the accepted cases. Diagnoses come mostly for those that "
            "the live bundle held, where it errs most and accepts nothing, so the counts of errors "
            "favour the shadow, and those of accepted errors the live bundle. Serve with --audit."
        )
    elif live.basis is Basis.WEIGHTED:
        yield (
            "The counts of errors are of the diagnosed cases, among which those that the live "
            "bundle held may be overrepresented. The accuracies and sensitivities allow for that."
        )
    if pairs.not_shadowed > _NOTABLE_SHED_SHARE * pairs.images:
        yield (
            f"The shadow did not judge {pairs.not_shadowed:,} further image(s) of this period, as "
            "happens under load. Busy hours may be underrepresented."
        )
    if pairs.refused:
        yield f"The shadow could not judge {pairs.refused:,} image(s) that the live bundle judged."
    if pairs.images == MAX_IMAGES:
        yield f"Only the latest {MAX_IMAGES:,} images are compared."


def _name_differences(errors: Errors, classes: Mapping[str, Errors], basis: Basis) -> list[str]:
    """Return a sentence for each difference beyond chance that the sampling does not explain.

    Unless all cases have a diagnosis, the sample favours the shadow in errors, and the live bundle
    in accepted errors. Then only a difference against that bias is named.
    """
    is_unbiased = basis is Basis.COMPLETE
    sentences = []
    if _is_worse(errors.wrong):
        sentences.append("The shadow is wrong more often.")
    elif _is_better(errors.wrong) and is_unbiased:
        sentences.append("The shadow is wrong less often.")
    if _is_better(errors.wrong_and_accepted):
        sentences.append("The shadow accepts fewer wrong predictions.")
    elif _is_worse(errors.wrong_and_accepted) and is_unbiased:
        sentences.append("The shadow accepts more wrong predictions.")
    missed = [name for name, each in classes.items() if _is_worse(each.wrong, len(classes))]
    return [*sentences, *(f"The shadow misses {name} more often." for name in missed)]


def _is_worse(count: PairedCount, tests: int = 1) -> bool:
    return count.p_value < _SIGNIFICANCE / tests and count.shadow > count.live


def _is_better(count: PairedCount) -> bool:
    return count.p_value < _SIGNIFICANCE and count.shadow < count.live
