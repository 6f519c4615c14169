"""What a comparison's `comparison.json` holds. Each rate is a fraction."""

from enum import StrEnum

from calibration.evaluation.results import Classification
from oodgate.record import Record


class Side(StrEnum):
    INTERNAL = "internal"
    EXTERNAL = "external"


class Estimate(Record):
    value: float
    interval: tuple[float, float]
    """95%, by a bootstrap of the patients."""


class Outcome(Record):
    """One bundle on one set."""

    accuracy: Estimate
    flagged: Estimate
    all: Classification
    accepted: Classification | None
    without_copies: Classification | None
    by_size: dict[str, float]
    """The accuracy in each of the set's `sizes`."""


class Standing(Record):
    name: str
    bundle: str
    detector: str
    rank: int
    """By external accuracy. Equals share one."""
    sets: dict[Side, Outcome]
    fall: Estimate
    """The internal accuracy less the external."""
    behind: Estimate
    """The first bundle's external accuracy less this one's, each draw the same for both."""


class Cohort(Record):
    """The images of a set that all bundles were judged on."""

    name: str
    images: int
    patients: int
    commonest: float
    """The share of the commonest label: the accuracy of a model that gives no other."""
    copies: int
    """How many have a duplicate or a near-duplicate in data that came before."""
    sizes: dict[str, int]
    """Images by their longer side. Empty if all have the same."""


class Results(Record):
    classes: tuple[str, ...]
    sets: dict[Side, Cohort]
    searched_training_data: bool
    ranking: list[Standing]
    warnings: list[str]
