"""The interface that every detector implements."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from detectors.activations import Activations, Array, Need, TrainingSet

State = Mapping[str, Array]


@dataclass(frozen=True)
class Scores:
    """(images,) arrays. The largest witness, where there are any, is the reason for a flag."""

    values: Array
    witnesses: Mapping[str, Array] = field(default_factory=dict)


class Detector(BaseModel):
    """A scoring method. Its fields are its settings; what it learns is the `State` of `fit`.

    A bundle stores the settings as JSON and the state as safetensors, so a detector has no
    code for saving or loading.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    needs: ClassVar[tuple[Need, ...]]

    def fit(self, train: TrainingSet) -> State:
        return {}

    @abstractmethod
    def score(self, activations: Activations, state: State) -> Scores:
        """Score each image by itself, changing nothing. Higher is stranger."""


@dataclass(frozen=True)
class FittedDetector:
    detector: Detector
    state: State

    def score(self, activations: Activations) -> Scores:
        return self.detector.score(activations, self.state)
