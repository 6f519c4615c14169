"""From a file's bytes to the model's tensor: decode, map the intensities, resize, normalise."""

from oodgate.imaging.decoding import decode, read_file
from oodgate.imaging.geometry import Interpolation, Resize
from oodgate.imaging.image import Image, Limits, Origin
from oodgate.imaging.intensity import Intensity
from oodgate.imaging.options import PreprocessingOptions, Recipe
from oodgate.imaging.preprocessing import ChannelOrder, Preprocessing
from oodgate.imaging.volumes import VolumePreprocessing

__all__ = [
    "ChannelOrder",
    "Image",
    "Intensity",
    "Interpolation",
    "Limits",
    "Origin",
    "Preprocessing",
    "PreprocessingOptions",
    "Recipe",
    "Resize",
    "VolumePreprocessing",
    "decode",
    "read_file",
]
