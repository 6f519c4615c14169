"""An out-of-distribution guard for medical image classifiers.

verdict = Guard.load("bundle").predict("cell.png")
"""

import os

from oodgate.bundle import Manifest
from oodgate.data import Dataset
from oodgate.errors import (
    BundleError,
    DataError,
    ModelError,
    NotInBundleError,
    OodgateError,
    OptionError,
    RefusalCode,
    RefusalError,
    SetupError,
)
from oodgate.guard import Explanation, Guard, Segmentation
from oodgate.imaging import Limits, PreprocessingOptions
from oodgate.maps import HeatMap, Mask
from oodgate.runtime import Model, Task
from oodgate.threshold import Promise
from oodgate.verdict import Judgement, Opinion, Prediction, Verdict

__version__ = "0.1.0"

# Both libraries report usage unless told otherwise before they load, which none of the imports
# above makes them do. BentoML takes this spelling only.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["BENTOML_DO_NOT_TRACK"] = "True"

__all__ = [
    "BundleError",
    "DataError",
    "Dataset",
    "Explanation",
    "Guard",
    "HeatMap",
    "Judgement",
    "Limits",
    "Manifest",
    "Mask",
    "Model",
    "ModelError",
    "NotInBundleError",
    "OodgateError",
    "Opinion",
    "OptionError",
    "Prediction",
    "PreprocessingOptions",
    "Promise",
    "RefusalCode",
    "RefusalError",
    "Segmentation",
    "SetupError",
    "Task",
    "Verdict",
]
