"""Measuring two quantities in turns, and reporting their ratio.

A shared machine's speed drifts, so the two sides of a ratio take turns for seven rounds. The result
is the median of the rounds' ratios. The load generator runs on the same cores as the service.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detectors import Array
from load_tests.speed.client import LoadGenerator

ROUNDS = 7
SECONDS = 4  # of one measurement
CLIENTS = 16
HEADER = "Ratio", "Median", "Range of rounds", "Target", "Measured"

Measurement = Callable[[], float]


class Ratio(NamedTuple):
    """Two quantities, measured once in each round, and the target for their median ratio."""

    name: str
    numerators: Array
    denominators: Array
    unit: str
    low: float = 0
    high: float = np.inf

    @property
    def median(self) -> float:
        return float(np.median(self.numerators / self.denominators))

    @property
    def meets_target(self) -> bool:
        return self.low <= self.median <= self.high

    def table_row(self) -> tuple[str, ...]:
        lowest, median, highest = np.quantile(self.numerators / self.denominators, (0, 0.5, 1))
        target = ""
        if self.low:
            target = f"≥ {self.low:g}"
        elif self.high < np.inf:
            target = f"≤ {self.high:g}"
        return (
            self.name,
            f"{median:.2f}",
            f"{lowest:.2f} to {highest:.2f}",
            target if self.meets_target else f"{target}, missed",
            f"{np.median(self.numerators):.4g} / {np.median(self.denominators):.4g} {self.unit}",
        )


def take_turns(
    first: Measurement, second: Measurement, rounds: int = ROUNDS
) -> tuple[Array, Array]:
    """Take each measurement once a round, after a warm-up round, and return the values of each."""
    firsts, seconds = np.transpose([(first(), second()) for _ in range(1 + rounds)][1:])
    return firsts, seconds


def throughput(generator: LoadGenerator) -> float:
    """Return the answers a second that `CLIENTS` concurrent clients get."""
    return generator.run_closed_loop(CLIENTS, SECONDS).answers_per_second


def one_client_milliseconds(generator: LoadGenerator) -> float:
    """Return the median latency of a lone client."""
    return 1000 * float(np.median(generator.run_closed_loop(1, SECONDS).answered))
