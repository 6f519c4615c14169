"""Bytes to an image. The content decides the format, never a name or a content type."""

from io import BytesIO
from pathlib import Path

import numpy as np

from oodgate.errors import Cause, RefusalError
from oodgate.imaging.image import Image, Limits
from oodgate.imaging.isolation import decode_in_child
from oodgate.imaging.nifti import decode_nifti, is_nifti
from oodgate.imaging.raster import decode_raster

_SIGNATURES = {
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"BM": "BMP",
    b"II*\0": "TIFF",
    b"MM\0*": "TIFF",
    b"II+\0": "TIFF",
    b"MM\0+": "TIFF",
    # Without its preamble, a DICOM file starts with a tag of group 2 or group 8.
    b"\x02\0": "DICOM",
    b"\x08\0": "DICOM",
}


def read_file(path: Path, limits: Limits) -> bytes:
    try:
        limits.check_bytes(path.stat().st_size)
        if not path.is_file():
            raise RefusalError(Cause.UNREADABLE_FILE, "this is not a regular file")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise RefusalError(Cause.UNREADABLE_FILE, f"cannot read the file: {reason}") from None


def decode(data: bytes, limits: Limits, *, stacks: bool = False) -> Image:
    """Decode a PNG, JPEG, TIFF, BMP or single-frame DICOM file, or raise a `RefusalError`."""
    limits.check_bytes(len(data))
    if is_nifti(data):
        return decode_nifti(BytesIO(data), limits, stacks=stacks)
    kind = _format_of(data)
    # These two are containers for many native codecs, some of which abort on a corrupt stream.
    decoder = decode_in_child if kind in ("DICOM", "TIFF") else decode_raster
    image = decoder(data, kind, limits)
    if image.values.dtype.kind == "f" and not np.isfinite(image.values).all():
        raise RefusalError(Cause.NON_FINITE_PIXELS, "the image has NaN or infinite pixels")
    return image


def _format_of(data: bytes) -> str:
    if not data:
        raise RefusalError(Cause.EMPTY_FILE, "the file is empty")
    if data[128:132] == b"DICM":  # first, since the preamble may be a TIFF header
        return "DICOM"
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            return kind
    raise RefusalError(
        Cause.UNSUPPORTED_FORMAT, "the file is not a PNG, JPEG, TIFF, BMP or DICOM image"
    )
