"""Data sets: a file, a folder, a folder of class folders, a list, or a MedMNIST split."""

from oodgate.data.dataset import Dataset
from oodgate.data.sample import Sample

__all__ = ["Dataset", "Sample"]
