"""The files that the stored bundles were calibrated on and judge. They must never change.

Their noise comes from a hash and their arithmetic is in integers, so no library's version or CPU
can move a pixel.
"""

import hashlib
from io import BytesIO
from math import prod

import nibabel
import numpy as np
from PIL import Image

CLASSES = ("red", "green", "blue")


def picture(number, strange=False):
    """A PNG of the mottled colour `CLASSES[number % 3]`, with stripes if it is strange."""
    colour = 80 + _noise(f"colour {number}", 16, 3) + 60 * (np.arange(3) == number % 3)
    pixels = colour + _noise(f"picture {number}", 40, 20, 28, 3)
    if strange:
        pixels[:, ::4], pixels[:, 1::4] = 255, 0
    Image.fromarray(pixels.astype(np.uint8)).save(file := BytesIO(), "PNG")
    return file.getvalue()


def volume(number, strange=False):
    """A NIfTI file of a bright ball, with a brighter block beside it if it is strange."""
    shape = 20, 22, 18
    *centre, size = _noise(f"ball {number}", 4, 4)
    offsets = np.moveaxis(np.indices(shape), 0, -1) - centre - 7
    ball = (offsets**2).sum(axis=-1) <= 16 + 3 * size
    voxels = 200 + 500 * ball + _noise(f"volume {number}", 100, *shape)
    if strange:
        voxels[13:19, 14:21, 1:7] = 990
    return nibabel.Nifti1Image(voxels.astype(np.int16), np.diag([-1, 1, 1, 1])).to_bytes()


def _noise(name, bound, *shape):
    data = hashlib.shake_128(name.encode()).digest(prod(shape))
    return np.frombuffer(data, np.uint8).reshape(shape).astype(int) * bound // 256
