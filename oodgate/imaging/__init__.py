"""From a file's bytes to the model's tensor: decode, map the intensities, resize, normalise."""

from oodgate.imaging.decoding import decode, read_file
from oodgate.imaging.geometry import Interpolation, Resize
from oodgate.imaging.image import Image, Limits, Origin
from oodgate.imaging.intensity import Intensity
from oodgate.imaging.preprocessing import ChannelOrder, Preprocessing, PreprocessingOptions

__all__ = [
    "ChannelOrder",
    "Image",
    "Intensity",
    "Interpolation",
    "Limits",
    "Origin",
    "Preprocessing",
    "PreprocessingOptions",
    "Resize",
    "decode",
    "read_file",
]
