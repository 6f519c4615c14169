"""From a path to bytes, and from bytes to an image."""

from io import BytesIO
from pathlib import Path

import numpy as np

from oodgate.errors import Cause, RefusalError
from oodgate.imaging.folders import files_under, pack, reading
from oodgate.imaging.formats import format_of
from oodgate.imaging.image import Image, Limits
from oodgate.imaging.isolation import Job, decode_in_child
from oodgate.imaging.nifti import decode_nifti
from oodgate.imaging.raster import decode_raster


def read_file(path: Path, limits: Limits) -> bytes:
    """A folder is read as a zip of its files, so that it takes the same path as an upload."""
    with reading():
        if path.is_dir():
            return pack(files_under(path), path, limits)
        limits.check_bytes(path.stat().st_size)
        if not path.is_file():
            raise RefusalError(Cause.UNREADABLE_FILE, "this is not a regular file")
        return path.read_bytes()


def decode(data: bytes, limits: Limits, *, stacks: bool = False) -> Image:
    """A picture or, where `stacks` allows it, a stack. Anything else raises a `RefusalError`."""
    limits.check_bytes(len(data))
    if not data:
        raise RefusalError(Cause.EMPTY_FILE, "the file is empty")
    match format_of(data):
        case None if data[344:348] == b"ni1\0":
            message = "this is the header of a NIfTI pair; convert the pair to one .nii file"
            raise RefusalError(Cause.UNSUPPORTED_FORMAT, message)
        case None:
            message = "the file is not a PNG, JPEG, TIFF, BMP, DICOM or NIfTI image, or a zip"
            raise RefusalError(Cause.UNSUPPORTED_FORMAT, message)
        case "DICOM" | "TIFF" | "zip" as kind:
            # These are containers for many native codecs, some of which abort on a corrupt stream.
            image = decode_in_child(Job(data, kind, limits, stacks))
        case "NIfTI":
            image = decode_nifti(BytesIO(data), limits, stacks=stacks)
        case kind:
            image = decode_raster(data, kind, limits, stacks=stacks)
    values = image.values
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        raise RefusalError(Cause.NON_FINITE_PIXELS, "the image has NaN or infinite pixels")
    return image
