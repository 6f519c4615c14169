"""What `GET /v1/shift` answers."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from oodgate.record import Record


class State(StrEnum):
    """From the gravest down."""

    ALARM = "alarm"
    UNKNOWN = "unknown"  # the log is down
    QUIET = "quiet"
    IDLE = "idle"  # no case for a day, which says nothing of the scanner's health


class Alarm(Record):
    source: str
    since: datetime
    """When the shift seems to have begun."""
    raised: datetime
    cases: int
    """From `since` to `raised`."""
    witness: str
    """The one that moved."""
    acknowledged: datetime | None
    operator: str | None
    note: str | None


class SourceStatus(Record):
    source: str
    state: State
    cases: int | None = None
    last_case: datetime | None = None
    statistics: dict[str, float] = Field(default_factory=dict)
    """The evidence of a shift, in the score and in each witness. An alarm comes at `limit`."""
    alarm: Alarm | None = None


class Shift(Record):
    bundle: str
    state: State
    """The gravest among the sources."""
    cases_between_false_alarms: int
    limit: float
    sources: list[SourceStatus]
    acknowledged: list[Alarm]
    """The latest alarms that are over, newest first."""
