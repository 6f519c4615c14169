"""A Hugging Face image processor's settings, as the nearest recipe that serving can follow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
from torch import Tensor

from classifiers.architectures.built import central_crop, normalisation

_FILTERS = {PIL.Image.Resampling.BILINEAR: "bilinear", PIL.Image.Resampling.BICUBIC: "bicubic"}
_WARPED_FROM = 384  # ConvNeXT's processor, which ResNet shares, crops only below this side


def transform_of(processor: Any) -> Callable[[PIL.Image.Image], Tensor]:
    def transform(picture: PIL.Image.Image) -> Tensor:
        tensor: Tensor = processor(picture, return_tensors="pt")["pixel_values"][0]
        return tensor

    return transform


def defaults_of(processor: Any, channels: int) -> dict[str, object]:
    settings = processor.to_dict()
    defaults = _geometry(settings) | normalisation(*_moments(settings), channels)
    if "crop_fraction" in defaults:
        defaults["crop_rounds_down"] = True
    if settings.get("resample") in _FILTERS:
        defaults["interpolation"] = _FILTERS[settings["resample"]]
    if settings.get("do_flip_channel_order"):
        defaults["channel_order"] = "bgr"
    return defaults


def _geometry(settings: dict[str, Any]) -> dict[str, object]:
    resized, crop = settings.get("size") or {}, settings.get("crop_size") or {}
    short = resized.get("shortest_edge")
    if settings.get("do_center_crop") and crop:
        size = crop["height"], crop["width"]
        scaled = short or resized.get("height") or size[0]
        whole = not short and scaled == size[0]
        return {"size": size} | ({} if whole else central_crop(min(size), scaled))
    if not short:
        return {"size": (resized["height"], resized["width"])} if "height" in resized else {}
    if not (share := settings.get("crop_pct")):
        return {"size": (short, short)} | central_crop(short, short)
    cropped = central_crop(short, int(short / share)) if short < _WARPED_FROM else {}
    return {"size": (short, short)} | cropped


def _moments(settings: dict[str, Any]) -> tuple[list[float], list[float]]:
    """For pixels in 0-1, whatever range the processor scales them to."""
    white = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale") else 1)
    mean, std = (0, 1)
    if settings.get("do_normalize"):
        mean, std = settings["image_mean"], settings["image_std"]
    moments = (np.atleast_1d(values) / white for values in (mean, std))
    means, deviations = (each.round(9).tolist() for each in moments)
    return means, deviations
