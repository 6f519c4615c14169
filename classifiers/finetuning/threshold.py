"""The brain MRI study's decision threshold for two classes."""

import numpy as np

from detectors import Array

# At 0 and at 1, the image would have no say.
_STEPS = np.arange(1, 1000) / 1000


def best_f1_threshold(probabilities: Array, is_positive: Array) -> float:
    """The lowest step of 0.001 with the best F1, if a probability at or above it is positive."""
    called, hits = (
        len(each) - np.searchsorted(np.sort(each), _STEPS)
        for each in (probabilities, probabilities[is_positive])
    )
    return float(_STEPS[np.argmax(2 * hits / (called + is_positive.sum()))])
