"""Probes, which show whether a bundle scores here as it did where it was calibrated."""

import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detectors import LOGITS, Activations, Array, FittedDetector, Scores
from oodgate.bundle.bundle import Bundle, damage_error, reporting_damage
from oodgate.errors import BundleError
from oodgate.imaging import Preprocessing
from oodgate.imaging.probes import probe_tensors
from oodgate.runtime import Device, Runner

logger = logging.getLogger("oodgate")

# A score may move by a share of the calibration scores' deviation, plus a share of its own size.
_SHARE_OF_DEVIATION, _SHARE_OF_SIZE = 0.01, 0.001


class CheckedRunner(NamedTuple):
    """A runner whose probes gave their stored scores, and how long that check took."""

    runner: Runner
    seconds: float


def open_checked_runner(bundle: Bundle, device: Device, threads: int = 0) -> CheckedRunner:
    """Open a runner of the bundle's model, and check the probes on it.

    If `auto` chose a GPU and the probes fail there, this warns and tries the CPU.
    """
    runner = bundle.runner(device, threads)
    start = time.monotonic()
    try:
        check_probes(runner, bundle)
    except BundleError as error:
        if device is not Device.AUTO or runner.device is not Device.CUDA:
            raise
        reason = f"the probes failed on the GPU: {error}"
    else:
        return CheckedRunner(runner, time.monotonic() - start)
    del runner  # which frees the GPU's memory
    on_cpu = open_checked_runner(bundle, Device.CPU, threads)
    on_cpu.runner.cpu_fallback_reason = reason
    logger.warning("Running on the CPU, which is far slower, since %s", reason)
    return on_cpu


def run_probes(runner: Runner, detectors: Mapping[str, FittedDetector]) -> dict[str, Array]:
    """Return the probe images' logits and scores, as a bundle stores them."""
    activations, scores = _score_probes(runner, detectors)
    by_detector = {f"score/{name}": each.values for name, each in scores.items()}
    return {"logits": activations[LOGITS]} | by_detector


@reporting_damage()
def check_probes(runner: Runner, bundle: Bundle) -> None:
    """Raise `BundleError` unless the probe images give their stored logits and scores.

    Each part that serving uses runs here once, so that none fails first on a user's image.
    """
    activations, scores = _score_probes(runner, bundle.detectors)
    logits, labels = bundle.probes["logits"], bundle.manifest.labels
    _check_unmoved("logits", activations[LOGITS], logits, np.nan_to_num(logits), runner, bundle)
    if logits.shape[1] != len(labels):
        raise damage_error(f"its model has {logits.shape[1]} classes, but it names {len(labels)}")
    for name, current in scores.items():
        normal, stored = bundle.calibration.scores[name], bundle.probes[f"score/{name}"]
        _check_unmoved(name, current.values, stored, normal.values, runner, bundle)
        if current.witnesses.keys() != normal.witnesses.keys():
            raise damage_error(f"{name} has other witnesses than it was calibrated with")
    if isinstance(runner.preprocessing, Preprocessing):
        _check_byte_input(runner, runner.preprocessing)
    if heat := bundle.manifest.heat:
        probe, locator = probe_tensors(runner.preprocessing)[:1], bundle.detectors[heat.detector]
        runner.run_spatially(
            probe if runner.takes_studies else probe[0], [locator.detector], locator
        )


def _score_probes(
    runner: Runner, detectors: Mapping[str, FittedDetector]
) -> tuple[Activations, dict[str, Scores]]:
    with np.errstate(all="ignore"):
        probes = probe_tensors(runner.preprocessing)
        activations = runner.run_tensors(probes, [fitted.detector for fitted in detectors.values()])
        return activations, {name: fitted.score(activations) for name, fitted in detectors.items()}


def _check_unmoved(
    name: str, current: Array, stored: Array, normal: Array, runner: Runner, bundle: Bundle
) -> None:
    """Compare values with the stored ones. The spread of `normal` sets how far they may move."""
    if current.shape != stored.shape:
        raise damage_error(f"its probes' {name} has the shape {stored.shape}, not {current.shape}")
    slack = _SHARE_OF_DEVIATION * normal.std()
    if not np.allclose(current, stored, rtol=_SHARE_OF_SIZE, atol=slack, equal_nan=True):
        manifest, moved = bundle.manifest, np.abs(current - stored).max()
        runtime = f"ONNX Runtime {manifest.versions['onnxruntime']}"
        if "openvino" in manifest.versions:
            runtime = f"OpenVINO {manifest.versions['openvino']}"
        raise BundleError(
            f"the bundle's {name} on its probe images moved by {moved:.3g} on "
            f"{runner.device}, so its threshold would not hold. It was made on "
            f"{manifest.calibrated_on} with {runtime}: use those, or calibrate again here"
        )


def _check_byte_input(runner: Runner, preprocessing: Preprocessing) -> None:
    """Check the graph's uint8 input, which most images take. The probes take its float input."""
    shape = 1, *preprocessing.size, preprocessing.channels
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    from_bytes = runner.run_tensors(pixels, [])[LOGITS]
    from_floats = runner.run_tensors(preprocessing.to_tensor(pixels), [])[LOGITS]
    slack = _SHARE_OF_DEVIATION * np.abs(np.nan_to_num(from_floats)).max()
    if not np.allclose(from_bytes, from_floats, atol=slack, equal_nan=True):
        raise BundleError(
            f"on {runner.device}, the model answers differently for the same image "
            "in bytes and in floats: use another --device"
        )
