"""The few images of each class that a prompt is learned from."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Self, TypeVar

from detectors import Array
from oodgate.data import Dataset, Sample
from oodgate.data.rules import class_indices, label_key
from oodgate.errors import DataError, RefusalError
from oodgate.imaging import Limits, Preprocessing, decode

_LOOKS = 20  # files for each shot, at most, that are read for the patients in their headers

_T = TypeVar("_T")


class Shot(NamedTuple):
    label: int
    patient: str  # the list's group, else the DICOM PatientID, else the file
    pixels: Array  # compact


@dataclass(frozen=True)
class Shots:
    images: list[Shot]
    unreadable: list[str]  # the files that were passed over, with the reasons

    @classmethod
    def draw(
        cls, by_class: Sequence[Sequence[Sample]], count: int, recipe: Preprocessing, seed: int
    ) -> Self:
        """Up to `count` of each class. No patient gives a second before each has given one."""
        shots, random = cls([], []), Random(seed)
        for label, samples in enumerate(by_class):
            shuffled = random.sample(sorted(samples, key=lambda sample: sample.path), len(samples))
            found = shots._read(_in_turns(shuffled, _listed_patient), label, count, recipe)
            shots.images.extend(_in_turns(found, lambda shot: shot.patient)[:count])
        return shots

    def _read(
        self, samples: Sequence[Sample], label: int, count: int, recipe: Preprocessing
    ) -> list[Shot]:
        found, limits = [], Limits()
        for sample in samples:
            try:
                image = decode(sample.read(limits), limits)
                patient = sample.group or image.origin.patient or str(sample.path)
                found.append(Shot(label, patient, recipe.compact(image)))
            except RefusalError as refusal:
                self.unreadable.append(f"{str(sample.path)!r}: {refusal.message}")
            enough = count if sample.group else _LOOKS * count
            if len(found) >= enough or len({shot.patient for shot in found}) >= count:
                break
        if not found:
            raise DataError(f"no image of {sample.label!r} can be read. {self.unreadable[-1]}")
        return found


def samples_by_class(dataset: Dataset, classes: Sequence[str]) -> list[list[Sample]]:
    """A label is a class's name, in any letter case, or its index. Other labels are left out."""
    index = class_indices(classes)
    by_class: list[list[Sample]] = [[] for _ in classes]
    for sample in dataset.samples:
        if (label := label_key(sample.label or "")) in index:
            by_class[index[label]].append(sample)
    if absent := [name for name, samples in zip(classes, by_class, strict=True) if not samples]:
        labels = sorted({sample.label for sample in dataset.samples if sample.label})
        raise DataError(
            f"{dataset.path} has no image of the classes {absent[:10]}; its labels are "
            f"{labels[:20]}. Each label must be a name in --classes, or its index there"
        )
    return by_class


def _listed_patient(sample: Sample) -> Hashable:
    return sample.group or sample.path


def _in_turns(items: Sequence[_T], owner: Callable[[_T], Hashable]) -> list[_T]:
    """Each owner's first, then each one's second, and so on."""
    turns: Counter[Hashable] = Counter()

    def turn(item: _T) -> int:
        turns[owner(item)] += 1
        return turns[owner(item)]

    return sorted(items, key=turn)
