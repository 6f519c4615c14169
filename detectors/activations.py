"""What a detector is given: the parts of one forward pass that it asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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


class Slices(NamedTuple):
    """What a 2D classifier saw of some studies: the first one's slices, then the next one's."""

    activations: "Activations"
    counts: Array  # (studies,)

    @property
    def by_study(self) -> list[Array]:
        """The rows of each."""
        return np.split(np.arange(len(self.activations)), self.counts.cumsum())[:-1]


@dataclass(frozen=True)
class Activations:
    """One (images, width) array for each need and each detector's measure. Always the logits.

    Where there are no classes, the logits are one column of zeros. Where the images are studies,
    the logits are all there is beside the `slices`.
    """

    arrays: Mapping[Need | str, Array]
    multilabel: bool = False
    slices: Slices | None = None
    decision_threshold: float | None = None  # the least probability of the second of two classes

    def as_study(self) -> Self:
        """These slices as one image: the mean of their classes, or any slice's findings."""
        logits = self[LOGITS].max(axis=0, keepdims=True)
        if not self.multilabel:
            logs = self[LOGITS] - np.logaddexp.reduce(self[LOGITS], axis=1, keepdims=True)
            logits = np.logaddexp.reduce(logs, keepdims=True)
        arrays: dict[Need | str, Array] = {LOGITS: logits if self.finite.all() else logits * np.nan}
        return replace(self, arrays=arrays, slices=Slices(self, np.array([len(self)])))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        arrays = {need: np.concatenate([p.arrays[need] for p in parts]) for need in first.arrays}
        if not (studies := [part.slices for part in parts if part.slices]):
            return replace(first, arrays=arrays)
        activations, counts = zip(*studies, strict=True)
        slices = Slices(cls.join(activations), np.concatenate(counts))
        return replace(first, arrays=arrays, slices=slices)

    def __len__(self) -> int:
        return len(self.arrays[LOGITS])

    def __getitem__(self, need: Need | str) -> Array:
        # In float32 a softmax reaches exactly 1 at a logit gap of 17, and scores tie.
        return self.arrays[need].astype(np.float64)

    def take(self, rows: Array | slice) -> Self:
        arrays, slices = {need: a[rows] for need, a in self.arrays.items()}, self.slices
        if slices:
            by_study, studies = slices.by_study, np.arange(len(self))[rows]
            taken = np.array([row for study in studies for row in by_study[study]], dtype=np.intp)
            slices = Slices(slices.activations.take(taken), slices.counts[rows])
        return replace(self, arrays=arrays, slices=slices)

    @property
    def finite(self) -> Array:
        """(images,): whether all of an image's activations are numbers."""
        rows: Array = np.all([np.isfinite(a).all(axis=1) for a in self.arrays.values()], axis=0)
        return rows

    @property
    def predicted(self) -> Array:
        """(images,): the most probable class or finding, unless a decision threshold says else."""
        if self.decision_threshold is not None:
            return (self.probabilities[:, 1] >= self.decision_threshold).astype(np.intp)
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
