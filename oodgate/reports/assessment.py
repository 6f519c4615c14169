"""A report's answer to whether a guard is fit for use, drawn from checks against its criteria."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Self

from oodgate.estimate import Estimate
from oodgate.record import Record

_NAMED = 3  # in each list, so that the assessment stays short enough for a first screen


class Status(StrEnum):
    """How a check came out, from the worst to the best."""

    FAILED = "failed"
    """The whole interval lies above the limit."""
    UNTESTED = "untested"
    """There was nothing to measure."""
    UNDECIDED = "undecided"
    """The limit lies inside the interval: there are too few cases to tell."""
    MET = "met"
    """The whole interval keeps the limit."""

    @property
    def words(self) -> str:
        return {"untested": "not tested", "undecided": "too few to tell"}.get(self, self.value)


class Fitness(StrEnum):
    """Whether a guard is fit for use, from the best answer to the worst."""

    FIT = "fit"
    """Each check is met."""
    UNKNOWN = "unknown"
    """No check has failed, but some are untested or undecided."""
    UNFIT = "unfit"
    """A check has failed."""

    @property
    def words(self) -> str:
        prefix = {"fit": "", "unknown": "not shown to be ", "unfit": "not "}[self]
        return f"{prefix}fit for use"


class Check(Record):
    """One criterion, applied to one set, class or group of cases."""

    subject: str
    """The share that is limited. In a check with no limit, what there must be none of."""
    status: Status
    option: str | None = None
    """The option that sets the limit."""
    limit: float | None = None
    measured: Estimate | None = None
    note: str | None = None
    """A sentence on what was missing for the check, or on why one with no limit has failed."""

    @classmethod
    def at_most(
        cls, subject: str, measured: Estimate | None, limit: float, option: str, missing: str = ""
    ) -> Self:
        """Check a share's 95% interval against a limit. `missing` says why there is no share."""
        if measured is None:
            return cls(
                subject=subject, status=Status.UNTESTED, option=option, limit=limit, note=missing
            )
        status = Status.UNDECIDED
        if measured.high <= limit:
            status = Status.MET
        elif measured.low > limit:
            status = Status.FAILED
        share = Estimate(value=measured.value, low=measured.low, high=measured.high)
        return cls(subject=subject, status=status, option=option, limit=limit, measured=share)

    @property
    def limit_in_words(self) -> str:
        return "0" if self.limit is None else f"{100 * self.limit:.3g}%"


class Assessment(Record):
    """Whether a guard is fit for use, what it misses, and what was not tested."""

    answer: Fitness
    headline: str
    """The answer in words. If it is `fit`, they say for which images."""
    summary: str
    """How many checks came out each way."""
    misses: list[str]
    """The worst of what gets past the guard, and of the checks that it fails."""
    untested: list[str]
    """What was not tested, or had too few cases to tell. The answer does not vouch for it."""
    checks: list[Check]
    """All checks, the worst first."""


def assess(
    name: str,
    scope: str,
    checks: Iterable[Check],
    workload: Iterable[Check],
    *,
    misses: Iterable[str] = (),
    untested: Iterable[str] = (),
) -> Assessment:
    """Return the assessment of the guard `name`, which is fit for `scope` if each check is met.

    `checks` are on errors that get through, and `workload` on sound images that are held.
    `misses` and `untested` are further sentences for those lists, on what no check covers.
    """
    errors = list(checks)
    ranked = sorted([*errors, *workload], key=lambda c: (list(Status).index(c.status), -_excess(c)))
    counts = Counter(check.status for check in ranked)
    answer = Fitness.FIT if counts.keys() == {Status.MET} else Fitness.UNKNOWN
    if counts[Status.FAILED]:
        answer = Fitness.UNFIT
    tally = ", ".join(f"{count} {status.words}" for status, count in counts.items())
    return Assessment(
        answer=answer,
        headline=f"{name} is {answer.words}" + (f" {scope}" if answer is Fitness.FIT else ""),
        summary=f"Of {len(ranked)} checks: {tally}.",
        misses=[*_describe_misses(ranked, errors), *misses] or [_describe_no_miss(errors)],
        untested=[*_describe_untested(ranked), *untested],
        checks=ranked,
    )


def name_some(names: Sequence[str], separator: str = ", ") -> str:
    """List the first few names, and count the rest."""
    rest = f"{separator}and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + rest


def _excess(check: Check) -> float:
    """Return how far the share lies above its limit. A check with no share sorts as the worst."""
    return check.measured.value - check.limit if check.measured and check.limit else 1


def _describe_misses(ranked: Sequence[Check], errors: Sequence[Check]) -> Iterator[str]:
    """Describe the checks that are beyond their limits or, if none is, the errors nearest to it."""
    failed = [check for check in ranked if check.status is Status.FAILED]
    beyond = [c for c in ranked if c.status is Status.UNDECIDED and c in errors and _excess(c) > 0]
    nonzero = [c for c in ranked if c in errors and c.measured and c.measured.value]
    for check in (failed + beyond or nonzero)[:_NAMED]:
        if check.measured:
            share = f"{check.measured.value:.1%}"
            relation = "within its" if check.status is Status.MET else "against a"
            yield f"{check.subject}: {share}, {relation} limit of {check.limit_in_words}."
        else:
            yield check.note or check.subject
    if len(failed) > _NAMED:
        yield f"The table of checks has {len(failed) - _NAMED:,} more that failed."


def _describe_no_miss(errors: Sequence[Check]) -> str:
    if any(check.measured for check in errors):
        return "No miss was found in what was tested."
    return "Not known, because no miss could be counted."


def _describe_untested(ranked: Sequence[Check]) -> Iterator[str]:
    yield from dict.fromkeys(c.note for c in ranked if c.status is Status.UNTESTED and c.note)
    if undecided := [check.subject for check in ranked if check.status is Status.UNDECIDED]:
        subjects = [subject[0].lower() + subject[1:] for subject in undecided]
        yield f"Too few cases to tell: {name_some(subjects, '; ')}."
