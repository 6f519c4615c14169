"""A tapped graph, ready to run: tensors in, activations out."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

import numpy as np
from pydantic import PositiveInt

from detectors import LOGITS, Activations, Array, Detector, Head, Need
from oodgate.imaging import Preprocessing
from oodgate.imaging.probes import probe_tensors
from oodgate.record import Record
from oodgate.runtime.card import Task
from oodgate.runtime.inside import Graphs, Inside
from oodgate.runtime.pooling import output_name
from oodgate.runtime.session import Device, Session
from oodgate.runtime.taps import Tap

BATCH_SIZE = 16

Item = TypeVar("Item")


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_SIZE)):
        yield batch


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
        taps: Mapping[str, Tap],
        preprocessing: Preprocessing,
        task: Task,
        batching: Batching,
        gradient: bytes | None = None,
        device: Device = Device.AUTO,
        threads: int = 0,
    ) -> None:
        def open_session(graph: bytes, sample: Mapping[str, Array]) -> Session:
            return Session(graph, sample, device, threads)

        self.preprocessing = preprocessing
        self._multilabel = task is Task.MULTILABEL
        self._batching = batching
        self._step = 1 if batching.alone else batching.fixed or BATCH_SIZE
        sample = self._filled(probe_tensors(preprocessing)[:1])
        self._graphs = Graphs(graph, gradient, taps, open_session, sample)
        self.session = self._graphs.main

    def __call__(self, tensors: Array, detectors: Collection[Detector]) -> Activations:
        """What these detectors need of (images, channels, height, width), from one shared pass."""
        return Activations.join([self._run(part, detectors) for part in self._parts(tensors)])

    def maps(self, tensors: Array, taps: Collection[str]) -> Array:
        """(images, channels, positions): the channels of taps that have the same positions."""
        insides = map(self._inside, self._parts(tensors))
        found = [np.hstack([inside.map(tap) for tap in taps]) for inside in insides]
        return np.concatenate(found)[: len(tensors)]

    @property
    def has_run_gradient(self) -> bool:
        return "gradient" in self._graphs.others

    def head(self) -> Head | None:
        """None unless the logits are a linear map of the features."""
        return self._inside(probe_tensors(self.preprocessing)[: self._step]).head()

    def _parts(self, tensors: Array) -> list[Array]:
        return [tensors[start : start + self._step] for start in range(0, len(tensors), self._step)]

    def _run(self, tensors: Array, detectors: Collection[Detector]) -> Activations:
        inside = self._inside(tensors)
        pooled = {need for d in detectors for need in d.needs if need.pooling != "map"} - {LOGITS}
        arrays: dict[Need | str, Array] = {n: inside.outputs[output_name(n)] for n in pooled}
        arrays[LOGITS] = inside.logits
        arrays |= {d.key: found for d in detectors if (found := d.measure(inside)) is not None}
        return Activations(arrays, self._multilabel).take(slice(len(tensors)))

    def _inside(self, tensors: Array) -> Inside:
        return Inside(self._graphs, self.preprocessing, self._multilabel, self._filled(tensors))

    def _filled(self, tensors: Array) -> Array:
        """A fixed batch is filled up with repeats."""
        fixed = self._batching.fixed
        return tensors if fixed is None else np.resize(tensors, (fixed, *tensors.shape[1:]))
