"""Reading a data set as a stream of tensors, and keeping track of the files that are skipped."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from calibration.options import Options
from detectors import Array
from oodgate.data import Dataset, Sample, check_few_skipped
from oodgate.errors import RefusalError
from oodgate.imaging import AnyPreprocessing, Image, Limits, decode
from oodgate.imaging.image import PresentationIntent
from oodgate.prefetch import images_per_batch, map_ahead


@dataclass(frozen=True, slots=True)
class ImageRow:
    """The facts about one image that are kept after its pixels have been discarded."""

    sample: Sample
    digest: bytes
    """The SHA-256 of the tensor, so that a copy in another file format is still a copy."""
    header_patient: str | None
    """The PatientID in the DICOM header, if there is one."""
    lowest: float
    """The lowest decoded value, before preprocessing."""
    highest: float
    """The highest decoded value, before preprocessing."""
    display_range: tuple[float, float] | None
    """The values that the file shows as black and as white, if it says."""
    presentation_intent: PresentationIntent | None = None


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that could not be used, and the reason."""

    sample: Sample
    reason: str

    def __str__(self) -> str:
        return f"{str(self.sample.path)!r}: {self.reason}"


class TensorReader:
    """Decodes and preprocesses a data set's files, and lists in `skipped` those that it cannot."""

    def __init__(self, dataset: Dataset, preprocessing: AnyPreprocessing, options: Options) -> None:
        self.skipped: list[Skipped] = []
        self._dataset = dataset
        self._preprocessing = preprocessing
        self._limits = options.limits
        self._max_unreadable = options.max_unreadable

    def read(self, samples: Iterable[Sample]) -> Iterator[tuple[ImageRow, Array]]:
        """Yield each usable sample's row and tensor, in order, while threads decode ahead."""
        ahead = 2 * images_per_batch(self._preprocessing)
        for outcome in map_ahead(self._read_or_skip, samples, ahead=ahead):
            if isinstance(outcome, Skipped):
                self.skip(outcome)
            else:
                yield outcome

    def draw(self, count: int) -> list[Sample]:
        """Return up to `count` usable samples, chosen at random by a hash of their content.

        So the choice is the same however the files are named or listed.
        """
        samples = sorted(self._dataset.samples, key=self._file_digest)
        rows = [row for row, _ in islice(self.read(samples), count)]
        return [row.sample for row in sorted(rows, key=lambda row: row.digest)]

    def skip(self, skipped: Skipped) -> None:
        """Record an unusable file, and raise a `DataError` once there are too many."""
        self.skipped.append(skipped)
        check_few_skipped(self.skipped, self._dataset, self._max_unreadable)

    def _read_or_skip(self, sample: Sample) -> tuple[ImageRow, Array] | Skipped:
        try:
            image, tensor = _decode_and_preprocess(sample, self._preprocessing, self._limits)
        except RefusalError as refusal:
            return Skipped(sample, refusal.message)
        if image.has_missing_voxels:  # serving always flags it, so its score must not count
            reason = "some voxels are NaN, and the guard always flags such a scan: fill them in"
            return Skipped(sample, reason)
        display = image.display
        row = ImageRow(
            sample,
            digest=hashlib.sha256(np.ascontiguousarray(tensor).data).digest(),
            header_patient=image.origin.patient,
            lowest=float(image.values.min()),
            highest=float(image.values.max()),
            display_range=display and (float(display.values[0]), float(display.values[-1])),
            presentation_intent=image.presentation_intent,
        )
        return row, tensor

    def _file_digest(self, sample: Sample) -> bytes:
        try:
            return hashlib.sha256(sample.read(self._limits)).digest()
        except RefusalError:
            return b""


def read_tensor(row: ImageRow, preprocessing: AnyPreprocessing, limits: Limits) -> Array:
    """Read an image's file again, and return its preprocessed tensor."""
    _, tensor = _decode_and_preprocess(row.sample, preprocessing, limits)
    return tensor


def random_slice(preprocessing: AnyPreprocessing, tensor: Array, rng: np.random.Generator) -> Array:
    """Return a random slice of a study's tensor. A picture's or a volume's is returned whole."""
    is_study = preprocessing.kind == "picture" and preprocessing.slices
    return np.asarray(tensor[rng.integers(len(tensor))]) if is_study else tensor


def _decode_and_preprocess(
    sample: Sample, preprocessing: AnyPreprocessing, limits: Limits
) -> tuple[Image, Array]:
    """Return the image and its tensor: (channels, *spatial), or a stack of those for a study."""
    image = decode(sample.read(limits), limits, stacks=preprocessing.takes_stacks)
    if preprocessing.takes_stacks:
        return image, preprocessing.to_tensor(preprocessing.prepare(image))
    return image, preprocessing(image)  # which is exact to the last bit, as a fingerprint must be
