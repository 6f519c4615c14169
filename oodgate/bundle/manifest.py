"""All of a bundle that is not an array or a graph."""

from datetime import datetime

from pydantic import JsonValue

from oodgate.bundle.charts import Chart
from oodgate.heat import HeatScale
from oodgate.imaging import Recipe
from oodgate.record import Record
from oodgate.runtime import Device, GraphEntry, Precision, Task
from oodgate.threshold import Promise
from oodgate.verdict import NO_CLASS

FORMAT_VERSION = 1
MODEL = "model"  # among a bundle's graphs; the others are its companions


class DetectorEntry(Record):
    settings: dict[str, JsonValue]
    threshold: float


class Manifest(Record):
    created: datetime
    replaces: str | None
    """The id of the bundle that this one was recalibrated from."""
    task: Task
    classes: tuple[str, ...]
    preprocessing: Recipe
    graphs: dict[str, GraphEntry]
    detector: str
    """The one that decides the verdict."""
    detectors: dict[str, DetectorEntry]
    promise: Promise
    charts: tuple[Chart, ...]
    fewest_slices: int | None = None
    """In any calibration study, where a 2D model judges those."""
    heat: HeatScale | None
    training_images: int
    accuracy: float | None
    """Of the classifier on the labelled calibration images."""
    calibrated_on: Device
    versions: dict[str, str]

    @property
    def precision(self) -> Precision:
        return self.graphs[MODEL].precision if self.graphs else Precision.FP32

    @property
    def decision_threshold(self) -> float | None:
        return self.graphs[MODEL].decision_threshold if self.graphs else None

    @property
    def labels(self) -> tuple[str, ...]:
        """What the log, the metrics and the charts tell verdicts apart by."""
        return self.classes if self.task.classifies else (NO_CLASS,)
