"""One entry of a data set."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    label: str | None = None
    group: str | None = None  # the patient
