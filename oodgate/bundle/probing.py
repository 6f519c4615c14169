"""Probes show whether a bundle scores here as it did where it was calibrated."""

from collections.abc import Mapping

import numpy as np

from detectors import LOGITS, Activations, Array, FittedDetector, Scores
from oodgate.bundle.bundle import Bundle, blamed_on_bundle, damaged
from oodgate.errors import BundleError
from oodgate.imaging import Preprocessing
from oodgate.imaging.probes import probe_tensors
from oodgate.runtime import Runner

# A score may move by these shares of the calibration scores' deviation and of its own size.
_OF_DEVIATION, _OF_SIZE = 0.01, 0.001


def run_probes(runner: Runner, detectors: Mapping[str, FittedDetector]) -> dict[str, Array]:
    found, scores = _scored(runner, detectors)
    return {"logits": found[LOGITS]} | {f"score/{n}": s.values for n, s in scores.items()}


@blamed_on_bundle()
def check_probes(runner: Runner, bundle: Bundle) -> None:
    """Each part that serving uses runs here once, so that none fails first on a user's image."""
    found, scores = _scored(runner, bundle.detectors)
    logits, labels = bundle.probes["logits"], bundle.manifest.labels
    _check_unmoved("logits", found[LOGITS], logits, np.nan_to_num(logits), runner, bundle)
    if logits.shape[1] != len(labels):
        raise damaged(f"its model has {logits.shape[1]} classes, and it names {len(labels)}")
    for name, here in scores.items():
        normal, stored = bundle.calibration.scores[name], bundle.probes[f"score/{name}"]
        _check_unmoved(name, here.values, stored, normal.values, runner, bundle)
        if here.witnesses.keys() != normal.witnesses.keys():
            raise damaged(f"{name} has other witnesses than it was calibrated with")
    if isinstance(runner.preprocessing, Preprocessing):
        _check_bytes(runner, runner.preprocessing)
    if heat := bundle.manifest.heat:
        probe, locator = probe_tensors(runner.preprocessing)[:1], bundle.detectors[heat.detector]
        runner.examine(probe if runner.takes_studies else probe[0], [locator.detector], locator)


def _scored(
    runner: Runner, detectors: Mapping[str, FittedDetector]
) -> tuple[Activations, dict[str, Scores]]:
    with np.errstate(all="ignore"):
        probes = probe_tensors(runner.preprocessing)
        found = runner.on_tensors(probes, [fitted.detector for fitted in detectors.values()])
        return found, {name: fitted.score(found) for name, fitted in detectors.items()}


def _check_unmoved(
    name: str, here: Array, stored: Array, normal: Array, runner: Runner, bundle: Bundle
) -> None:
    if here.shape != stored.shape:
        raise damaged(f"its probes' {name} has the shape {stored.shape}, not {here.shape}")
    if not np.allclose(here, stored, _OF_SIZE, _OF_DEVIATION * normal.std(), equal_nan=True):
        manifest, moved = bundle.manifest, np.abs(here - stored).max()
        raise BundleError(
            f"the bundle's {name} on its probe images moved by {moved:.3g} on this "
            f"{runner.device}, so its threshold would not hold. It was made on "
            f"{manifest.calibrated_on} with ONNX Runtime {manifest.versions['onnxruntime']}: "
            "use those, or calibrate again here"
        )


def _check_bytes(runner: Runner, preprocessing: Preprocessing) -> None:
    """The probes are floats, and most images take the graph's other input."""
    shape = 1, *preprocessing.size, preprocessing.channels
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    forms = pixels, preprocessing.normalised(pixels)
    found, expected = (runner.on_tensors(form, [])[LOGITS] for form in forms)
    slack = _OF_DEVIATION * np.abs(np.nan_to_num(expected)).max()
    if not np.allclose(found, expected, atol=slack, equal_nan=True):
        raise BundleError(
            f"on this {runner.device}, the model answers differently for the same image "
            "in bytes and in floats: use another --device"
        )
