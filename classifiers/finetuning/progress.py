"""A run's state after each epoch, in one file that is never half written and holds no code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from oodgate.errors import ModelError, OptionError
from oodgate.record import Record

PATIENCE = 7  # epochs without a lower validation loss
_KEY = "oodgate.progress"


class Epoch(Record):
    number: int
    loss: float
    validation_loss: float
    validation_accuracy: float


class _Notes(Record):
    identity: dict[str, str]
    epochs: list[Epoch]


@dataclass
class Progress:
    path: Path
    identity: dict[str, str]  # all that decides the result, under names that the user knows
    epochs: list[Epoch] = field(default_factory=list)
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, identity: dict[str, str]) -> Self:
        """Refuses the state of another run."""
        tensors: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                notes = _Notes.model_validate_json((file.metadata() or {}).get(_KEY, ""))
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    tensors.setdefault(part, {})[name] = file.get_tensor(key).clone()
        except (SafetensorError, ValidationError) as error:
            raise ModelError(f"{path} is damaged: start again with another --out") from error
        if changed := [
            name for name, value in identity.items() if notes.identity.get(name) != value
        ]:
            first = changed[0]
            was = f" ({first} was {notes.identity.get(first)})" if first.startswith("--") else ""
            raise OptionError(
                f"cannot resume: the run in {path.parent} differs in {', '.join(changed)}{was}. "
                "Give the same data and options again, or start afresh with another --out"
            )
        return cls(path, identity, notes.epochs, tensors)

    def write(self) -> None:
        flat = {f"{p}/{name}": v for p, part in self.tensors.items() for name, v in part.items()}
        notes = _Notes(identity=self.identity, epochs=self.epochs)
        write_tensors(self.path, flat, {_KEY: notes.model_dump_json()})

    @property
    def best(self) -> Epoch:
        return min(self.epochs, key=lambda epoch: epoch.validation_loss)

    @property
    def has_stalled(self) -> bool:
        return bool(self.epochs) and len(self.epochs) - self.best.number >= PATIENCE


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    # safetensors refuses tensors that share memory, as tied weights do.
    copies = {name: value.to("cpu", copy=True).contiguous() for name, value in tensors.items()}
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.write(save(copies, metadata))
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
