"""Heat: how strange a place is, from 0 to 1, on a scale that calibration fixed."""

from typing import Self

import numpy as np

from detectors import Array
from oodgate.record import Record

_STEEPNESS = 3


class HeatScale(Record):
    """The hottest place of a typical normal image has 0.07, and of one in twenty 0.5 or more."""

    detector: str
    """The one that locates."""
    typical: float
    rare: float

    @classmethod
    def of(cls, detector: str, peaks: Array) -> Self:
        """From the highest value that the detector gives anywhere in each of some normal images."""
        typical, rare = np.percentile(peaks, (50, 95))
        return cls(detector=detector, typical=typical, rare=rare)

    def __call__(self, values: Array) -> Array:
        """Nears 1 slowly, so that strange places stay ranked."""
        unit = self.rare - self.typical or 1e-3 * abs(self.rare) or 1
        excess = np.logaddexp2(0, (values - self.rare) * (_STEEPNESS / np.log(2) / unit))
        heat: Array = (excess / (1 + excess)).astype(np.float32)
        return heat
