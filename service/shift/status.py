"""The state of the shift alarm, as `GET /v1/shift` reports it."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from oodgate.record import Record
from service.drift.status import DriftNotice, DriftState, DriftWatch


class State(StrEnum):
    """The state of a source's shift alarm. From the most serious to the least:

    - `alarm`: its images have changed, and no operator has acknowledged that yet.
    - `unknown`: the decision log is down.
    - `quiet`: cases are coming in, and there is no alarm.
    - `idle`: it has sent no case for a day, which says nothing of the scanner's health.
    """

    ALARM = "alarm"
    UNKNOWN = "unknown"
    QUIET = "quiet"
    IDLE = "idle"


class ScannerSetting(StrEnum):
    """A setting of a scanner that DICOM files state: its `software` version, or its `protocol`."""

    SOFTWARE = "software"
    PROTOCOL = "protocol"


class SettingChange(Record):
    """A change of a scanner's setting at the start of a shift, which may well be its cause."""

    setting: ScannerSetting
    before: str
    after: str
    first_seen: datetime
    """When the first case arrived that had the new value."""


class Alarm(Record):
    """An alarm for a shift in one source's images. It holds until an operator acknowledges it."""

    source: str
    since: datetime
    """When the shift seems to have begun, which is when the first of its `cases` arrived."""
    raised: datetime
    """When the last of its `cases` arrived."""
    cases: int
    """How many cases it rests on. `/v1/decisions?alarm=ID&evidence=true` lists their images."""
    witness: str
    """The witness that showed the shift, or the detector's name if it has no witnesses."""
    acknowledged: datetime | None
    """When an operator ended the alarm, if one has."""
    operator: str | None
    """The name that the operator gave."""
    note: str | None
    """What the operator wrote about the alarm."""
    bundle: str | None = None
    """The id of the bundle that raised it, which may have been replaced since."""
    id: str | None = None
    """The alarm's id, by which `/v1/decisions?alarm=` lists its cases."""
    changes: list[SettingChange] = Field(default_factory=list)
    """The scanner's settings that changed at the start of the shift, as far as DICOM shows them."""
    changes_text: str | None = None
    """Those changes as a sentence, or null if there are none."""
    description: str = ""
    """What changed in the images and in those settings, in words for people."""


class SourceStatus(Record):
    """One source's alarm. While the log is down, it has only the fields up to `may_be_unfit`."""

    source: str
    state: State
    bundle: str | None = None
    """The id of the bundle that judges the source's images."""
    may_be_unfit: bool = False
    """Whether `recalibrate` found that the model does worse at the site that this bundle is for."""
    cases: int | None = None
    """How many of the source's cases this bundle has judged."""
    last_case: datetime | None = None
    """When its latest case began, under this bundle or an earlier one."""
    statistics: dict[str, float] = Field(default_factory=dict)
    """The evidence of a shift in each witness, and under the detector's name, in its score.

    An alarm is raised when one of these reaches `limit`.
    """
    alarm: Alarm | None = None
    """The alarm that is waiting to be acknowledged, if there is one."""
    drift: DriftNotice | None = None
    """The open drift notice, if there is one. It raises the audit share, and holds no image."""
    drift_watch: DriftWatch = DriftWatch(state=DriftState.UNKNOWN)
    """How near the source is to a drift notice, or why it can get none."""
    uncounted_images: int | None = None
    """How many images of the last day came after their case had closed, and so were not counted."""
    repeated_images: int | None = None
    """How many images of the last day were not counted since the source had sent them before."""


class Shift(Record):
    """The shift alarm of each of one model's sources."""

    bundle: str
    """The id of the model's bundle, which judges each source that has none of its own."""
    state: State
    """The most serious state among the sources. Trials in the console do not count."""
    cases_between_false_alarms: int
    """The promise: a normal source sends on average at least this many cases per false alarm."""
    limit: float
    """The value of a statistic at which an alarm is raised."""
    sources: list[SourceStatus]
    acknowledged: list[Alarm]
    """The latest alarms that have been acknowledged, newest first."""
    drift_notices: list[DriftNotice] = Field(default_factory=list)
    """The latest drift notices, open or ended, newest first."""
    case_key_mismatch: bool = False
    """Whether this replica's case key differs from the one that the log was written with."""
    warnings: list[str] = Field(default_factory=list)
    """A sentence for each reason why a shift might go unseen although the log is up."""
