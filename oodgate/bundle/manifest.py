"""All of a bundle that is not an array or a graph."""

from datetime import datetime

from pydantic import JsonValue

from oodgate.bundle.charts import Chart
from oodgate.imaging import Preprocessing
from oodgate.record import Record
from oodgate.runtime import Batching, Device, Precision, Tap, Task
from oodgate.threshold import Promise

FORMAT_VERSION = 1
MODEL, GRADIENT = "model", "gradient"  # the names of a bundle's graphs


class GraphEntry(Record):
    batching: Batching
    precision: Precision = Precision.FP32
    taps: dict[str, Tap]


class DetectorEntry(Record):
    settings: dict[str, JsonValue]
    threshold: float


class Manifest(Record):
    created: datetime
    replaces: str | None
    """The id of the bundle that this one was recalibrated from."""
    task: Task
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    graphs: dict[str, GraphEntry]
    detector: str
    """The one that decides the verdict."""
    detectors: dict[str, DetectorEntry]
    promise: Promise
    charts: tuple[Chart, ...]
    training_images: int
    accuracy: float | None
    """Of the classifier on the labelled calibration images."""
    calibrated_on: Device
    versions: dict[str, str]

    @property
    def precision(self) -> Precision:
        return self.graphs[MODEL].precision
