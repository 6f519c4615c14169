"""The decoding child of `isolation`: jobs on standard input, answers on standard output."""

import os
import pickle
import resource
import sys

import PIL.Image

from oodgate.errors import RefusalError
from oodgate.imaging.dicom import decode_dicom
from oodgate.imaging.image import Image, Limits
from oodgate.imaging.raster import decode_raster


def main() -> None:
    jobs, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a codec prints must not land among the answers
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold pixels
    while jobs.peek():
        pickle.dump(_answer(*pickle.load(jobs)), answers)
        answers.flush()


def _answer(data: bytes, kind: str, limits: Limits) -> Image | RefusalError:
    # A compressed stream can claim a size other than the one in the header, which was checked.
    PIL.Image.MAX_IMAGE_PIXELS = limits.max_pixels
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and hard == resource.RLIM_INFINITY:
        memory = 2**29 + 4 * limits.max_bytes + 32 * limits.max_pixels
        resource.setrlimit(resource.RLIMIT_DATA, (memory, hard))
    try:
        return decode_dicom(data, limits) if kind == "DICOM" else decode_raster(data, kind, limits)
    except RefusalError as refusal:
        return refusal


if __name__ == "__main__":
    main()
