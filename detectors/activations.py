"""What a detector is given: the parts of one forward pass that it asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Need(NamedTuple):
    """A place in the network, and how each of its channels is pooled over positions."""

    tap: str
    pooling: Literal["mean", "std", "max", "map"] = "mean"  # "map" keeps it whole, for `measure`
    sampled: bool = False  # an even grid of a large map's positions will do, and costs far less

    def __str__(self) -> str:
        return f"{self.tap}.{self.pooling}" + ".sampled" * self.sampled


LOGITS = Need("logits")
FEATURES = Need("features")


@dataclass(frozen=True)
class Activations:
    """One (images, width) array for each need and each detector's measure. Always the logits."""

    arrays: Mapping[Need | str, Array]
    multilabel: bool = False

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        arrays = {need: np.concatenate([p.arrays[need] for p in parts]) for need in first.arrays}
        return cls(arrays, first.multilabel)

    def __len__(self) -> int:
        return len(self.arrays[LOGITS])

    def __getitem__(self, need: Need | str) -> Array:
        # In float32 a softmax reaches exactly 1 at a logit gap of 17, and scores tie.
        return self.arrays[need].astype(np.float64)

    def take(self, rows: Array | slice) -> Self:
        return type(self)({need: a[rows] for need, a in self.arrays.items()}, self.multilabel)

    @property
    def finite(self) -> Array:
        """(images,): whether all of an image's activations are numbers."""
        rows: Array = np.all([np.isfinite(a).all(axis=1) for a in self.arrays.values()], axis=0)
        return rows

    @property
    def predicted(self) -> Array:
        """(images,): the most probable class or finding."""
        classes: Array = self.arrays[LOGITS].argmax(axis=1)
        return classes

    @property
    def probabilities(self) -> Array:
        """(images, classes): a softmax over classes, or a sigmoid for each finding."""
        logits = self[LOGITS]
        if self.multilabel:
            total = np.logaddexp(0, logits)
        else:
            total = np.logaddexp.reduce(logits, axis=1, keepdims=True)
        probabilities: Array = np.exp(logits - total)
        return probabilities
