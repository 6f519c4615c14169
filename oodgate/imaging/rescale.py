"""From stored numbers to physical values, in no more bytes than they need."""

from collections.abc import Callable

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
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows is refused as infinite
        return in_double(lambda part: part * slope + intercept, stored)


def in_double(function: Callable[[Array], Array], values: Array) -> Array:
    """In float32, worked out in float64 a part at a time: the whole would be too large."""
    result = np.empty(values.shape, np.float32)
    for source, target in np.nditer(
        (values, result),
        ("buffered", "external_loop"),
        [["readonly"], ["writeonly"]],
        (np.float64, np.float32),
        casting="unsafe",
        buffersize=2**16,
    ):
        target[...] = function(source)
    return result


def _wrapping(values: Array, slope: float, intercept: float) -> Array:
    """The result is known to fit, so whatever wraps around on the way comes back."""
    if slope < 0:
        np.negative(values, out=values)
    values += np.array(int(intercept) % 2**16).astype(values.dtype)
    return values
