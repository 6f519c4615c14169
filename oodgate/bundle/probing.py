"""Probes show whether a bundle scores here as it did where it was calibrated."""

from collections.abc import Mapping

import numpy as np

from detectors import LOGITS, Array, FittedDetector
from oodgate.bundle.bundle import Bundle
from oodgate.errors import BundleError
from oodgate.imaging import Preprocessing
from oodgate.imaging.probes import probe_tensors
from oodgate.runtime import Runner

# A score may move by these shares of the calibration scores' deviation and of its own size.
_OF_DEVIATION, _OF_SIZE = 0.01, 0.001


def run_probes(runner: Runner, detectors: Mapping[str, FittedDetector]) -> dict[str, Array]:
    activations = runner(
        probe_tensors(runner.preprocessing), [d.detector for d in detectors.values()]
    )
    with np.errstate(all="ignore"):
        scores = {name: fitted.score(activations).values for name, fitted in detectors.items()}
    return {"logits": activations[LOGITS], **scores}


def check_probes(runner: Runner, bundle: Bundle) -> None:
    for name, here in run_probes(runner, bundle.detectors).items():
        stored = bundle.probes[name]
        normal = stored if name == "logits" else bundle.calibration.scores[name].values
        slack = _OF_DEVIATION * np.nan_to_num(normal).std()
        if not np.allclose(here, stored, rtol=_OF_SIZE, atol=slack, equal_nan=True):
            manifest, moved = bundle.manifest, np.abs(here - stored).max()
            raise BundleError(
                f"the bundle's {name} on its probe images moved by {moved:.3g} on this "
                f"{runner.device}, so its threshold would not hold. It was made on "
                f"{manifest.calibrated_on} with ONNX Runtime {manifest.versions['onnxruntime']}: "
                "use those, or calibrate again here"
            )
    if isinstance(runner.preprocessing, Preprocessing):
        _check_bytes(runner, runner.preprocessing)


def _check_bytes(runner: Runner, preprocessing: Preprocessing) -> None:
    """The probes are floats, and most images take the graph's other input."""
    shape = 1, *preprocessing.size, preprocessing.channels
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    found, expected = (runner(x, [])[LOGITS] for x in (pixels, preprocessing.normalised(pixels)))
    slack = _OF_DEVIATION * np.abs(np.nan_to_num(expected)).max()
    if not np.allclose(found, expected, atol=slack, equal_nan=True):
        raise BundleError(
            f"on this {runner.device}, the model answers differently for the same image "
            "in bytes and in floats: use another --device"
        )
