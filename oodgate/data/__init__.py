"""Data sets: a file, a folder, a folder of class folders, a list, or a MedMNIST split."""

from oodgate.data.dataset import Dataset, check_labels_occur
from oodgate.data.sample import NO_FINDING, Sample

__all__ = ["NO_FINDING", "Dataset", "Sample", "check_labels_occur"]
