"""Resize a picture to the model's size. Pillow does the work, as in most training code."""

from enum import StrEnum

import numpy as np
import PIL.Image

from detectors import Array
from oodgate.imaging.image import Curve
from oodgate.imaging.placement import Span
from oodgate.imaging.preprocessing.bands import window_and_resize_width, window_and_shrink_height


class Resize(StrEnum):
    """How an image is brought to the size of the model's input.

    `stretch` scales each axis separately. `crop` and `pad` keep a picture's aspect ratio. For a
    volume they mean the same: it is cropped or padded about its middle. Only volumes can use
    `foreground`, which does that about the middle of the voxels above 0, or `none`.
    """

    STRETCH = "stretch"
    CROP = "crop"
    PAD = "pad"
    FOREGROUND = "foreground"
    NONE = "none"


class Interpolation(StrEnum):
    """The filter with which a picture is resized."""

    BILINEAR = "bilinear"
    BICUBIC = "bicubic"


def resize_picture(
    pixels: Array,
    size: tuple[int, int],
    mode: Resize,
    interpolation: Interpolation,
    crop_fraction: float,
    crop_rounds_down: bool = False,
    pixel_aspect: float = 1,
    curve: Curve | None = None,
    *,
    exact: bool = True,
) -> Array:
    """Resize (height, width, channels) to `size`, by stretching it or by cropping its middle.

    With `Resize.PAD`, the result only fits inside `size`, and `pad_picture` adds the margins.
    Cropping and padding make square pixels of ones that are `pixel_aspect` times as high as wide.
    With a `curve`, the result is as if the pixels had been put through that first. Unless it
    must be `exact`, it may then be rounded differently, as `bands.py` explains.
    """
    height, width = pixels.shape[:2]
    box: tuple[float, float, float, float] = 0, 0, width, height
    if mode is Resize.CROP:
        box = _centre_crop_box(height, width, size, crop_fraction, crop_rounds_down, pixel_aspect)
    elif mode is Resize.PAD:
        size = _size_to_fit(height * pixel_aspect, width, size)
    resample = PIL.Image.Resampling[interpolation.name]
    left, top, right, bottom = box
    if curve and not exact and height >= size[0] and width >= size[1]:
        pixels = window_and_shrink_height(pixels, curve, (top, bottom), size[0], resample)
        box = left, 0, right, size[0]
    elif curve and height - size[0] > max(0, 2 * (width - size[1])):
        pixels = curve(pixels)  # Pillow resizes the columns of so tall a picture before its rows
    elif curve:
        pixels = window_and_resize_width(pixels, curve, (left, right), size[1], resample)
        box = 0, top, size[1], bottom
    # Pillow's RGB mode holds 8 bits only, so other pictures are resized one channel at a time.
    is_rgb = pixels.dtype == np.uint8 and pixels.shape[2] == 3
    planes = [pixels] if is_rgb else list(np.moveaxis(pixels, 2, 0))
    images = [PIL.Image.fromarray(plane).resize(size[::-1], resample, box) for plane in planes]
    return np.asarray(images[0]) if is_rgb else np.dstack([np.asarray(image) for image in images])


def pad_picture(pixels: Array, size: tuple[int, int]) -> Array:
    """Centre (height, width, channels) on a black picture of `size`."""
    rows, columns = size[0] - pixels.shape[0], size[1] - pixels.shape[1]
    return np.pad(pixels, [(n // 2, n - n // 2) for n in (rows, columns, 0)])


def spans_after_resize(
    shape: tuple[int, int],
    size: tuple[int, int],
    mode: Resize,
    crop_fraction: float,
    crop_rounds_down: bool,
    pixel_aspect: float,
) -> tuple[Span, ...]:
    """Return where the rows and the columns of a resized picture lie on the original of `shape`."""
    if mode is Resize.CROP:
        left, top, right, bottom = _centre_crop_box(
            *shape, size, crop_fraction, crop_rounds_down, pixel_aspect
        )
        height, width = size
        return Span(top, (bottom - top) / height, height), Span(left, (right - left) / width, width)
    unpadded_size = (
        _size_to_fit(shape[0] * pixel_aspect, shape[1], size) if mode is Resize.PAD else size
    )
    spans = []
    for original, unpadded, padded in zip(shape, unpadded_size, size, strict=True):
        margin = (padded - unpadded) // 2
        spans.append(Span(-margin * original / unpadded, original / unpadded, padded))
    return tuple(spans)


def _size_to_fit(height: float, width: float, size: tuple[int, int]) -> tuple[int, int]:
    """Return the largest height and width within `size` that keep the ratio of these two."""
    scale = min(size[0] / height, size[1] / width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def _centre_crop_box(
    height: int,
    width: int,
    size: tuple[int, int],
    crop_fraction: float,
    rounds_down: bool,
    pixel_aspect: float,
) -> tuple[float, float, float, float]:
    """Return the (left, top, right, bottom) that torchvision's Resize and CenterCrop would keep.

    The box is in the original's pixels. Resizing only that box avoids a large image in between.
    """
    true_height = height * pixel_aspect
    scale = max(int(size[0] / crop_fraction) / true_height, int(size[1] / crop_fraction) / width)
    edges = []
    for length, true_length, wanted in ((width, width, size[1]), (height, true_height, size[0])):
        scaled = int(true_length * scale + 1e-6)
        start = (scaled - wanted) // 2 if rounds_down else round((scaled - wanted) / 2)
        edges.append((start * length / scaled, (start + wanted) * length / scaled))
    (left, right), (top, bottom) = edges
    return left, top, right, bottom
