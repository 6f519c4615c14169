"""An out-of-distribution guard for medical image classifiers.

verdict = Guard.load("bundle").predict("cell.png")
"""

import os

from oodgate.errors import (
    BundleError,
    Cause,
    DataError,
    ModelError,
    OodgateError,
    OptionError,
    RefusalError,
    SetupError,
)
from oodgate.guard import Explanation, Guard, Segmentation
from oodgate.imaging import Limits
from oodgate.verdict import Verdict

__version__ = "0.1.0"

# Both libraries report usage unless told otherwise before they load, which none of the imports
# above makes them do. BentoML takes this spelling only.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["BENTOML_DO_NOT_TRACK"] = "True"

__all__ = [
    "BundleError",
    "Cause",
    "DataError",
    "Explanation",
    "Guard",
    "Limits",
    "ModelError",
    "OodgateError",
    "OptionError",
    "RefusalError",
    "Segmentation",
    "SetupError",
    "Verdict",
]
