"""The entries that a `DATA` argument stands for. No image is opened here."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from oodgate.data.folder import read_folder
from oodgate.data.medmnist import read_medmnist
from oodgate.data.sample import Sample
from oodgate.data.table import read_table
from oodgate.errors import DataError

_LIST_SUFFIXES = (".csv", ".tsv", ".txt")
_MEDMNIST = re.compile(r"(.+\.npz)(?::(\w+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Dataset:
    path: Path
    samples: list[Sample]

    @classmethod
    def open(
        cls, path: Path, group_pattern: re.Pattern[str] | None = None, split: str | None = None
    ) -> Self:
        """`group_pattern` finds the patient in the path of each sample that has no group.

        `split` is the one to take from a MedMNIST file, unless the path ends in another.
        """
        try:
            if path.is_dir():
                samples = read_folder(path)
            elif archive := _MEDMNIST.fullmatch(path.name):
                samples = read_medmnist(path.with_name(archive[1]), archive[2] or split)
            elif path.suffix.lower() in _LIST_SUFFIXES:
                samples = read_table(path)
            else:
                path.stat()
                samples = [Sample(path)]
        except OSError as error:
            raise DataError(f"cannot read {error.filename}: {error.strerror}") from error
        if not samples:
            raise DataError(f"{path} holds no images")
        if group_pattern is not None:
            root = path if path.is_dir() else path.parent
            samples = [s if s.group else _grouped(s, root, group_pattern) for s in samples]
        return cls(path, samples)

    def divided(self, labels: Collection[str]) -> tuple[Self, Self]:
        """The samples of other labels, and those of these."""
        wanted = {label.casefold() for label in labels}
        parts: tuple[list[Sample], list[Sample]] = [], []
        for sample in self.samples:
            parts[not wanted.isdisjoint(_labels(sample))].append(sample)
        if not parts[0]:
            raise DataError(f"{self.path} has no image left once {sorted(labels)} are held out")
        return replace(self, samples=parts[0]), replace(self, samples=parts[1])

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def name(self) -> str:
        return self.path.resolve().name if self.path.is_dir() else self.path.stem


def check_labels_occur(labels: Collection[str], datasets: Sequence[Dataset]) -> None:
    found = {label for dataset in datasets for s in dataset.samples for label in _labels(s)}
    if absent := [label for label in labels if label.casefold() not in found]:
        known = ", ".join(sorted(found - {""})[:30]) or "none"
        raise DataError(f"no image has the label {absent[0]!r}; the labels are: {known}")


def _labels(sample: Sample) -> list[str]:
    return (sample.label or "").casefold().split("|")


def _grouped(sample: Sample, root: Path, pattern: re.Pattern[str]) -> Sample:
    path = sample.path.relative_to(root) if sample.path.is_relative_to(root) else sample.path
    match = pattern.search(path.as_posix())
    if match is None:
        raise DataError(f"the group pattern {pattern.pattern!r} does not match {str(path)!r}")
    return replace(sample, group=match[1 if pattern.groups else 0])
