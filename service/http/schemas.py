"""The JSON bodies of requests and replies. Their names and docstrings appear in OpenAPI.

`Verdict`, the shift alarm's state and the log's records are defined where they are made.
"""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from oodgate import Verdict
from oodgate.imaging import AnyPreprocessing
from oodgate.record import Record
from oodgate.runtime import Device, Precision, Task
from oodgate.threshold import Promise
from service.pipeline.sender import on_one_line

_LineOfText = Annotated[str, Field(max_length=500), AfterValidator(on_one_line)]


def _refuse_blank(name: str) -> str:
    if not name:
        raise ValueError("the name is blank; give the name of who acknowledges the alarm")
    return name


_Name = Annotated[
    _LineOfText, AfterValidator(_refuse_blank), Field(json_schema_extra={"minLength": 1})
]


class Problem(Record):
    """Why a request or a file was refused."""

    code: str
    """The kind of problem. It stays the same between releases, so programs can rely on it."""
    message: str
    """The cause, in words for people."""


class ErrorReply(Record):
    """The reply to a request that failed, or the result for a refused file in a batch."""

    error: Problem


class MaskedVerdict(Verdict):
    """The verdict on a volume, together with the segmentation model's mask."""

    mask: str
    """A `.nii.gz` file in base64, with the volume's shape and affine. Values are class indices."""


class BatchReply(Record):
    """The results of a request with several files."""

    results: list[Verdict | ErrorReply]
    """A verdict or an error for each file, in the order in which they were sent."""


class Acknowledgement(Record):
    """An operator's request to end the shift alarm of one source."""

    source: _LineOfText
    """The source whose alarm is to end."""
    operator: _Name | None = None
    """The name of the person who acknowledges the alarm, which the log keeps. Never blank."""
    note: _LineOfText | None = None
    """What was found and what was done. The log keeps it, so it must not name a patient."""
    id: _LineOfText | None = None
    """The alarm's id. If it is given, no other alarm is ended, such as one raised meanwhile."""


class CaseLookup(Record):
    """A request for the verdicts of one case."""

    case: str
    """The case's `X-Case` name, or its DICOM study UID. It is hashed, and never stored."""
    source: _LineOfText | None = None
    """The case's source, in case several sources use the same names."""


class Calibration(Record):
    """The reference scores: those of the normal images that set the threshold and the p-values."""

    bundle: str
    """The bundle's id."""
    scores: list[float]
    """The scores, from lowest to highest."""


class RequestLimits(Record):
    """The service's limits. Each field is the value of the `oodgate serve` flag of that name."""

    max_bytes: int
    max_pixels: int
    max_voxels: int
    max_unpacked_bytes: int
    max_files: int
    max_queue: int
    max_queue_bytes: int
    upload_timeout: float


class Info(Record):
    """A description of the bundle that is being served, and of the service's limits."""

    version: str
    """The version of oodgate."""
    bundle: str
    """The bundle's id."""
    created: datetime
    """When the bundle was calibrated."""
    device: Device
    """The device on which the model runs. This is never `auto`."""
    cpu_fallback_reason: str | None
    """Why the model runs on the CPU, if the device was set to `auto`."""
    cpu_nodes: int
    """How many nodes run on the CPU for want of a GPU kernel, not counting shape arithmetic."""
    precision: Precision
    task: Task
    classes: tuple[str, ...]
    decision_threshold: float | None
    """For two classes, the probability from which the second is predicted, if that was tuned."""
    preprocessing: AnyPreprocessing
    detector: str
    """The detector that decides whether an image is flagged."""
    threshold: float
    """The score of that detector above which an image is flagged."""
    detectors: list[str]
    """All detectors in the bundle."""
    heat_detector: str | None
    """The detector that `/v1/explain` uses, if there is one."""
    promise: Promise
    promise_text: str
    """The promise as a sentence."""
    may_be_unfit: bool
    """Whether `recalibrate` found that the model does worse at the site that the bundle is for."""
    limits: RequestLimits
