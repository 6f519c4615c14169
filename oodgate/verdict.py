"""The answer for one image: the same from Python, `oodgate score` and the service."""

from oodgate.record import Record

NO_CLASS = ""  # no class can have this name


class Prediction(Record):
    label: str
    """The most probable class or finding, or the one that a decision threshold chooses."""
    confidence: float
    """The model's probability for `label`."""
    probabilities: dict[str, float]
    findings: list[str] | None = None
    """For a multilabel model, each finding with a probability of at least 0.5."""


class Judgement(Record):
    flagged: bool
    """True if the image is unlike those that the model was validated on."""
    score: float
    """Higher is stranger."""
    threshold: float
    """Scores strictly above this are flagged."""
    p_value: float
    """The share of normal images that score as high. Not the chance that the image is OOD."""
    reason: str | None
    """For a flagged image, the witness that weighed most, or else the detector's name.

    `missing_voxels` if only those flag it.
    """
    witnesses: dict[str, float]
    """Each witness's term in the score, for a detector that has witnesses."""
    certified: bool
    """Whether the threshold carries a promise on the share of normal images that it flags."""


class Opinion(Record):
    score: float
    flagged: bool


class Verdict(Record):
    id: str
    """Random, and new for each verdict."""
    bundle: str
    prediction: Prediction | None
    """Null where the model gives a mask, or there is no model."""
    ood: Judgement
    """By the bundle's main detector."""
    detectors: dict[str, Opinion]
    """The bundle's other detectors, each at its own threshold."""

    @property
    def label(self) -> str:
        """The predicted class, as the log and the metrics have it."""
        return self.prediction.label if self.prediction else NO_CLASS
