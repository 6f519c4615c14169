"""ONNX: read a classifier, find its taps, append the pooling, and run it."""

from oodgate.runtime.card import ModelCard, Task
from oodgate.runtime.classifier import Classifier
from oodgate.runtime.network import Batching, Network
from oodgate.runtime.precision import Precision
from oodgate.runtime.session import Device
from oodgate.runtime.taps import Tap

__all__ = ["Batching", "Classifier", "Device", "ModelCard", "Network", "Precision", "Tap", "Task"]
