"""From stored numbers to physical values, in no more bytes than they need."""

import numpy as np

from detectors import Array


def rescaled(stored: Array, slope: float = 1, intercept: float = 0) -> Array:
    """`stored * slope + intercept` as integers of up to 16 bits if they hold it, else float32."""
    whole = stored.dtype.kind in "iu"
    if (slope, intercept) == (1, 0):
        if whole and stored.itemsize <= 2:
            return stored.astype(stored.dtype.newbyteorder("="), copy=False)
        if stored.dtype == np.float32:
            return stored
    if whole and abs(slope) == 1 and float(intercept).is_integer():
        ends = [int(slope) * int(end) + int(intercept) for end in (stored.min(), stored.max())]
        for dtype in (np.uint8, np.int16, np.uint16)[stored.dtype != np.uint8 :]:
            if np.iinfo(dtype).min <= min(ends) and max(ends) <= np.iinfo(dtype).max:
                return _wrapping(stored.astype(dtype), slope, intercept)
    values = np.empty(stored.shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows is refused as infinite
        for source, target in zip(*map(_planes, (stored, values)), strict=True):
            target[...] = source.astype(np.float64) * slope + intercept
    return values


def _wrapping(values: Array, slope: float, intercept: float) -> Array:
    """The result is known to fit, so whatever wraps around on the way comes back."""
    if slope < 0:
        np.negative(values, out=values)
    values += np.array(int(intercept) % 2**16).astype(values.dtype)
    return values


def _planes(array: Array) -> Array:
    """Double precision is needed on the way, and a whole volume of it is too large."""
    return array if array.ndim > 3 else array[None]
