"""A decoded image, whatever file it came from, and the limits on its size."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from detectors import Array
from oodgate.errors import Cause, RefusalError
from oodgate.record import Record


class Curve(NamedTuple):
    """A piecewise-linear map from values to brightness in 0-1, flat beyond its ends."""

    values: Array
    brightness: Array

    @classmethod
    def ramp(cls, black: float, white: float) -> Self:
        return cls(np.array([black, white], dtype=np.float64), np.array([0.0, 1.0]))

    def __call__(self, values: Array) -> Array:
        return np.interp(values, self.values, self.brightness).astype(np.float32)


class Origin(NamedTuple):
    """What a DICOM header says of where an image comes from. It is never stored as it is."""

    patient: str | None = None
    study: str | None = None
    scanner: str | None = None  # manufacturer, model and station


@dataclass(frozen=True)
class Image:
    """In the file's physical units (Hounsfield for CT), and higher is brighter.

    A picture is (rows, columns, channels), upright. A stack is (slices, rows, columns, channels),
    in the order that its file stores them: a NIfTI file's k, j and i.
    """

    values: Array  # grey or RGB, unless `several_volumes`
    display: Curve | None = None  # how the file says that it should be shown, if it does
    origin: Origin = field(default_factory=Origin)
    affine: Array | None = None  # from a stack's (slice, row, column, 1) to RAS millimetres
    offsets: Array | None = None  # each slice's place on the affine's first axis, if not 0, 1, 2…
    cine: bool = False  # the slices follow each other in time
    several_volumes: bool = False  # the channels are a fourth axis: times, echoes or sequences
    has_gaps: bool = False  # some voxels were NaN, and now have the least value

    @property
    def is_stack(self) -> bool:
        return self.values.ndim == 4


class Limits(Record):
    """Set above a 50-megapixel photograph and an uncompressed mammogram."""

    max_bytes: PositiveInt = 128 * 2**20
    max_pixels: PositiveInt = 64_000_000

    def check_bytes(self, count: int, what: str = "the file") -> None:
        if count > self.max_bytes:
            message = f"{what} is larger than the limit of {self.max_bytes:,} bytes"
            raise RefusalError(Cause.TOO_MANY_BYTES, message)

    def check_pixels(self, height: int, width: int) -> None:
        if height * width > self.max_pixels:
            raise RefusalError(
                Cause.TOO_MANY_PIXELS,
                f"the image is {width:,} wide and {height:,} high, "
                f"above the limit of {self.max_pixels:,} pixels",
            )


def check_single_frame(frames: int) -> None:
    if frames > 1:
        message = "the file holds several frames or pages; send each as an image of its own"
        raise RefusalError(Cause.MULTI_FRAME, message)
