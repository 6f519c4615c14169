"""A split of a MedMNIST file: `{train,val,test}_{images,labels}` in one `.npz`."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from detectors import Array
from oodgate.data.sample import NO_FINDING, Sample
from oodgate.errors import DataError

SPLITS = ("train", "val", "test")
MAX_BYTES = 32 * 2**30  # unpacked; the largest split of MedMNIST+ has half of that
_SPLIT = re.compile(r"(.+\.npz):(\w+)", re.IGNORECASE)


def read_medmnist(path: Path, split: str | None) -> list[Sample]:
    if split not in SPLITS:
        raise DataError(f"name one of the splits {SPLITS}, as in {path}:test")
    try:
        with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
            if archive.getinfo(f"{split}_images.npy").file_size > MAX_BYTES:
                raise DataError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes")
            images, labels = arrays[f"{split}_images"], arrays[f"{split}_labels"]
    except (KeyError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is not a whole MedMNIST file: {error}") from error
    if (
        images.dtype != np.uint8
        or images.ndim not in (3, 4)
        or labels.shape[:1] != images.shape[:1]
    ):
        raise DataError(
            f"{path} must hold 2D or 3D images of uint8 and a label for each, but has "
            f"{images.dtype} {images.shape} and labels {labels.shape}"
        )
    return [
        Sample(Path(f"{path}:{split}", str(row)), _label(np.ravel(label)), pixels=pixels)
        for row, (pixels, label) in enumerate(zip(images, labels, strict=True))
    ]


def with_pixels(samples: Iterable[Sample]) -> Iterator[Sample]:
    """A list's rows. Those with a path such as `bloodmnist.npz:train/17` get their image."""
    read_once = cache(read_medmnist)
    for sample in samples:
        folder, row = sample.path.parent, sample.path.name
        if split := _SPLIT.fullmatch(folder.name):
            found = read_once(folder.with_name(split[1]), split[2])
            if not row.isdecimal() or int(row) >= len(found):
                raise DataError(f"{folder} has the images 0 to {len(found) - 1}, not {row!r}")
            yield replace(sample, pixels=found[int(row)].pixels)
        else:
            yield sample


def _label(columns: Array) -> str | None:
    """A class's index, or the indices of the findings."""
    indices = columns if len(columns) == 1 else np.flatnonzero(columns)
    return "|".join(map(str, indices)) or NO_FINDING
