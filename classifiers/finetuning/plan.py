"""All that is settled, and all that can be refused, before the first step of training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import torch

from classifiers.architectures import Built, build
from classifiers.finetuning.examples import Reader
from classifiers.finetuning.labels import Labels
from classifiers.finetuning.settings import Settings
from classifiers.finetuning.splits import Splits, split
from oodgate.data import Dataset
from oodgate.errors import DataError, OptionError
from oodgate.imaging import Preprocessing, PreprocessingOptions
from oodgate.progress import Track
from oodgate.runtime import Task


@dataclass(frozen=True)
class Plan:
    settings: Settings
    classes: tuple[str, ...]
    built: Built
    reader: Reader
    splits: Splits

    @classmethod
    def make(
        cls,
        datasets: Mapping[str, Dataset],
        settings: Settings,
        options: PreprocessingOptions,
        *,
        classes: Sequence[str] | None,
        to_certify: int,
        max_unreadable: float,
        track: Track,
    ) -> Self:
        """`datasets` has "train", and "validation" or "calibration" if the user has their own."""
        task = settings.task
        labels = Labels(classes, task) if classes else Labels.found_in(datasets["train"], task)
        for name, dataset in datasets.items():
            labels.check(dataset, required=name != "calibration")
        if settings.tune_threshold and (len(labels.names) > 2 or task is Task.MULTILABEL):
            raise OptionError(
                f"--tune-threshold is for a choice of two classes, got a {task} task with "
                f"{list(labels.names[:20])}"
            )
        built = _built(settings, len(labels.names), options)
        if any(isinstance(layer, torch.nn.Conv3d) for layer in built.model.modules()):
            raise OptionError(f"{settings.arch} takes volumes, and `train` is for 2D networks")
        preprocessing = options.over(built.defaults)
        _check_fit(built, preprocessing, settings.arch)
        reader = Reader(preprocessing, labels, max_unreadable)
        sets = {name: reader.read(dataset, track) for name, dataset in datasets.items()}
        plan = cls(settings, labels.names, built, reader, split(sets, to_certify, settings.seed))
        plan._check_classes()
        return plan

    def absent(self, present: set[int]) -> list[str]:
        return [name for number, name in enumerate(self.classes) if number not in present]

    def _check_classes(self) -> None:
        if absent := self.absent(self.splits.train.classes):
            raise DataError(
                f"there is no readable training image of {absent[:5]}: add some, or leave "
                "the class out of --classes and the labels"
            )
        if self.settings.tune_threshold and (absent := self.absent(self.splits.validation.classes)):
            raise DataError(
                f"--tune-threshold needs both classes in the validation set, which has no "
                f"{absent[0]!r}: add patients of that class"
            )


def _built(settings: Settings, classes: int, options: PreprocessingOptions) -> Built:
    size = options.over({"channels": 3}).size if options.size else None  # checked, and a pair
    torch.manual_seed(settings.seed)
    return build(settings.arch, classes=classes, size=size, pretrained=settings.pretrained)


@torch.no_grad()
def _check_fit(built: Built, preprocessing: Preprocessing, arch: str) -> None:
    height, width = preprocessing.size
    try:
        built.model.eval()(torch.zeros(1, preprocessing.channels, height, width))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise OptionError(
            f"{arch} cannot take images of {height}x{width}: give another --size. {error}"
        ) from error
