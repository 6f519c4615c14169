"""What a U-Net is trained on: the scans, their classes, and a window that suits them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from classifiers.segmentation.scans import read_image, read_scan
from classifiers.segmentation.unet import STRIDE
from classifiers.segmentation.windows import Scan, Size
from oodgate.data import Dataset
from oodgate.data.rules import class_indices
from oodgate.errors import DataError, OptionError
from oodgate.imaging import PreprocessingOptions, Resize, VolumePreprocessing
from oodgate.progress import Track

LARGEST_SIDE = 64  # of a window that the user did not choose


@dataclass(frozen=True)
class TrainingData:
    scans: list[Scan]
    preprocessing: VolumePreprocessing
    classes: tuple[str, ...] | None  # None where there are no masks

    @classmethod
    def read(
        cls,
        dataset: Dataset,
        options: PreprocessingOptions,
        classes: Sequence[str] | None,
        track: Track,
    ) -> Self:
        if any(side % STRIDE for side in options.size or ()):
            raise OptionError(f"each side of --size must be a multiple of {STRIDE}")
        masked = has_masks(dataset)
        if classes is not None and not masked:
            raise OptionError(f"--classes names the labels of masks, and {dataset.path} has none")
        first = read_image(dataset.samples[0])
        channels = first.values.shape[-1]
        defaults: dict[str, object] = {"channels": channels, "resize": Resize.NONE}
        whole = options.over_volumes(defaults)
        scans = [read_scan(sample, whole) for sample in track(dataset.samples, "reading")]
        preprocessing = options.over_volumes(defaults | {"size": _usual_size(scans)})
        return cls(scans, preprocessing, _classes(scans, classes) if masked else None)

    @property
    def window(self) -> Size:
        assert self.preprocessing.size is not None
        return self.preprocessing.size


def has_masks(dataset: Dataset) -> bool:
    bare = [sample for sample in dataset.samples if sample.mask is None]
    if 0 < len(bare) < len(dataset):
        raise DataError(
            f"{len(bare)} of the {len(dataset)} scans of {dataset.path} have no mask, "
            f"such as {bare[0].path}; give each one, or leave those out"
        )
    return not bare


def _usual_size(scans: Sequence[Scan]) -> list[int]:
    """Small scans then mostly take one pass."""
    sides = np.median([scan.tensor.shape[1:] for scan in scans], axis=0)
    return [min(LARGEST_SIDE, STRIDE * int(np.ceil(side / STRIDE))) for side in sides]


def _classes(scans: Sequence[Scan], names: Sequence[str] | None) -> tuple[str, ...]:
    highest = max(int(scan.labels.max()) for scan in scans if scan.labels is not None)
    if not highest:
        raise DataError("every mask is empty, so there is nothing to learn")
    if names is not None and len(names) != highest + 1:
        raise OptionError(
            f"the masks have the labels 0 to {highest}, so --classes needs {highest + 1} names, "
            f"the background's first; got {len(names)}"
        )
    class_indices(names or ())  # refuses names that calibration could not tell apart
    return tuple(names or ("background", *map(str, range(1, highest + 1))))
