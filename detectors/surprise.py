"""A common scale for unlike scores: minus the log of the chance of a score at least as high."""

from typing import NamedTuple, Self

import numpy as np

from detectors.activations import Array

_LEVELS = np.linspace(0, 0.95, 96)


class Surprise(NamedTuple):
    """Empirical up to the 95th percentile and exponential above it, so that it never saturates."""

    quantiles: Array  # of normal images' scores, at _LEVELS
    tail_scale: Array  # (1,): their mean excess over the last quantile

    @classmethod
    def fit(cls, scores: Array) -> Self:
        quantiles = np.quantile(scores, _LEVELS)
        excess = scores[scores > quantiles[-1]] - quantiles[-1]
        # A handful of images can show almost no tail, which would make any excess enormous.
        tail_scale = max(excess.mean() if excess.size else 0.0, 0.05 * scores.std()) or 1.0
        return cls(quantiles, np.array([tail_scale]))

    def __call__(self, scores: Array) -> Array:
        body = np.interp(scores, self.quantiles, -np.log1p(-_LEVELS), left=0.0)
        surprise: Array = body + np.maximum(scores - self.quantiles[-1], 0) / self.tail_scale
        return surprise
