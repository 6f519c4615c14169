"""ONNX: read a model, find its taps, append the pooling, and run it."""

from oodgate.runtime.card import ModelCard, Task
from oodgate.runtime.model import Model
from oodgate.runtime.network import Network
from oodgate.runtime.opening import open_runner
from oodgate.runtime.precision import Precision
from oodgate.runtime.runner import Runner
from oodgate.runtime.session import Device
from oodgate.runtime.tapped import Batching, ModelEntry, Tapped
from oodgate.runtime.taps import Tap

__all__ = [
    "Batching",
    "Device",
    "Model",
    "ModelCard",
    "ModelEntry",
    "Network",
    "Precision",
    "Runner",
    "Tap",
    "Tapped",
    "Task",
    "open_runner",
]
