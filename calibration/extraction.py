"""One pass over a data set: images stream through the network, and only vectors are kept."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from detectors import Activations, Array, Detector
from oodgate.data import Dataset, Sample
from oodgate.errors import DataError, RefusalError
from oodgate.guard import non_finite
from oodgate.imaging import Image, Limits, decode
from oodgate.runtime import Network
from oodgate.runtime.network import batches

Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps some steps, given with their title, in a progress display."""


@dataclass(frozen=True, slots=True)
class Row:
    sample: Sample
    digest: bytes  # of the tensor, so that a copy in another format is still a copy
    header_patient: str | None
    extent: tuple[float, float]  # the least and the greatest value
    displayed: tuple[float, float] | None  # the values that the file shows as black and white


@dataclass(frozen=True, slots=True)
class Skipped:
    sample: Sample
    reason: str

    def __str__(self) -> str:
        return f"{str(self.sample.path)!r}: {self.reason}"


@dataclass(frozen=True)
class Extraction:
    """In order of digest, so that no result depends on how the files were named or listed."""

    title: str
    rows: list[Row]
    activations: Activations
    skipped: list[Skipped]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        rows = [row for part in parts for row in part.rows]
        activations = Activations.join([part.activations for part in parts])
        return cls(parts[0].title, rows, activations, [s for part in parts for s in part.skipped])

    @property
    def fingerprints(self) -> Array:
        return np.frombuffer(b"".join(row.digest[:8] for row in self.rows), "<u8")

    def take(self, chosen: Array) -> Self:
        """By a mask or by indices."""
        rows = [self.rows[i] for i in np.arange(len(self.rows))[chosen]]
        return replace(self, rows=rows, activations=self.activations.take(chosen))


def extract(
    dataset: Dataset,
    network: Network,
    detectors: Collection[Detector],
    limits: Limits,
    max_unreadable: float,
    track: Track,
    title: str,
) -> Extraction:
    rows: list[Row] = []
    parts: list[Activations] = []
    skipped: list[Skipped] = []
    allowed = min(math.ceil(max_unreadable * len(dataset)), len(dataset) - 1)

    def skip(sample: Sample, refusal: RefusalError) -> None:
        skipped.append(Skipped(sample, refusal.message))
        if len(skipped) > allowed:
            listing = "".join(f"\n  {entry}" for entry in skipped[:10])
            raise DataError(
                f"too many unreadable files in {dataset.path}: more than {allowed} of "
                f"{len(dataset)} (--max-unreadable sets the share). Among them:{listing}"
            )

    def prepared() -> Iterator[tuple[Row, Array]]:
        for sample in track(dataset.samples, title):
            try:
                image = decode(sample.read(limits), limits)
                tensor = network.preprocessing(image)
            except RefusalError as refusal:
                skip(sample, refusal)
            else:
                yield _row(sample, image, tensor), tensor

    for batch in batches(prepared()):
        activations = network(np.stack([tensor for _, tensor in batch]), detectors)
        finite = activations.finite
        parts.append(activations.take(finite))
        for (row, _), usable in zip(batch, finite, strict=True):
            if usable:
                rows.append(row)
            else:
                skip(row.sample, non_finite())
    order = sorted(range(len(rows)), key=lambda i: rows[i].digest)
    return Extraction(title, rows, Activations.join(parts), skipped).take(np.array(order))


def _row(sample: Sample, image: Image, tensor: Array) -> Row:
    display = image.display
    return Row(
        sample,
        hashlib.sha256(tensor.data).digest(),
        image.origin.patient,
        extent=(float(image.values.min()), float(image.values.max())),
        displayed=display and (float(display.values[0]), float(display.values[-1])),
    )
