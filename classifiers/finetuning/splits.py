"""Dividing the patients among training, validation and calibration, class by class."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from classifiers.finetuning.examples import Example
from classifiers.finetuning.patients import Patient, patients_apart
from oodgate.errors import DataError

VALIDATION_SHARE, CALIBRATION_SHARE = 0.1, 0.2  # of the patients


@dataclass(frozen=True)
class Split:
    examples: list[Example]
    patients: int

    @property
    def classes(self) -> set[int]:
        return _classes(self.examples)

    @property
    def digest(self) -> str:
        contents = repr([(example.digest, example.classes) for example in self.examples])
        return hashlib.sha256(contents.encode()).hexdigest()


class Splits(NamedTuple):
    train: Split
    validation: Split
    calibration: Split


def split(sets: Mapping[str, Sequence[Example]], to_certify: int, seed: int) -> Splits:
    """Whichever of the three is not among `sets` is drawn from the one named "train".

    Calibration gets at least `to_certify` patients, if that is no more than half of them.
    """
    found = patients_apart(sets)
    total = len(found["train"])
    strata = _strata(found["train"], np.random.default_rng(seed))
    if "validation" not in found:
        count = max(round(VALIDATION_SHARE * total), len(strata))
        found["validation"] = _draw(strata, count, each_first=True)
    if "calibration" not in found:
        least = to_certify if 2 * to_certify <= total else 1
        found["calibration"] = _draw(strata, max(round(CALIBRATION_SHARE * total), least))
    if not (found["validation"] and found["calibration"]):
        raise DataError(
            f"the images are of {total} patient(s), too few to set some aside for validation and "
            "calibration. Add patients, or check that `group` or --group-pattern names patients"
        )
    drawn = {patient[0].digest for patient in (*found["validation"], *found["calibration"])}
    found["train"] = [patient for patient in found["train"] if patient[0].digest not in drawn]
    return Splits(*(Split(sorted(chain(*found[n])), len(found[n])) for n in Splits._fields))


def _strata(patients: Sequence[Patient], rng: np.random.Generator) -> list[list[Patient]]:
    """Shuffled, and by their rarest class. One of each class is left out, to stay in training."""
    counts = Counter(number for patient in patients for number in _classes(patient))
    kept: set[int] = set()
    strata = defaultdict(list)
    for place in rng.permutation(len(patients)):
        classes = _classes(patients[place])
        if classes <= kept:
            rarest = min(sorted(classes), key=counts.__getitem__, default=None)
            strata[rarest].append(patients[place])
        kept |= classes
    return list(strata.values())


def _draw(strata: list[list[Patient]], count: int, each_first: bool = False) -> list[Patient]:
    """Removes so many from the strata, in proportion to their sizes."""
    turns = sorted(
        (0 if each_first and not place else (place + 0.5) / len(stratum), number)
        for number, stratum in enumerate(strata)
        for place in range(len(stratum))
    )
    return [strata[number].pop() for _, number in turns[:count]]


def _classes(examples: Sequence[Example]) -> set[int]:
    return {number for example in examples for number in example.classes}
