"""The decoded image that every reader returns, whatever the file's format."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from detectors import Array
from oodgate.imaging.limits import Limits
from oodgate.imaging.placement import Placement
from oodgate.imaging.rescale import apply_in_float64

_MIN_FLOAT32_WIDTH = 1e-12  # a window narrower than this, or wider than its inverse, needs float64


class Curve(NamedTuple):
    """A piecewise-linear function from pixel values to a brightness between 0 and 1.

    It passes through the points (`values[i]`, `brightness[i]`), and is flat beyond both ends.
    """

    values: Array
    brightness: Array

    @classmethod
    def ramp(cls, black: float, white: float) -> Self:
        """Return the straight line that maps the value `black` to 0 and the value `white` to 1."""
        return cls(np.array([black, white], dtype=np.float64), np.array([0.0, 1.0]))

    def __call__(self, values: Array) -> Array:
        """Return the brightness of each pixel value, in float32."""
        return apply_in_float64(lambda part: np.interp(part, self.values, self.brightness), values)

    @property
    def is_ramp(self) -> bool:
        """Whether the curve is a straight line from 0 to 1, on a scale that float32 can hold."""
        is_straight = np.array_equal(self.brightness, (0, 1))
        return is_straight and _MIN_FLOAT32_WIDTH < np.ptp(self.values) < 1 / _MIN_FLOAT32_WIDTH

    def in_float32(self, values: Array) -> Array:
        """Return each value's brightness, computed in float32 for speed. `is_ramp` must hold."""
        brightness = values.astype(np.float32)
        brightness -= np.float32(self.values[0])
        brightness *= np.float32(1 / np.ptp(self.values))
        return brightness.clip(0, 1, out=brightness)


class Origin(NamedTuple):
    """What a DICOM header says of the patient, the study and the scanner.

    `patient` and `study` can identify a patient, so they are never stored as they are.
    """

    patient: str | None = None
    study: str | None = None
    scanner: str | None = None  # manufacturer, model and station
    software: str | None = None  # the scanner's software versions
    protocol: str | None = None
    sex: str | None = None  # F, M or O
    age_band: str | None = None  # a decade such as 60-69, or 90+


class PresentationIntent(StrEnum):
    """Whether a radiograph or mammogram holds the detector's raw values, or is ready to view."""

    FOR_PROCESSING = "FOR PROCESSING"
    FOR_PRESENTATION = "FOR PRESENTATION"


@dataclass(frozen=True)
class Image:
    """A decoded picture or stack: its pixel values, and what its file says about them."""

    values: Array
    """The pixels in the file's physical units, such as Hounsfield units. Higher is brighter.

    A picture is (rows, columns, channels), and upright. A stack is (slices, rows, columns,
    channels), in the order that its file stores them: for NIfTI, that is k, j and i. The channels
    are one grey or three RGB values, unless `several_volumes` is true.
    """
    display: Curve | None = None
    """How the file says that its values should be shown, such as a DICOM window."""
    origin: Origin = field(default_factory=Origin)
    affine: Array | None = None
    """The 4x4 matrix from a stack's (slice, row, column, 1) to the patient's RAS millimetres."""
    offsets: Array | None = None
    """For unevenly spaced slices, the slice coordinate of each, which replaces 0, 1, 2, …"""
    several_volumes: bool = False
    """Whether the channels are a scan's fourth axis: times, echoes or sequences."""
    has_missing_voxels: bool = False
    """Whether some voxels were NaN in the file. They hold the image's lowest value instead."""
    reorientation: Placement | None = None
    """For a picture from a one-slice stack, how it was turned upright. `affine` is the stack's."""
    limits: Limits = field(default_factory=Limits)
    """The limits under which it was decoded. They also bound its size after resampling."""
    pixel_aspect: float = 1.0
    """A pixel's height divided by its width. For a stack that has an `affine`, that decides."""
    presentation_intent: PresentationIntent | None = None
    """What a DICOM header says that the image is for, if it says."""

    @property
    def is_stack(self) -> bool:
        return self.values.ndim == 4

    @property
    def volume_count(self) -> int:
        """The length of a 4D scan's fourth axis, and 1 for any other image."""
        return int(self.values.shape[-1]) if self.several_volumes else 1

    def digest(self) -> bytes:
        """Return a hash of the values that does not depend on the type in which they are held."""
        return hashlib.sha256(np.ascontiguousarray(self.values, np.float32).data).digest()
