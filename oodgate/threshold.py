"""The threshold, what it promises, and the p-value."""

from typing import Self

import numpy as np
from pydantic import Field

from detectors import Array
from oodgate.record import Record


class Promise(Record):
    """What calibration established. It holds for the threshold of each detector of a bundle."""

    keep: float = Field(gt=0, lt=1)
    """The share of normal images that is to be kept."""
    confidence: float = Field(ge=0, lt=1)
    certified: bool
    images: int
    patients: int
    unidentified: int = 0
    """Images with no patient id. Each is counted as a patient."""
    patients_needed: int
    """The fewest calibration patients that can certify `keep` at `confidence`."""
    rank: int
    """The threshold is the `rank`-th largest reference score."""
    seed: int
    catch: float | None = None
    """If set, the threshold flags this share of some OOD images instead, and `keep` is measured."""

    def __str__(self) -> str:
        flagged, confidence = f"{100 * (1 - self.keep):.4g}%", f"{100 * self.confidence:.4g}%"
        if self.certified:
            caveat = (
                f" This assumes that the {self.unidentified:,} images with no patient id are of "
                "as many patients; if not, calibrate with a group column."
            )
            return (
                f"With {confidence} confidence, at most {flagged} of normal images are flagged, "
                f"averaged over new patients like the {self.patients:,} used for calibration."
            ) + (caveat if self.unidentified else "")
        if self.catch:
            return (
                f"Not certified: the threshold was set to catch {100 * self.catch:.4g}% of the OOD "
                f"images given, and flags about {flagged} of normal images."
            )
        plain = (
            f"The threshold is a plain quantile of {self.images:,} calibration images: it flags "
            f"about {self.rank / (self.images + 1):.1%} of normal images, and may flag more."
        )
        if self.confidence == 0:
            return f"Not certified, as asked. {plain}"
        return (
            f"Not certified: promising {flagged} at {confidence} confidence takes "
            f"{self.patients_needed} patients, and there are {self.patients}. {plain}"
        )


class Threshold:
    """A cut through the reference scores: one image of each patient, or all if not certified."""

    def __init__(self, reference: Array, value: float) -> None:
        self.reference = np.sort(reference)
        self.value = value

    @classmethod
    def at_rank(cls, reference: Array, rank: int) -> Self:
        return cls(reference, float(np.sort(reference)[-rank]))

    def flags(self, scores: Array) -> Array:
        """Scores strictly above the threshold, and those that are not numbers."""
        return ~(scores <= self.value)

    def p_values(self, scores: Array) -> Array:
        """The share of normal images that score at least as high, counting the image itself."""
        count = len(self.reference)
        at_least = count - np.searchsorted(self.reference, scores, side="left")
        p_values: Array = (1 + at_least) / (count + 1)
        return p_values
