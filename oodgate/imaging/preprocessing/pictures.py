"""The preprocessing for a 2D model, which sees a picture or each slice of a study.

A preprocessed picture has two forms. Its *tensor* is (channels, height, width) in float32, and is
normalised. Its *compact* form is (height, width, channels) in uint8 and not yet normalised, which
takes a quarter of the memory. Where uint8 would lose precision, the compact form is the tensor.
"""

from enum import StrEnum
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from detectors import Array
from oodgate.errors import RefusalCode, RefusalError
from oodgate.imaging.image import Image
from oodgate.imaging.limits import check_slice_count
from oodgate.imaging.placement import Placement
from oodgate.imaging.preprocessing.normalisation import LUMA, Normalisation, SideLength
from oodgate.imaging.preprocessing.orientation import Orientation, reorientation, slice_pixel_aspect
from oodgate.imaging.preprocessing.resizing import (
    Interpolation,
    Resize,
    pad_picture,
    resize_picture,
    spans_after_resize,
)

CropFraction = Annotated[float, Field(ge=0.1, le=1)]

# A pixel's longer side over its shorter. Below the range a header has only rounded its numbers,
# and above it the header is damaged. Either way, the pixel is taken to be square.
_MIN_ELONGATION, _MAX_ELONGATION = 1.01, 100
# The range of brightness below which a resized picture is flat. The faster way rounds more.
_FLAT_IF_EXACT, _FLAT_IF_FAST = 1e-6, 1e-5
_MIN_VALUES_FOR_BANDS = 2**20  # a smaller picture has too few bands to be worth a look-up table


class ChannelOrder(StrEnum):
    """The order of the colour channels in a model's input tensor."""

    RGB = "rgb"
    BGR = "bgr"


class Preprocessing(Normalisation):
    """The steps that turn a picture into a 2D model's input tensor.

    They apply the intensity rule, resize, convert between grey and colour, and normalise.
    """

    kind: Literal["picture"] = "picture"
    size: tuple[SideLength, SideLength]
    """The height and width of the model's input."""
    channels: Literal[1, 3]
    channel_order: ChannelOrder = ChannelOrder.RGB
    """The order of the tensor's channels. `mean` and `std` are in RGB order either way."""
    resize: Resize = Resize.STRETCH
    crop_fraction: CropFraction = 1.0
    """The share of the picture's short side that is kept when `resize` is `crop`."""
    crop_rounds_down: bool = False
    """Whether a crop that would start between two pixels starts at the lower one.

    The transformers library does that. torchvision starts at the even one.
    """
    use_pixel_aspect: bool = False
    """Whether cropping and padding keep the true proportions of an image with non-square pixels.

    Otherwise they treat every pixel as square.
    """
    interpolation: Interpolation = Interpolation.BILINEAR
    slices: bool = False
    """Whether each verdict is for a study, whose slices or frames the model sees one by one."""
    orientation: Orientation | None = None
    """The sides of the patient that a study's slices, rows and columns run towards.

    If it is not set, the model sees the study's thick slices, or else axial ones, each upright.
    """

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.resize in (Resize.FOREGROUND, Resize.NONE):
            raise ValueError(f"resize {self.resize} is for volumes")
        return self

    def __str__(self) -> str:
        colours = self.channel_order.name if self.channels == 3 else "grey"
        fraction = f" {self.crop_fraction:g}" if self.resize is Resize.CROP else ""
        steps = (
            f"{colours} {self.size[0]}x{self.size[1]}, "
            f"{self.resize}{fraction}, {self.interpolation}, {super().__str__()}"
        )
        if not self.slices:
            return steps
        orientation = f" in {self.orientation}" if self.orientation else ""
        return f"each slice{orientation} of a study as {steps}"

    @property
    def takes_stacks(self) -> bool:
        return self.slices

    def __call__(self, image: Image) -> Array:
        """Preprocess a picture into its tensor: (channels, height, width) in float32."""
        return self.to_tensor(self.compact(image))

    def prepare(self, image: Image) -> Array:
        """Return what a runner takes: a picture's compact form, or those of a study's slices.

        A large picture's values may differ from those of `compact` in the seventh digit.
        """
        if self.slices:
            return np.stack(list(self.compact_slices(image).values()))
        return self.compact(image, exact=False)

    def compact(self, image: Image, *, exact: bool = True) -> Array:
        """Preprocess a picture into its compact form. A picture of one flat colour is refused.

        The result is (height, width, channels) in uint8 and not yet normalised. If uint8 would
        lose precision, it is the finished tensor instead. `to_tensor` takes either.
        """
        pixels = self._map_and_resize(image, exact=exact)
        if _is_flat(pixels, _FLAT_IF_EXACT if exact else _FLAT_IF_FAST):
            if exact:
                raise self._blank_image_refusal()
            return self.compact(image)  # the exact way can tell blank from faint
        return self._finish_compact(pixels)

    def compact_slices(self, image: Image) -> dict[int, Array]:
        """Preprocess each slice of a study separately, keyed by its index after reorientation.

        Blank slices at either end are dropped. A picture counts as a study of one slice.
        """
        if image.several_volumes:
            message = f"the file holds {image.volume_count} volumes, and this guard takes one"
            raise RefusalError(RefusalCode.DOES_NOT_FIT, message)
        stack, aspect = image.values[None], image.pixel_aspect
        if image.is_stack:
            reoriented = reorientation(image, self.orientation)
            stack, _ = reoriented.from_image(image.values)
            aspect = slice_pixel_aspect(image, reoriented)
        check_slice_count(len(stack))  # again, since reorienting may slice along another axis
        pictures = (
            Image(np.ascontiguousarray(values), image.display, pixel_aspect=aspect)
            for values in stack
        )
        resized = [self._map_and_resize(picture) for picture in pictures]
        non_blank = [index for index, pixels in enumerate(resized) if not _is_flat(pixels)]
        if not non_blank:
            raise self._blank_image_refusal()
        kept = range(non_blank[0], non_blank[-1] + 1)
        slices = {index: self._finish_compact(resized[index]) for index in kept}
        if len({compact.dtype for compact in slices.values()}) > 1:  # they could not be stacked
            return {index: self.to_tensor(compact) for index, compact in slices.items()}
        return slices

    def to_tensor(self, compact: Array) -> Array:
        """Convert a compact picture, or a batch of them, to the normalised float32 tensor."""
        return self._normalise(compact) if compact.dtype == np.uint8 else compact

    def placement(self, picture: Image) -> Placement:
        """Return where the tensor lies on the picture, given how it is resized and cropped."""
        height, width = picture.values.shape[:2]
        spans = spans_after_resize(
            (height, width),
            self.size,
            self.resize,
            self.crop_fraction,
            self.crop_rounds_down,
            self._pixel_aspect(picture),
        )
        return Placement((height, width), spans, (0, 1))

    def _pixel_aspect(self, picture: Image) -> float:
        """Return the ratio of a pixel's height to its width that cropping and padding go by."""
        elongation = max(picture.pixel_aspect, 1 / picture.pixel_aspect)
        is_used = self.use_pixel_aspect and _MIN_ELONGATION < elongation <= _MAX_ELONGATION
        return picture.pixel_aspect if is_used else 1

    def _map_and_resize(self, image: Image, *, exact: bool = True) -> Array:
        """Apply the intensity rule and resize. For a grey model, also convert colour to grey."""
        is_large = image.values.size >= _MIN_VALUES_FOR_BANDS
        curve = self.intensity.curve_to_apply(image) if is_large else None
        pixels = resize_picture(
            image.values if curve else self.intensity(image),
            self.size,
            self.resize,
            self.interpolation,
            self.crop_fraction,
            self.crop_rounds_down,
            self._pixel_aspect(image),
            curve,
            exact=exact,
        )
        if pixels.dtype != np.uint8 and self.intensity.rule != "zscore":
            pixels = pixels.clip(0, 1)  # a bicubic filter overshoots
        return _to_float(pixels) @ LUMA[:, None] if pixels.shape[2] > self.channels else pixels

    def _finish_compact(self, pixels: Array) -> Array:
        """Pad resized pixels, repeat grey for a colour model, and return the compact form."""
        if self.resize is Resize.PAD:
            pixels = pad_picture(pixels, self.size)
        if pixels.shape[2] < self.channels:
            pixels = np.dstack([pixels] * self.channels)
        return pixels if pixels.dtype == np.uint8 else self._normalise(pixels)

    def _normalise(self, pixels: Array) -> Array:
        """Move the channels before the rows, in the model's order, and apply `mean` and `std`."""
        planes = np.ascontiguousarray(np.moveaxis(pixels, -1, -3)[..., :: self._channel_step, :, :])
        mean, std = self._mean_and_std()
        tensor: Array = (_to_float(planes) - mean) / std
        return tensor

    def _mean_and_std(self) -> tuple[Array, Array]:
        mean, std = (np.array(v[:: self._channel_step], np.float32) for v in (self.mean, self.std))
        return mean[:, None, None], std[:, None, None]

    @property
    def _channel_step(self) -> int:
        """The step of the slice that puts RGB channels in the model's order."""
        return -1 if self.channel_order is ChannelOrder.BGR else 1


def _is_flat(pixels: Array, tolerance: float = _FLAT_IF_EXACT) -> bool:
    """Return whether all pixels have one colour. A quick sample rules out nearly every picture."""
    return all(np.ptp(part, axis=(0, 1)).max() < tolerance for part in (pixels[::16, ::16], pixels))


def _to_float(pixels: Array) -> Array:
    """Scale uint8 pixels to floats from 0 to 1, and leave floats as they are."""
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels
