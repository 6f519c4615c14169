"""A bank of Bernoulli CUSUM charts (Page 1954; Reynolds and Stoumbos 1999).

    statistic = max(0, statistic + ln(p / a))              if the case scores above the cut
    statistic = max(0, statistic + ln((1 - p) / (1 - a)))  if not

a bounds the rate of that event among normal cases, and p is its rate under a shift. With the limit
at ln(A x charts), the mean number of normal cases before any chart reaches it is at least A.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from oodgate.bundle import Manifest


class Case(NamedTuple):
    """The one image that stands for a case."""

    time: float
    label: str
    score: float
    witnesses: Mapping[str, float]


@dataclass(slots=True)
class Run:
    """A chart's state: the cases since its statistic was last 0."""

    statistic: float = 0.0
    since: float = 0.0
    cases: int = 0
    suspects: list[str] = field(default_factory=list)  # the witness behind each recent event


class Crossing(NamedTuple):
    raised: float
    since: float
    cases: int
    witness: str


_SUSPECTS_KEPT = 25


class Cusum:
    def __init__(self, manifest: Manifest, cases_between_false_alarms: float) -> None:
        self.limit = math.log(cases_between_false_alarms * len(manifest.charts))
        self._detector = manifest.detector
        self._witnesses = [chart.witness for chart in manifest.charts]
        self._steps = [
            {
                label: (
                    cut.score,
                    math.log(cut.shifted_rate / cut.normal_rate),
                    math.log((1 - cut.shifted_rate) / (1 - cut.normal_rate)),
                )
                for label, cut in zip(manifest.labels, chart.cuts, strict=True)
                if cut is not None
            }
            for chart in manifest.charts
        ]

    def start(self) -> list[Run]:
        return [Run() for _ in self._steps]

    def fold(self, runs: list[Run], cases: Iterable[Case]) -> Crossing | None:
        """Move the runs on by these cases. Gives the first time that one reached the limit."""
        crossings = [crossing for case in cases if (crossing := self.observe(runs, case))]
        return crossings[0] if crossings else None

    def observe(self, runs: list[Run], case: Case) -> Crossing | None:
        crossing = None
        for run, witness, steps in zip(runs, self._witnesses, self._steps, strict=True):
            cut, up, down = steps.get(case.label, (math.inf, 0, 0))
            event = (case.witnesses[witness] if witness else case.score) > cut
            if run.statistic == 0:
                run.since, run.cases, run.suspects = case.time, 0, []
            # Held at the limit, so that it falls again as soon as a shift ends.
            run.statistic = min(max(0, run.statistic + (up if event else down)), self.limit)
            run.cases += 1
            if event:
                run.suspects = [*run.suspects[-_SUSPECTS_KEPT:], witness or self._largest(case)]
                if run.statistic == self.limit and crossing is None:
                    ((suspect, _),) = Counter(run.suspects).most_common(1)
                    crossing = Crossing(case.time, run.since, run.cases, suspect)
        return crossing

    def statistics(self, runs: list[Run]) -> dict[str, float]:
        """The highest for each witness, and for the score under the detector's name."""
        highest: dict[str, float] = {}
        for run, witness in zip(runs, self._witnesses, strict=True):
            name = witness or self._detector
            highest[name] = max(highest.get(name, 0.0), run.statistic)
        return highest

    def _largest(self, case: Case) -> str:
        return max(case.witnesses, key=case.witnesses.__getitem__, default=self._detector)
