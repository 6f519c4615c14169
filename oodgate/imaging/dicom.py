"""Single-frame DICOM: find the pixels and decode them whole."""

import zlib
from io import BytesIO

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array

from detectors import Array
from oodgate.errors import Cause, RefusalError
from oodgate.imaging.dicom_grey import grey_values
from oodgate.imaging.image import Curve, Image, Limits, Origin, check_single_frame

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_NOT_SCANS = ("RTDOSE", "SEG")  # they have pixels, but are made from scans
_JPEG_FAMILY = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
)


def decode_dicom(data: bytes, limits: Limits) -> Image:
    try:
        dataset = _parse(data, limits)
        _check_is_one_image(dataset, limits)
        _check_stream(dataset)
        values, display = _canonical(pixel_array(dataset), dataset)
        return Image(np.atleast_3d(values), display, _origin(dataset))
    except RefusalError:
        raise
    except Exception:  # noqa: BLE001 (pydicom's messages quote the file, so none is passed on)
        message = "the DICOM file is truncated or corrupt, or its header does not fit its pixels"
        raise RefusalError(Cause.CORRUPT_IMAGE, message) from None


def _parse(data: bytes, limits: Limits) -> Dataset:
    stream = BytesIO(data)
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    syntax = meta.get("TransferSyntaxUID")
    if syntax == uid.DeflatedExplicitVRLittleEndian:  # pydicom would inflate it without a bound
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
            stream.read(), limits.max_bytes + 1
        )
        limits.check_bytes(len(inflated), "the unpacked DICOM file")
    dataset = pydicom.dcmread(BytesIO(data), force=True)
    if not syntax:
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian  # as good for raw pixels
    return dataset


def _check_is_one_image(dataset: Dataset, limits: Limits) -> None:
    has_pixels = any(element in dataset for element in _PIXEL_ELEMENTS)
    if not has_pixels and ("Rows" in dataset or len(dataset) == 0):
        raise RefusalError(Cause.CORRUPT_IMAGE, "the DICOM file is truncated: it has no pixel data")
    if not has_pixels or dataset.get("Modality") in _NOT_SCANS:
        raise RefusalError(
            Cause.NOT_AN_IMAGE,
            "the DICOM file holds no scan: it is a report, plan, dose, mask or the like",
        )
    check_single_frame(int(dataset.get("NumberOfFrames") or 1))
    limits.check_pixels(dataset.Rows, dataset.Columns)


def _check_stream(dataset: Dataset) -> None:
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        codecs = get_decoder(syntax).available_plugins
    except NotImplementedError:
        name = syntax.name if syntax.keyword else "a private one"
        message = f"the DICOM transfer syntax is not supported: {name}"
        raise RefusalError(Cause.UNSUPPORTED_FORMAT, message) from None
    if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8 and "pylibjpeg" not in codecs:
        raise RefusalError(
            Cause.UNSUPPORTED_FORMAT,
            "12-bit JPEG needs a codec under the GPL: install oodgate's `gpl-codecs` extra",
        )
    if syntax in _JPEG_FAMILY:
        # Given a stream that stops early, the codecs fill in the rest and report success.
        frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
        if b"\xff\xd9" not in frame.rstrip(b"\0")[-10:]:
            message = "the DICOM file is truncated: its compressed pixels have no end marker"
            raise RefusalError(Cause.CORRUPT_IMAGE, message)


def _origin(dataset: Dataset) -> Origin:
    def text(*keywords: str) -> str | None:
        parts = (str(dataset.get(keyword) or "").strip() for keyword in keywords)
        return " ".join(filter(None, parts)) or None

    scanner = text("Manufacturer", "ManufacturerModelName", "StationName")
    return Origin(text("PatientID"), text("StudyInstanceUID"), scanner)


def _canonical(stored: Array, dataset: Dataset) -> tuple[Array, Curve | None]:
    if stored.ndim != (2 if dataset.SamplesPerPixel == 1 else 3):  # more than the header says
        check_single_frame(len(stored))
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        return colours, Curve.ramp(0, np.iinfo(colours.dtype).max)
    if dataset.SamplesPerPixel == 3:  # pydicom has already turned YBR into RGB
        return stored, Curve.ramp(0, 2**dataset.BitsStored - 1)
    return grey_values(stored, dataset)
