"""open_clip's preprocessing as a recipe of our own, since serving has no PyTorch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import PIL.Image
from torch import Tensor

from oodgate.errors import ModelError
from oodgate.imaging import Image, Interpolation, Preprocessing, Resize
from oodgate.imaging.image import Curve

_RESIZES = {"shortest": Resize.CROP, "longest": Resize.PAD, "squash": Resize.STRETCH}
_TOLERANCE = 1  # grey level, on average


def preprocessing_of(
    config: Mapping[str, Any], transform: Callable[[PIL.Image.Image], Tensor]
) -> Preprocessing:
    """The recipe that `config` describes, if it gives a picture the tensor of `transform`."""
    bilinear = config["interpolation"] == "bilinear"  # "random" is bicubic outside training
    recipe = Preprocessing(
        size=np.broadcast_to(config["size"], 2).tolist(),
        channels=3,
        mean=np.ravel(config["mean"]).tolist(),
        std=np.ravel(config["std"]).tolist(),
        resize=_RESIZES[config["resize_mode"]],
        interpolation=Interpolation.BILINEAR if bilinear else Interpolation.BICUBIC,
    )
    y, x, colour = np.ogrid[:300, :400, :3]
    pixels = (128 + 120 * np.sin(x / 37 + colour) * np.cos(y / 29)).astype(np.uint8)
    ours = recipe(Image(pixels, Curve.ramp(0, 255)))
    theirs = transform(PIL.Image.fromarray(pixels)).numpy()
    difference = 255 * np.abs(recipe.pixels(ours[None]) - recipe.pixels(theirs[None])).mean()
    if not difference <= _TOLERANCE:
        raise ModelError(
            f"oodgate cannot reproduce this model's preprocessing, {dict(config)}: "
            f"the nearest, {recipe}, is {difference:.1f} grey levels from open_clip's"
        )
    return recipe
