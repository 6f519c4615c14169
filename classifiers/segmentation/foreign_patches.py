"""MOOD-1's training data, as Vasiliuk et al. give it (arXiv:2306.13528).

A ragged patch of one scan is blended into another, and a network learns to segment it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter
from torch import Tensor, nn

from classifiers.segmentation.windows import Scan, Size, box, random_window
from detectors import Array

CLASSES = ("normal", "foreign")
_ALIKE = 0.02  # of the host's range; air pasted on air is not foreign


class Foreignness(nn.Module):
    """The two logits of `CLASSES` as one, whose sigmoid is the probability of the second."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.network(image)
        return logits[:, 1:] - logits[:, :1]


def patched_window(scans: Sequence[Scan], size: Size, rng: Generator) -> Scan:
    """Each side of the patch is a half or a quarter of the window's."""
    window, other = (random_window(scans, size, rng, on_foreground=0) for _ in range(2))
    host = window.tensor.copy()
    donor = np.flip(other.tensor, tuple(axis for axis in (1, 2, 3) if rng.random() < 0.5))
    wanted = np.floor_divide(size, rng.choice([2, 4], 3, p=[0.67, 0.33]))
    sides = np.min([wanted, host.shape[1:], donor.shape[1:]], axis=0)
    place, source = (box(rng.integers(t.shape[1:] - sides + 1), sides) for t in (host, donor))

    noise = perlin_noise(sides, rng.choice([1, 2, 4, 8], 3), rng)
    shape = noise >= np.percentile(noise, rng.uniform(10, 90))
    gap = donor[:, *source] - host[:, *place]
    labels = np.zeros(host.shape[1:], np.uint8)
    labels[place] = shape & (uniform_filter(np.abs(gap).max(axis=0)) > _ALIKE * np.ptp(host))
    host[:, *place] += rng.uniform(0.1, 1) * shape * gap
    return Scan(host, window.black, labels)


def perlin_noise(sides: Array, cells: Array, rng: Generator) -> Array:
    """Of shape `sides`, on a lattice of random slopes with this many `cells` along each axis."""
    slopes = rng.normal(size=(3, *cells + 1))
    slopes /= np.linalg.norm(slopes, axis=0)
    offsets = [  # (voxels, nodes) along each axis
        np.subtract.outer((np.arange(side) + 0.5) * count / side, np.arange(count + 1))
        for side, count in zip(sides, cells, strict=True)
    ]
    noise = np.zeros(sides)
    for axis, slope in enumerate(slopes):
        weights = [_fade(offset) for offset in offsets]
        weights[axis] *= offsets[axis]
        noise += np.einsum("abc,xa,yb,zc->xyz", slope, *weights, optimize=True)
    return noise


def _fade(offsets: Array) -> Array:
    near = (1 - np.abs(offsets)).clip(0)
    return np.asarray(near**3 * (near * (6 * near - 15) + 10))
