"""A tapped graph, ready to run: tensors in, activations out."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np
from pydantic import PositiveInt

from detectors import LOGITS, Activations, Array, Need
from oodgate.imaging import Preprocessing
from oodgate.imaging.probes import probe_tensors
from oodgate.record import Record
from oodgate.runtime.card import Task
from oodgate.runtime.session import Device, Session

INPUT = "oodgate.input"
BATCH_SIZE = 16

Item = TypeVar("Item")


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_SIZE)):
        yield batch


def output_name(need: Need) -> str:
    return f"oodgate.{need}"


class Batching(Record):
    fixed: PositiveInt | None = None
    """The only batch size that the graph takes."""
    alone: bool = False
    """Whether images in one batch affect each other, as under dynamic quantisation."""


class Network:
    def __init__(
        self,
        graph: bytes,
        *,
        needs: Iterable[Need],
        preprocessing: Preprocessing,
        task: Task,
        batching: Batching,
        device: Device = Device.AUTO,
        threads: int = 0,
    ) -> None:
        self.preprocessing = preprocessing
        self._needs = {LOGITS, *needs}
        self._multilabel = task is Task.MULTILABEL
        self._batching = batching
        sample = self._feed(probe_tensors(preprocessing)[:1])
        self.session = Session(graph, sample, device, threads)

    def __call__(self, tensors: Array) -> Activations:
        """Run (images, channels, height, width), in batches that the graph takes."""
        step = 1 if self._batching.alone else self._batching.fixed or BATCH_SIZE
        starts = range(0, len(tensors), step)
        return Activations.join([self._run(tensors[start : start + step]) for start in starts])

    def _run(self, tensors: Array) -> Activations:
        outputs = self.session.run(self._feed(tensors))
        arrays = {need: outputs[output_name(need)][: len(tensors)] for need in self._needs}
        if arrays[LOGITS].shape[1] == 1 and not self._multilabel:
            # Two classes with logits -z/2 and z/2 have the probabilities of z's sigmoid.
            arrays[LOGITS] = arrays[LOGITS] * np.array([-0.5, 0.5], dtype=np.float32)
        return Activations(arrays, self._multilabel)

    def _feed(self, tensors: Array) -> dict[str, Array]:
        """A fixed batch is filled up with repeats."""
        if self._batching.fixed is not None:
            tensors = np.resize(tensors, (self._batching.fixed, *tensors.shape[1:]))
        return {INPUT: tensors}
