"""The classes that a model is to have, and which of them each label means."""

from collections.abc import Sequence
from typing import Self

from oodgate.data import NO_FINDING, Dataset, Sample
from oodgate.data.rules import class_indices, label_key
from oodgate.errors import DataError
from oodgate.runtime import Task


class Labels:
    """As for calibration, a label is a class's name in any letter case, or else its index."""

    def __init__(self, names: Sequence[str], task: Task) -> None:
        self.names, self._task = tuple(names), task
        self._index = class_indices(names)
        if len(names) < 2:
            raise DataError(
                f"training needs two classes or more, got {list(names)}: give a folder with a "
                "subfolder for each class, or a list with a `label` column"
            )

    @classmethod
    def found_in(cls, dataset: Dataset, task: Task) -> Self:
        """Sorted, by value if they are all numbers."""
        spellings = {part for sample in dataset.samples for part in _parts(sample, task)}
        names = sorted({label_key(name): name for name in sorted(spellings)}.values())
        return cls(sorted(names, key=int) if all(map(str.isdecimal, names)) else names, task)

    def of(self, sample: Sample) -> tuple[int, ...]:
        return tuple(sorted({self._index[label_key(part)] for part in _parts(sample, self._task)}))

    def check(self, dataset: Dataset, *, required: bool) -> None:
        bare = [sample for sample in dataset.samples if sample.label is None]
        if bare and required:
            raise DataError(
                f"{len(bare):,} of the {len(dataset):,} images of {dataset.path} have no label, "
                f"such as {str(bare[0].path)!r}: label them, or leave them out"
            )
        parts = {part for sample in dataset.samples for part in _parts(sample, self._task)}
        if unknown := sorted(part for part in parts if label_key(part) not in self._index):
            raise DataError(
                f"{dataset.path} has the labels {unknown[:5]}, which are not among the classes "
                f"{list(self.names[:20])} or their indices: correct them, or --hold-out those"
            )


def _parts(sample: Sample, task: Task) -> list[str]:
    parts = sample.findings
    if task is Task.MULTILABEL:
        return [part for part in parts if label_key(part) != NO_FINDING]
    if len(parts) > 1:
        raise DataError(
            f"{str(sample.path)!r} has several labels, {sample.label!r}: give --task multilabel"
        )
    return parts
