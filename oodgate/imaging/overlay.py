"""A heat map over its picture."""

from io import BytesIO

import numpy as np
import PIL.Image

from detectors import Array

# From none to full heat. Nothing in a scan or a stain looks like these.
_COLOURS = np.array([[255, 230, 0], [255, 110, 0], [255, 0, 40]]) / 255
_CLEAR, _OPACITY = 0.1, 0.8  # up to that heat, and at full heat


def overlay_png(brightness: Array, heat: Array) -> bytes:
    """Both are in 0-1: (rows, columns, 1 or 3), and (rows, columns)."""
    levels = np.linspace(0, 1, 256)
    ramps = [np.interp(levels, np.linspace(0, 1, len(_COLOURS)), c) for c in _COLOURS.T]
    palette = np.column_stack([*ramps, np.interp(levels, (_CLEAR, 1), (0, _OPACITY))])
    layer = PIL.Image.fromarray(_bytes(palette)[_bytes(heat)])
    below = PIL.Image.fromarray(
        _bytes(brightness if brightness.shape[2] == 3 else brightness[..., 0])
    )
    picture = PIL.Image.alpha_composite(below.convert("RGBA"), layer).convert("RGB")
    picture.save(file := BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _bytes(values: Array) -> Array:
    if values.dtype == np.uint8:
        return values
    levels: Array = 255 * values
    return levels.round(out=levels).astype(np.uint8)
