"""Data sets: a file, a folder, a folder of class folders, or a CSV list."""

from oodgate.data.dataset import Dataset
from oodgate.data.sample import Sample

__all__ = ["Dataset", "Sample"]
