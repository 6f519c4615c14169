"""PNG, JPEG, TIFF and BMP."""

from io import BytesIO

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ExifTags, ImageOps, JpegImagePlugin, PngImagePlugin, TiffImagePlugin
from PIL.ImageFile import ImageFile

from detectors import Array
from oodgate.errors import Cause, RefusalError
from oodgate.imaging.image import Curve, Image, Limits, check_single_frame

# Not PIL.Image.open, whose own limit on pixels is one setting for the whole process.
_READERS: dict[str, type[ImageFile]] = {
    "PNG": PngImagePlugin.PngImageFile,
    "JPEG": JpegImagePlugin.JpegImageFile,
    "TIFF": TiffImagePlugin.TiffImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
}
_PNG_BIT_DEPTH = 24  # its offset in the file


def decode_raster(data: bytes, kind: str, limits: Limits) -> Image:
    try:
        with _READERS[kind](BytesIO(data)) as file:
            limits.check_pixels(file.height, file.width)
            check_single_frame(2 if getattr(file, "is_animated", False) else 1)
            if isinstance(file, TiffImagePlugin.TiffImageFile):
                return _tiff(file, data)
            if kind == "PNG" and data[_PNG_BIT_DEPTH] == 16:
                return _deep(imagecodecs.png_decode(data), file, bits=16)
            return _eight_bit(file)
    except RefusalError:
        raise
    except Exception as error:  # a parser can fail in any way on bytes that are not its format
        message = f"the {kind} file is truncated, corrupt or of an unusual kind: {error!s:.120}"
        raise RefusalError(Cause.CORRUPT_IMAGE, message) from error


def _eight_bit(file: ImageFile) -> Image:
    ImageOps.exif_transpose(file, in_place=True)
    file.info.pop("transparency", None)
    mode = "L" if file.mode in ("1", "L", "LA") else "RGB"
    values = np.asarray(file if file.mode == mode else file.convert(mode))
    return Image(np.atleast_3d(values), Curve.ramp(0, 255))


def _tiff(file: TiffImagePlugin.TiffImageFile, data: bytes) -> Image:
    tags = file.tag_v2
    bits = tags.get(ExifTags.Base.BitsPerSample, (1,))[0]
    if bits <= 8 or file.mode == "CMYK":
        return _eight_bit(file)
    values = imagecodecs.tiff_decode(data)
    if values.ndim == 3 and tags.get(ExifTags.Base.PlanarConfiguration) == 2:
        values = np.moveaxis(values, 0, -1)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero is white
        values = 2**bits - 1 - values if values.dtype.kind == "u" else -values
    return _deep(values, file, bits)


def _deep(values: Array, file: ImageFile, bits: int) -> Image:
    """Pixels of more than 8 bits, which Pillow would cut to 8 in a colour image."""
    values = np.atleast_3d(values)
    values = values[..., : 3 if values.shape[-1] >= 3 else 1]  # without alpha
    values = _upright(values, file.getexif().get(ExifTags.Base.Orientation, 1))
    if values.dtype.kind == "f":
        return Image(values)
    black = -(2 ** (bits - 1)) if values.dtype.kind == "i" else 0
    return Image(values, Curve.ramp(black, black + 2**bits - 1))


def _upright(values: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return values
