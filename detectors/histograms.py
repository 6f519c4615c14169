"""Intensity histogram features (Vasiliuk et al., arXiv:2306.13528), which both IHF detectors use.

Each channel's pixels go into `bins` equal bins over 0-1, as a density. PCA on the training images
keeps `variance` of their variance. No network is involved, and position is ignored: IHF sees
another scanner, and not another disease.
"""

import numpy as np
from pydantic import Field, PositiveInt

from detectors.activations import Activations, Array
from detectors.detector import Detector, Pass, State
from detectors.training import TrainingSet


class Histograms(Detector):
    bins: PositiveInt = 150
    variance: float = Field(0.9999, gt=0, lt=1)

    def measure(self, network: Pass) -> Array:
        pixels = network.pixels
        # Some 8-bit levels lie on a bin's edge, and rounding must not choose their side.
        index = (pixels * self.bins + 1e-3).clip(0, self.bins - 1).astype(np.intp)
        planes = index.reshape(pixels.shape[0] * pixels.shape[1], -1)
        counts = np.stack([np.bincount(plane, minlength=self.bins) for plane in planes])
        densities: Array = counts.reshape(len(pixels), -1) * self.bins / planes.shape[1]
        return densities

    def principal_components(self, train: TrainingSet) -> State:
        histograms = self.measured(train.activations)
        mean = histograms.mean(axis=0)
        _, values, rows = np.linalg.svd(histograms - mean, full_matrices=False)
        variances, directions = values**2 / len(histograms), rows.T
        count = 1 + np.argmax(variances.cumsum() > self.variance * variances.sum())
        return {"mean": mean, "directions": directions[:, :count], "variances": variances[:count]}

    def projected(self, activations: Activations, state: State) -> Array:
        projection: Array = (self.measured(activations) - state["mean"]) @ state["directions"]
        return projection
