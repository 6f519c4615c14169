"""Windowing a large picture and resizing it along one axis, a band of rows at a time.

A whole radiograph in floats is far larger than a processor's cache, and a band is not.

There are two ways. `window_and_resize_width` gives the values of Pillow to the last bit, which
calibration needs, because a bundle recognises its images by a hash of their tensors.
`window_and_shrink_height` is several times as fast, and rounds differently in the seventh digit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import PIL.Image

from detectors import Array
from oodgate.imaging.image import Curve

_PIXELS_PER_BAND = 2**18


def _triangle(distance: Array) -> Array:
    return np.asarray(np.maximum(1 - distance, 0))


def _cubic(distance: Array) -> Array:
    """Return Keys' cubic convolution kernel, with a = -1/2."""
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = -0.5 * (((distance - 5) * distance + 8) * distance - 4)
    return np.asarray(np.select([distance < 1, distance < 2], [near, far]))


# Each of Pillow's filters as a function of distance, and the distance beyond which it is 0.
_KERNELS = {
    PIL.Image.Resampling.BILINEAR: (_triangle, 1),
    PIL.Image.Resampling.BICUBIC: (_cubic, 2),
}


def window_and_resize_width(
    values: Array,
    curve: Curve,
    edges: tuple[float, float],
    width: int,
    resample: PIL.Image.Resampling,
) -> Array:
    """Put (rows, columns, channels) through `curve`, and resize each row to `width`, in float32.

    `edges` are the left and the right edge of the part that is kept, in pixels.
    """
    (rows, columns, channels), (left, right) = values.shape, edges
    brightness_of = _as_look_up(curve, values.dtype)
    result = np.empty((rows, width, channels), np.float32)
    step = max(1, _PIXELS_PER_BAND // columns)
    for top in range(0, rows, step):
        for channel in range(channels):
            band = PIL.Image.fromarray(brightness_of(values[top : top + step, :, channel]))
            resized = band.resize((width, band.height), resample, (left, 0, right, band.height))
            result[top : top + step, :, channel] = np.asarray(resized)
    return result


def window_and_shrink_height(
    values: Array,
    curve: Curve,
    edges: tuple[float, float],
    height: int,
    resample: PIL.Image.Resampling,
) -> Array:
    """Put (rows, columns, channels) through `curve`, and shrink each column to `height`.

    `edges` are the top and the bottom edge of the part that is kept, in pixels. Each row of the
    result is a weighted mean of the rows near its centre, so a band adds to it by a matrix product.
    """
    (rows, columns, channels), (kernel, reach) = values.shape, _KERNELS[resample]
    top, bottom = np.array(edges, np.float32)  # as Pillow rounds them
    scale = float(bottom - top) / height
    centres, stretch = top + (np.arange(height) + 0.5) * scale, max(scale, 1)
    # float32 cannot place a value precisely in a narrow window that lies far from zero.
    suits_float32 = curve.is_ramp and abs(curve.values[0]) <= 4 * np.ptp(curve.values)
    brightness_of = curve.in_float32 if suits_float32 else _as_look_up(curve, values.dtype)
    sums, total_weights = np.zeros((height, columns * channels), np.float32), np.zeros(height)
    step = max(1, _PIXELS_PER_BAND // columns)
    for first in range(0, rows, step):
        band = values[first : first + step]
        positions = first + 0.5 + np.arange(len(band))
        reached = positions[0] - reach * stretch, positions[-1] + reach * stretch
        near = slice(*np.searchsorted(centres, reached))
        weights = kernel(np.abs(centres[near, None] - positions) / stretch).astype(np.float32)
        sums[near] += weights @ brightness_of(band).reshape(len(band), -1)
        total_weights[near] += weights.sum(axis=1, dtype=np.float64)
    sums /= total_weights[:, None].astype(np.float32)
    return sums.reshape(height, columns, channels)


def _as_look_up(curve: Curve, dtype: np.dtype) -> Callable[[Array], Array]:
    """Return `curve` as a look-up table for integers of up to 16 bits, and otherwise as it is."""
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        return curve.__call__
    table = curve(np.arange(256**dtype.itemsize).astype(dtype))
    return partial(table.take, mode="wrap")  # negative values wrap, as they did in the cast
