"""A tapped graph, ready to run: tensors in, activations out."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice, product
from math import prod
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
from oodgate.runtime.precision import Precision
from oodgate.runtime.session import Device, Session
from oodgate.runtime.taps import Tap

BATCH_SIZE = 16
_CPU_PIXELS = 200_704  # in one pass: four images of 224 px. More only take more memory.
_GPU_SIZES = (BATCH_SIZE, 8, 4, 2, 1)  # the largest first, so that TensorRT builds few engines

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
        precision: Precision = Precision.FP32,
        gradient: bytes | None = None,
        device: Device = Device.AUTO,
        threads: int = 0,
    ) -> None:
        def open_session(graph: bytes, sample: Mapping[str, Array]) -> Session:
            return Session(graph, sample, device, threads, precision)

        self.preprocessing = preprocessing
        self._multilabel = task is Task.MULTILABEL
        self._sizes: tuple[int, ...] = (batching.fixed,) if batching.fixed else ()
        self.batch_size = 1 if batching.alone else batching.fixed or BATCH_SIZE
        sample = self._filled(probe_tensors(preprocessing)[:1])
        self._graphs = Graphs(graph, gradient, taps, open_session, sample)
        self.session = self._graphs.main
        if self.session.is_bound and not self._sizes:
            self._sizes = tuple(size for size in _GPU_SIZES if size <= self.batch_size)
        elif not self._sizes:
            self.batch_size = min(self.batch_size, _CPU_PIXELS // prod(preprocessing.size) or 1)

    def warm_up(self, detectors: Collection[Detector]) -> None:
        """For these detectors alone. It runs each batch size that a GPU will meet."""
        if not any(need.pooling == "map" for detector in detectors for need in detector.needs):
            self._graphs.forget_graph()
        pixels = np.zeros((*self.preprocessing.size, self.preprocessing.channels), np.uint8)
        for size, image in product(self._sizes, (pixels, self.preprocessing.normalised(pixels))):
            with np.errstate(all="ignore"):
                self(np.stack([image] * size), detectors)

    def __call__(self, tensors: Array, detectors: Collection[Detector]) -> Activations:
        """What these detectors need, from one shared pass. The tensors may be compact."""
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
        return self._inside(probe_tensors(self.preprocessing)[: self.batch_size]).head()

    def _parts(self, tensors: Array) -> list[Array]:
        return np.split(tensors, range(self.batch_size, len(tensors), self.batch_size))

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
        """With repeats, up to a size that the graph takes."""
        size = min((size for size in self._sizes if size >= len(tensors)), default=len(tensors))
        return tensors if size == len(tensors) else np.resize(tensors, (size, *tensors.shape[1:]))
