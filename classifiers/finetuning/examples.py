"""Images as the service will see them: through the same decoding and the same preprocessing."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from classifiers.finetuning.labels import Labels
from detectors import Array
from oodgate.data import Dataset, Sample
from oodgate.data.rules import check_few_skipped
from oodgate.errors import DataError, RefusalError
from oodgate.imaging import Limits, Preprocessing, decode
from oodgate.prefetch import prefetched
from oodgate.progress import Track

KEPT_BYTES = 2 * 2**30  # of resized images. Any further ones are decoded at each use.
_UNLISTABLE = re.compile(r"[\n\r\\\ud800-\udfff]|\s$")


@dataclass(frozen=True, order=True, slots=True)
class Example:
    """Ordered by content, so that no result depends on how the files were named or listed."""

    digest: bytes  # of the resized image, so that a copy in another format is still a copy
    classes: tuple[int, ...]
    sample: Sample = field(compare=False)
    header_patient: str | None = field(compare=False)
    compact: Array | None = field(compare=False)


class Reader:
    def __init__(self, preprocessing: Preprocessing, labels: Labels, max_unreadable: float) -> None:
        self.preprocessing = preprocessing
        self.skipped: list[str] = []
        self._labels = labels
        self._max_unreadable = max_unreadable
        self._room = KEPT_BYTES

    def read(self, dataset: Dataset, track: Track) -> list[Example]:
        examples, skipped = [], []
        for found in prefetched(self._read, track(dataset.samples, dataset.name), ahead=32):
            if isinstance(found, Example):
                examples.append(self._kept_if_room(found))
                continue
            skipped.append(found)
            check_few_skipped(skipped, dataset, self._max_unreadable)
        self.skipped += skipped
        return sorted(examples)

    def tensors(self, batches: Iterable[Sequence[Example]]) -> Iterator[Array]:
        """(images, channels, height, width) for each batch."""
        return prefetched(lambda batch: np.stack(list(map(self._tensor, batch))), batches, ahead=8)

    def _read(self, sample: Sample) -> Example | str:
        """The example, or else the file's name and what is wrong with it."""
        name = repr(str(sample.path))
        if _UNLISTABLE.search(str(sample.path)):
            return f"{name}: a list cannot hold this name"
        try:
            image = decode(sample.read(Limits()), Limits())
            compact = np.ascontiguousarray(self.preprocessing.compact(image))
        except RefusalError as refusal:
            return f"{name}: {refusal.message}"
        digest = hashlib.sha256(self.preprocessing.normalised(compact).data).digest()
        return Example(digest, self._labels.of(sample), sample, image.origin.patient, compact)

    def _kept_if_room(self, example: Example) -> Example:
        assert example.compact is not None
        self._room -= example.compact.nbytes
        return example if self._room >= 0 else replace(example, compact=None)

    def _tensor(self, example: Example) -> Array:
        found = example if example.compact is not None else self._read(example.sample)
        if isinstance(found, str) or found != example:
            raise DataError(
                f"{str(example.sample.path)!r} changed or vanished during training: "
                "restore it, and go on with --resume"
            )
        assert found.compact is not None
        return self.preprocessing.normalised(found.compact)
