"""The manifest: everything in a bundle that is not an array or a graph."""

from datetime import datetime

from pydantic import JsonValue

from oodgate.baseline import Baseline
from oodgate.bundle.charts import Chart
from oodgate.drift import DriftEntry
from oodgate.heat_scale import HeatScale
from oodgate.imaging import AnyPreprocessing
from oodgate.record import Record
from oodgate.review_rule import ReviewRule
from oodgate.runtime import Device, ModelEntry, Precision, Task
from oodgate.runtime.companions import CompanionName
from oodgate.threshold import Promise
from oodgate.verdict import NO_CLASS

MODEL = "model"
"""The name of the tapped model among a bundle's graphs. The others are its companions."""


class DetectorEntry(Record):
    """One detector's settings, and the score above which it flags an image."""

    settings: dict[str, JsonValue]
    threshold: float


class Manifest(Record):
    """The description of a bundle: its model, its detectors, and what calibration established."""

    # A field that is added needs a value under which earlier bundles judge as they did. Give it
    # as a default here, or in `migrations.py`.

    created: datetime
    replaces: str | None
    """The id of the bundle that this one was recalibrated from."""
    task: Task
    classes: tuple[str, ...]
    preprocessing: AnyPreprocessing
    model: ModelEntry | None
    """None for a guard that has no model."""
    companions: tuple[CompanionName, ...]
    """The further graphs that its detectors run."""
    detector: str
    """The name of the detector that decides the verdict."""
    detectors: dict[str, DetectorEntry]
    promise: Promise
    review: ReviewRule | None = None
    """The rule for doubtful predictions. With None, the flag alone decides what is reviewed."""
    baseline: Baseline | None = None
    """The classifier's figures at calibration. None without a classifier or without labels."""
    baseline_from: str | None = None
    """The id of the earlier bundle whose baseline this one keeps, since the model had got worse."""
    charts: tuple[Chart, ...]
    drift: DriftEntry | None = None
    """None if the bundle has no drift model, and so gives no drift notice."""
    fewest_slices: int | None
    """The number of slices in the shortest calibration study. None unless images are studies."""
    heat: HeatScale | None
    """The scale of the heat maps. None if no detector gives one."""
    training_images: int
    accuracy: float | None
    """The classifier's accuracy on the labelled calibration images. None if there were none."""
    calibrated_on: Device
    versions: dict[str, str]
    """The versions of Python and of the libraries that calibration ran with."""

    @property
    def may_be_unfit(self) -> bool:
        """Whether the model did worse on the images that it was recalibrated on than before."""
        return self.baseline_from is not None

    @property
    def precision(self) -> Precision:
        return self.model.precision if self.model else Precision.FP32

    @property
    def decision_threshold(self) -> float | None:
        return self.model.decision_threshold if self.model else None

    @property
    def cut_on_doubt(self) -> float | None:
        """The doubt from which a prediction is reviewed, or None if none is reviewed for doubt."""
        return self.review.cut if self.review else None

    @property
    def graph_names(self) -> tuple[str, ...]:
        return (MODEL, *self.companions) if self.model else ()

    @property
    def labels(self) -> tuple[str, ...]:
        """The values that `Verdict.label` can have, by which the log, metrics and charts group."""
        return self.classes if self.task.classifies else (NO_CLASS,)
