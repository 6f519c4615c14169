"""The choices that decide what a run computes."""

from pydantic import Field, field_validator

from oodgate.record import Record
from oodgate.runtime import Task


class Settings(Record):
    """Each is named after its option."""

    arch: str
    pretrained: bool
    head_only: bool
    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=2)
    learning_rate: float = Field(gt=0)
    augment: bool
    class_weights: bool
    tune_threshold: bool
    task: Task
    seed: int = Field(ge=0, lt=2**63)

    @field_validator("task")
    @classmethod
    def _check_task(cls, task: Task) -> Task:
        if not task.classifies:
            raise ValueError("must be multiclass or multilabel; `train-unet` learns to segment")
        return task
