"""A decoded image, whatever file it came from, and the limits on its size."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from detectors import Array
from oodgate.errors import RefusalCode, RefusalError
from oodgate.imaging.placement import Placement
from oodgate.imaging.rescale import in_double
from oodgate.record import Record

MAX_SLICES = 2048
MAX_SIDE = 65_535  # as in JPEG and DICOM; each row and column costs far more than a pixel
MAX_MEMBERS = 10_000  # of a zip or a folder
NEAREST, FARTHEST = 1e-9, 1e9  # millimetres; a length beyond them is a garbled one


class Limits(Record):
    """Set above a 50-megapixel photograph, and a CT series of a thousand slices."""

    max_bytes: PositiveInt = 512 * 2**20
    max_pixels: PositiveInt = 64_000_000  # of a picture, or of one slice
    max_voxels: PositiveInt = 300_000_000  # of a stack, with all its volumes
    max_unpacked_bytes: PositiveInt = 2 * 2**30

    def check_bytes(self, count: int, what: str = "the file") -> None:
        if count > self.max_bytes:
            message = f"{what} is larger than the limit of {self.max_bytes:,} bytes"
            raise RefusalError(RefusalCode.TOO_MANY_BYTES, message)

    def check_unpacked(self, count: int) -> None:
        if count > self.max_unpacked_bytes:
            message = (
                f"the file unpacks to more than the limit of {self.max_unpacked_bytes:,} bytes"
            )
            raise RefusalError(RefusalCode.TOO_MANY_BYTES, message)

    def check_pixels(self, height: int, width: int) -> None:
        if height * width > self.max_pixels or max(height, width) > MAX_SIDE:
            raise RefusalError(
                RefusalCode.TOO_MANY_PIXELS,
                f"the image is {width:,} wide and {height:,} high, "
                f"above the limit of {self.max_pixels:,} pixels, or of {MAX_SIDE:,} a side",
            )

    def check_stack(self, slices: int, height: int, width: int, volumes: int = 1) -> None:
        self.check_pixels(height, width)
        check_slices(slices)
        voxels = slices * height * width * volumes
        if slices * volumes > 1 and voxels > self.max_voxels:
            message = f"the scan has {voxels:,} voxels, above the limit of {self.max_voxels:,}"
            raise RefusalError(RefusalCode.TOO_MANY_PIXELS, message)


class Curve(NamedTuple):
    """A piecewise-linear map from values to brightness in 0-1, flat beyond its ends."""

    values: Array
    brightness: Array

    @classmethod
    def ramp(cls, black: float, white: float) -> Self:
        return cls(np.array([black, white], dtype=np.float64), np.array([0.0, 1.0]))

    def __call__(self, values: Array) -> Array:
        return in_double(lambda part: np.interp(part, self.values, self.brightness), values)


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
    several_volumes: bool = False  # the channels are a fourth axis: times, echoes or sequences
    has_gaps: bool = False  # some voxels were NaN, and now have the least value
    turn: Placement | None = None  # how a picture lies on the one-slice stack that has the affine
    limits: Limits = field(default_factory=Limits)  # which hold for resampling it, too

    @property
    def is_stack(self) -> bool:
        return self.values.ndim == 4


@contextmanager
def parsing(complaint: str) -> Iterator[None]:
    """A parser can fail in any way on bad bytes, in words that quote the file."""
    try:
        yield
    except RefusalError:
        raise
    except Exception:  # noqa: BLE001
        raise RefusalError(RefusalCode.CORRUPT_IMAGE, complaint) from None


def check_slices(count: int) -> None:
    if count > MAX_SLICES:
        message = f"the scan has {count:,} slices or frames, above the limit of {MAX_SLICES:,}"
        raise RefusalError(RefusalCode.TOO_MANY_PIXELS, message)


def check_members(count: int) -> None:
    if count > MAX_MEMBERS:
        message = f"the zip or folder has more than the limit of {MAX_MEMBERS:,} files"
        raise RefusalError(RefusalCode.TOO_MANY_FILES, f"{message}; send one series")


def check_single_frame(frames: int) -> None:
    if frames > 1:
        raise RefusalError(
            RefusalCode.MULTI_FRAME,
            "the file holds several slices, frames or pages, and this guard was calibrated on "
            "single images; send each as an image of its own, or calibrate on studies",
        )
