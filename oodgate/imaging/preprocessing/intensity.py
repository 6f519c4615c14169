"""The intensity rule, which maps an image's values to the range that the model was trained on."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from detectors import Array
from oodgate.imaging.image import Curve, Image
from oodgate.record import Record

_FORMS = "auto, minmax, zscore, window:LOW,HIGH or percentile:LOW,HIGH"
_MAX_PERCENTILE_VOXELS = 2**21  # a larger volume's percentiles come from an even sample of it


class Intensity(Record):
    """A rule that maps an image's values to a brightness from 0 to 1, or to z-scores.

    As text it is `auto`, `minmax`, `zscore`, `window:LOW,HIGH` or `percentile:LOW,HIGH`. `auto`
    shows the image as its file says, and acts like `minmax` if the file does not say.
    """

    rule: Literal["auto", "minmax", "zscore", "window", "percentile"] = "auto"
    bounds: tuple[float, float] | None = None
    """The values, or the percentiles, that become 0 and 1 under `window` or `percentile`."""

    @model_validator(mode="before")
    @classmethod
    def _parse_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        rule, _, bounds = value.lower().partition(":")
        return {"rule": rule.strip(), "bounds": bounds.split(",") if bounds else None}

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if (self.bounds is not None) != (self.rule in ("window", "percentile")):
            raise ValueError(f"must be {_FORMS}")
        low, high = self.bounds or (0, 1)
        if low >= high:
            raise ValueError("LOW must be below HIGH")
        if self.rule == "percentile" and (low < 0 or high > 100):
            raise ValueError("percentiles must lie between 0 and 100")
        return self

    def __str__(self) -> str:
        return "{}:{:g},{:g}".format(self.rule, *self.bounds) if self.bounds else self.rule

    def __call__(self, image: Image) -> Array:
        """Apply the rule to a picture, and return the result in float32.

        Where the rule would only divide uint8 pixels by 255, they are returned as they are.
        """
        if curve := self.curve_to_apply(image):
            return curve(image.values)
        return _z_scores(image.values) if self.rule == "zscore" else image.values

    def curve_to_apply(self, image: Image) -> Curve | None:
        """Return the rule as a curve for this picture, or None for z-scores and for plain uint8."""
        if self.rule == "zscore":
            return None
        curve = self._curve_for(image)
        is_plain = all(map(np.array_equal, curve, Curve.ramp(0, 255)))
        return None if is_plain and image.values.dtype == np.uint8 else curve

    def apply_to_volume(self, image: Image) -> Array:
        """Apply the rule to a stack, and return the result in float32.

        To save memory, this makes one float32 copy of the voxels and works on that in place.
        """
        values = image.values
        if self.rule == "zscore":
            return _z_scores(values)
        if self.rule == "percentile":
            step = int(np.ceil(np.cbrt(values.size / _MAX_PERCENTILE_VOXELS)))
            image = replace(image, values=values[::step, ::step, ::step])
        curve = self._curve_for(image)
        if not np.ptp(curve.values):  # in a nearly flat volume, both percentiles are equal
            curve = Curve.ramp(values.min(), values.max())
        if not np.ptp(curve.values):
            return np.zeros(values.shape, np.float32)
        return curve.in_float32(values) if curve.is_ramp else curve(values)

    def _curve_for(self, image: Image) -> Curve:
        """Return the curve from this image's values to brightness, under any rule but `zscore`."""
        if self.bounds is not None and self.rule == "window":
            return Curve.ramp(*self.bounds)
        if self.bounds is not None:
            return Curve.ramp(*np.percentile(image.values, self.bounds))
        if self.rule == "auto" and image.display is not None:
            return image.display
        return Curve.ramp(image.values.min(), image.values.max())


def _z_scores(values: Array) -> Array:
    """Return the values in float32, shifted and scaled to a mean of 0 and a deviation of 1."""
    scores = values.astype(np.float32)
    scores -= scores.mean(dtype=np.float64)
    flat = scores.ravel("K")
    scores /= np.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64) / flat.size) or 1
    return scores
