"""The shift alarm's control charts, as calibration certified them."""

from pydantic import Field

from oodgate.record import Record


class Cut(Record):
    """The event "a case scores above `score`", and how often it happens."""

    score: float
    normal_rate: float = Field(gt=0, lt=1)
    """A certified upper bound."""
    shifted_rate: float = Field(gt=0, lt=1)
    """The rate that the chart finds soonest."""


class Chart(Record):
    witness: str | None
    """What it watches, if not the detector's own score."""
    cuts: tuple[Cut | None, ...]
    """By predicted class. None where calibration saw no such patient."""
