"""Out-of-distribution scores: arrays in, scores out. Higher is stranger, everywhere."""

from detectors.activations import FEATURES, LOGITS, Activations, Array, Need, TrainingSet
from detectors.detector import Detector, FittedDetector, Scores, State
from detectors.energy import Energy
from detectors.fusion import Fusion
from detectors.knn import KNN
from detectors.mds import MDS
from detectors.msp import MSP

DETECTORS: dict[str, type[Detector]] = {
    "fusion": Fusion,
    "msp": MSP,
    "energy": Energy,
    "mds": MDS,
    "knn": KNN,
}

__all__ = [
    "DETECTORS",
    "FEATURES",
    "LOGITS",
    "Activations",
    "Array",
    "Detector",
    "FittedDetector",
    "Need",
    "Scores",
    "State",
    "TrainingSet",
]
