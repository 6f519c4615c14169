"""Synthetic images for testing a model. Bundles store their scores, so they must never change."""

import numpy as np

from detectors import Array
from oodgate.imaging.image import Curve, Image
from oodgate.imaging.preprocessing import Preprocessing


def probe_tensors(preprocessing: Preprocessing) -> Array:
    """(4, channels, height, width): faint rings, bold checks, a blob and stripes."""
    y, x = np.mgrid[-1:1:240j, -1:1:320j]
    phase = np.array([0.0, 0.7, 1.9])
    y, x = y[..., None], x[..., None]
    patterns = [
        0.5 + 0.15 * np.cos(14 * np.hypot(x - 0.2, y) + phase),
        0.5 + 0.5 * np.tanh(6 * np.sin(17 * x + phase) * np.sin(11 * y)),
        np.exp(-(3 + phase) * (x**2 + 2 * (y + 0.1) ** 2)),
        0.5 + 0.25 * np.sin(40 * x * y + phase) + 0.2 * x,
    ]
    # Laid out over the window, or they could be blank under it.
    intensity = preprocessing.intensity
    black, white = intensity.bounds if intensity.rule == "window" and intensity.bounds else (0, 1)
    images = [Image(black + (white - black) * p, Curve.ramp(black, white)) for p in patterns]
    return np.stack([preprocessing(image) for image in images])
