"""One entry of a data set."""

from dataclasses import dataclass, field
from pathlib import Path

import imagecodecs

from detectors import Array
from oodgate.imaging import Limits, read_file


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    label: str | None = None
    group: str | None = None  # the patient
    pixels: Array | None = field(default=None, compare=False)  # of an image that has no file

    @property
    def file(self) -> Path | bytes:
        """Pixels become a PNG, so that they take the same path as any upload."""
        if self.pixels is None:
            return self.path
        return bytes(imagecodecs.png_encode(self.pixels.copy(), level=0))

    def read(self, limits: Limits) -> bytes:
        file = self.file
        return file if isinstance(file, bytes) else read_file(file, limits)
