"""The stored recipe that turns any image into the model's input."""

from enum import StrEnum
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from detectors import Array
from oodgate.errors import Cause, RefusalError
from oodgate.imaging.geometry import Interpolation, Resize, padded, resized
from oodgate.imaging.image import Image
from oodgate.imaging.intensity import Intensity
from oodgate.record import Record

Side = Annotated[int, Field(ge=1, le=8192)]
Fraction = Annotated[float, Field(ge=0.1, le=1)]

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_IMAGENET: dict[int, dict[str, object]] = {
    3: {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    1: {"mean": (0.449,), "std": (0.226,)},
}


class ChannelOrder(StrEnum):
    RGB = "rgb"
    BGR = "bgr"


class Preprocessing(Record):
    size: tuple[Side, Side]
    """Height and width."""
    channels: Literal[1, 3]
    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]
    channel_order: ChannelOrder = ChannelOrder.RGB
    """Of the tensor. `mean` and `std` are in RGB order either way."""
    intensity: Intensity = Intensity()
    resize: Resize = Resize.STRETCH
    crop_fraction: Fraction = 1.0
    """The share of the short side that `crop` keeps."""
    interpolation: Interpolation = Interpolation.BILINEAR

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, self.channels):
                raise ValueError(
                    f"{name} needs one value, or one for each of the model's "
                    f"{self.channels} channels, got {len(values)}"
                )
        return self

    def __str__(self) -> str:
        colours = self.channel_order.name if self.channels == 3 else "grey"
        kept = f" {self.crop_fraction:g}" if self.resize is Resize.CROP else ""
        mean, std = (",".join(f"{v:g}" for v in values) for values in (self.mean, self.std))
        return (
            f"{colours} {self.size[0]}x{self.size[1]}, "
            f"{self.resize}{kept}, {self.interpolation}, intensity {self.intensity}, "
            f"mean {mean}, std {std}"
        )

    def __call__(self, image: Image) -> Array:
        """The tensor: (channels, height, width) in float32."""
        return self.normalised(self.compact(image))

    def compact(self, image: Image) -> Array:
        """(height, width, channels) in uint8 where that loses nothing, or else the tensor.

        Refuses an image that shows the model nothing.
        """
        pixels = resized(
            self.intensity(image), self.size, self.resize, self.interpolation, self.crop_fraction
        )
        if pixels.dtype != np.uint8 and self.intensity.rule != "zscore":
            pixels = pixels.clip(0, 1)  # a bicubic filter overshoots
        if pixels.shape[2] > self.channels:
            pixels = _in_unit_range(pixels) @ _LUMA[:, None]
        # A few pixels settle it for nearly each image.
        if all(np.ptp(part, axis=(0, 1)).max() < 1e-6 for part in (pixels[::16, ::16], pixels)):
            raise RefusalError(
                Cause.BLANK_IMAGE, f"the image is one flat colour under intensity {self.intensity}"
            )
        if self.resize is Resize.PAD:
            pixels = padded(pixels, self.size)
        if pixels.shape[2] < self.channels:
            pixels = np.dstack([pixels] * self.channels)
        return pixels if pixels.dtype == np.uint8 else self._tensor(pixels)

    def normalised(self, compact: Array) -> Array:
        """The tensor of what `compact` gave, or of a stack of those."""
        return self._tensor(compact) if compact.dtype == np.uint8 else compact

    def _tensor(self, pixels: Array) -> Array:
        planes = _in_unit_range(np.ascontiguousarray(np.moveaxis(pixels, -1, -3)))
        mean, std = (np.array(v, dtype=np.float32)[:, None, None] for v in (self.mean, self.std))
        step = -1 if self.channel_order is ChannelOrder.BGR else 1
        tensor: Array = np.ascontiguousarray(((planes - mean) / std)[..., ::step, :, :])
        return tensor

    def unit_range(self, tensors: Array) -> tuple[Array, Array]:
        """The tensors' value for black, and from there to white. Z-scores span their own range."""
        if self.intensity.rule == "zscore":
            axes = tuple(range(1, tensors.ndim))
            return tensors.min(axes, keepdims=True), np.ptp(tensors, axes, keepdims=True)
        step = -1 if self.channel_order is ChannelOrder.BGR else 1
        mean, std = (np.array(v[::step], np.float32)[:, None, None] for v in (self.mean, self.std))
        return -mean / std, 1 / std


class PreprocessingOptions(Record):
    """The parts of the recipe that the user chose."""

    size: tuple[Side, Side] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[PositiveFloat, ...] | None = None
    channel_order: ChannelOrder | None = None
    intensity: Intensity | None = None
    resize: Resize | None = None
    crop_fraction: Fraction | None = None
    interpolation: Interpolation | None = None

    def over(self, defaults: dict[str, object]) -> Preprocessing:
        """These choices, else the defaults, else ImageNet's normalisation."""
        chosen = {name: value for name, value in self if value is not None}
        if self.crop_fraction is not None:
            chosen.setdefault("resize", Resize.CROP)
        if self.intensity is not None and self.intensity.rule == "zscore":  # normalised already
            chosen = {"mean": (0,), "std": (1,)} | chosen
        imagenet = _IMAGENET[1 if defaults["channels"] == 1 else 3]
        return Preprocessing.model_validate(imagenet | defaults | chosen)


def _in_unit_range(pixels: Array) -> Array:
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels
