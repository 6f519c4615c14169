"""DICOM's greyscale pipeline (PS3.3, C.11): rescale, window or VOI LUT, and polarity."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut, apply_voi

from detectors import Array
from oodgate.imaging.image import Curve


def grey_values(stored: Array, dataset: Dataset) -> tuple[Array, Curve | None]:
    """The values in physical units with higher as brighter, and the file's display curve."""
    rescale = _holder("PixelValueTransformationSequence", dataset)
    values = _rescaled(stored, rescale)
    display = _voi_curve(_holder("FrameVOILUTSequence", dataset))
    low, high = _possible_range(stored, dataset, rescale)
    if display is None and dataset.get("BitsStored", dataset.BitsAllocated) <= 8:
        display = Curve.ramp(low, high)
    inverse = dataset.get("PresentationLUTShape") == "INVERSE"
    if dataset.PhotometricInterpretation == "MONOCHROME1" or inverse:
        # Mirroring the values, not the result, lets every intensity rule treat both kinds alike.
        values = (low + high - values).astype(values.dtype)
        if display is not None:
            display = Curve(low + high - display.values[::-1], 1 - display.brightness[::-1])
    return values, display


def _holder(group: str, dataset: Dataset) -> Dataset:
    """Where a group's attributes are: an enhanced file keeps them in its functional groups."""
    for sequence in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if (groups := dataset.get(sequence)) and groups[0].get(group):
            item: Dataset = groups[0].get(group)[0]
            return item
    return dataset


def _rescaled(stored: Array, holder: Dataset) -> Array:
    if holder.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, holder)
    slope = float(holder.get("RescaleSlope") or 1)
    intercept = float(holder.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return stored
    return (stored * slope + intercept).astype(np.float32)


def _possible_range(stored: Array, dataset: Dataset, rescale: Dataset) -> tuple[float, float]:
    if lut := rescale.get("ModalityLUTSequence"):
        return 0, 2 ** lut[0].LUTDescriptor[2] - 1
    if stored.dtype.kind == "f":
        ends = np.array([stored.min(), stored.max()])
    else:
        levels = 2**dataset.BitsStored
        ends = np.array([0, levels - 1]) - (levels // 2 if stored.dtype.kind == "i" else 0)
    low, high = np.sort(_rescaled(ends, rescale))
    return float(low), float(high)


def _voi_curve(holder: Dataset) -> Curve | None:
    if lut := holder.get("VOILUTSequence"):
        entries, first, bits = lut[0].LUTDescriptor
        values = first + np.arange(entries or 2**16)
        return Curve(values, np.clip(apply_voi(values, holder) / (2**bits - 1), 0, 1))
    if holder.get("WindowCenter") is None or not holder.get("WindowWidth"):
        return None
    # Of several windows, the first is the one that a viewer opens with.
    centre, width = (float(np.ravel(holder.get(k))[0]) for k in ("WindowCenter", "WindowWidth"))
    function = holder.get("VOILUTFunction") or "LINEAR"
    if function == "LINEAR":
        centre, width = centre - 0.5, width - 1
    if not 0 < width < np.inf or not np.isfinite(centre):
        return None
    if function == "SIGMOID":
        offsets = np.linspace(-3, 3, 2001)
        return Curve(centre + width * offsets, 1 / (1 + np.exp(-4 * offsets)))
    return Curve.ramp(centre - width / 2, centre + width / 2)
