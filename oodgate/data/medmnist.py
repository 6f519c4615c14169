"""A split of a MedMNIST file: `{train,val,test}_{images,labels}` in one `.npz`."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from detectors import Array
from oodgate.data.rules import plain_label
from oodgate.data.sample import NO_FINDING, Sample
from oodgate.errors import DataError

SPLITS = ("train", "val", "test")
MAX_BYTES = 32 * 2**30  # unpacked; the largest split of MedMNIST+ has half of that
_SPLIT = re.compile(r"(.+\.npz):(\w+)", re.IGNORECASE)


def read_medmnist(path: Path, split: str | None) -> list[Sample]:
    if split not in SPLITS:
        raise DataError(f"name one of the splits {SPLITS}, as in {path}:test")
    images, labels = (_array(path, f"{split}_{part}") for part in ("images", "labels"))
    are_images = images.dtype == np.uint8 and images.ndim in (3, 4) and 0 not in images.shape[1:]
    if not are_images or labels.shape[:1] != images.shape[:1] or labels.dtype.kind not in "biuf":
        raise DataError(
            f"{path} must hold 2D or 3D images of uint8 and a number as the label of each, but "
            f"has {images.dtype} {images.shape} and labels of {labels.dtype} {labels.shape}"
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
            if not row.isdecimal() or len(row) > 9 or int(row) >= len(found):
                raise DataError(f"{folder} has the images 0 to {len(found) - 1}, not {row!r:.40}")
            yield replace(sample, pixels=found[int(row)].pixels)
        else:
            yield sample


def _array(path: Path, name: str) -> Array:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive, archive.open(f"{name}.npy") as member:
                if archive.getinfo(member.name).file_size > MAX_BYTES:
                    raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
                return np.lib.format.read_array(member)
        except Exception as error:  # zipfile, its codecs and NumPy's parser share no base
            raise DataError(f"cannot read {path} as a MedMNIST file: {error}") from error


def _label(columns: Array) -> str:
    """A class's index, or the indices of the findings."""
    indices = columns if len(columns) == 1 else np.flatnonzero(columns)
    return plain_label("|".join(map(str, indices))) or NO_FINDING
