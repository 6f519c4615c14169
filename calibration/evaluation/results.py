"""What `metrics.json` holds. Each rate is a fraction."""

from enum import StrEnum

from oodgate.record import Record


class Role(StrEnum):
    ID = "id"
    SHIFT = "shift"
    NEAR = "near"
    FAR = "far"


class Rates(Record):
    auroc: float
    fpr95: float
    fpr95_openmibood: float
    aupr_in: float
    aupr_out: float
    aupr_harmonic: float
    miss_rate: float
    """The share of OOD images that the bundle's threshold accepts."""
    false_flag_rate: float
    """The share of normal images that it flags."""


class Detection(Rates):
    intervals: dict[str, tuple[float, float]]
    """95%, by a bootstrap of the patients on both sides."""


class Classification(Record):
    """All but the accuracy and kappa are means over the classes that occur."""

    images: int
    accuracy: float
    auc: float | None
    f1: float
    recall: float
    precision: float
    kappa: float | None


class SetResult(Record):
    role: Role
    images: int
    patients: int
    skipped: int
    flagged: float
    """By the detector that decides."""
    flagged_interval: tuple[float, float]
    all: Classification | None
    accepted: Classification | None


class StressLevel(Record):
    strength: float
    flagged: float
    accuracy: float | None
    unchanged: float | None
    """The share of predictions that stay as they were on the clean images, if there is a model."""
    silent_changes: float | None
    """The share that changed and were accepted all the same."""


class Results(Record):
    bundle: str
    detector: str
    full_spectrum: bool
    detectors: dict[str, dict[str, Detection]]
    """By detector and OOD set."""
    means: dict[str, dict[Role, Rates]]
    """By detector and role, each set counting alike."""
    sets: dict[str, SetResult]
    stress: dict[str, list[StressLevel]]
    """By corruption. The first level is the clean images."""
    warnings: list[str]
