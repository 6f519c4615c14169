"""Detectors by name: the built-in ones, and those that installed packages add."""

import re
from importlib.metadata import entry_points

from detectors.ash import ASH
from detectors.detector import Detector
from detectors.dice import DICE
from detectors.dropout import Dropout
from detectors.energy import Energy
from detectors.ensemble import Ensemble
from detectors.entropy import Entropy
from detectors.fdbd import FDBD
from detectors.fusion import Fusion
from detectors.g_odin import GODIN
from detectors.gen import GEN
from detectors.gl_mcm import GLMCM
from detectors.ihf_mah import IHFMahalanobis
from detectors.ihf_nn import IHFNearest
from detectors.klm import KLM
from detectors.knn import KNN
from detectors.mc_dropout import MCDropout
from detectors.mcm import MCM
from detectors.mds import MDS
from detectors.mdsens import MDSEns
from detectors.mls import MLS
from detectors.mood_1 import MOOD1
from detectors.msp import MSP
from detectors.nnguide import NNGuide
from detectors.odin import ODIN
from detectors.openmax import OpenMax
from detectors.rankfeat import RankFeat
from detectors.react import ReAct
from detectors.relation import Relation
from detectors.residual import Residual
from detectors.rmds import RMDS
from detectors.roughness import Roughness
from detectors.scale import SCALE
from detectors.she import SHE
from detectors.svd import SVD
from detectors.tempscale import TempScale
from detectors.training import UnsupportedError
from detectors.vim import ViM
from detectors.volume import Volume
from detectors.volume_fusion import VolumeFusion

ENTRY_POINT_GROUP = "oodgate.detectors"

DETECTORS: dict[str, type[Detector]] = {
    "fusion": Fusion,
    "msp": MSP,
    "mls": MLS,
    "energy": Energy,
    "entropy": Entropy,
    "tempscale": TempScale,
    "gen": GEN,
    "klm": KLM,
    "openmax": OpenMax,
    "mds": MDS,
    "rmds": RMDS,
    "knn": KNN,
    "she": SHE,
    "residual": Residual,
    "vim": ViM,
    "react": ReAct,
    "ash": ASH,
    "scale": SCALE,
    "dice": DICE,
    "fdbd": FDBD,
    "nnguide": NNGuide,
    "relation": Relation,
    "dropout": Dropout,
    "mdsens": MDSEns,
    "odin": ODIN,
    "rankfeat": RankFeat,
    "ihf-nn": IHFNearest,
    "ihf-mah": IHFMahalanobis,
    "roughness": Roughness,
    "svd": SVD,
    "volume": Volume,
    "ensemble": Ensemble,
    "mc-dropout": MCDropout,
    "g-odin": GODIN,
    "mood-1": MOOD1,
    "mcm": MCM,
    "gl-mcm": GLMCM,
}


def detector_names() -> list[str]:
    """A package's name is also part of a file's name and of a metric's label, so it is plain."""
    added = sorted(entry_points(group=ENTRY_POINT_GROUP).names - DETECTORS.keys())
    return [*DETECTORS, *(name for name in added if re.fullmatch(r"[a-z0-9_-]+", name))]


def find_detector(name: str, volumes: bool = False) -> type[Detector]:
    """A package is imported only once its detector is asked for."""
    if name in DETECTORS:
        return VolumeFusion if volumes and name == "fusion" else DETECTORS[name]
    if name not in detector_names():
        raise UnsupportedError("no installed package has a detector of that name")
    try:
        found = entry_points(group=ENTRY_POINT_GROUP)[name].load()
    except Exception as error:
        raise UnsupportedError(f"its package does not load: {error!r}") from error
    if not (isinstance(found, type) and issubclass(found, Detector)):
        raise UnsupportedError("its entry point is not a subclass of detectors.Detector")
    return found
