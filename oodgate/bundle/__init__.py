"""The bundle: a folder with all that a guard needs."""

from oodgate.bundle.bundle import FINGERPRINTED, Bundle, CalibrationScores
from oodgate.bundle.charts import Chart, Cut
from oodgate.bundle.manifest import FORMAT_VERSION, DetectorEntry, Manifest
from oodgate.bundle.storage import check_destination, load_bundle, save_bundle

__all__ = [
    "FINGERPRINTED",
    "FORMAT_VERSION",
    "Bundle",
    "CalibrationScores",
    "Chart",
    "Cut",
    "DetectorEntry",
    "Manifest",
    "check_destination",
    "load_bundle",
    "save_bundle",
]
