"""The stress test: how accuracy falls and flags rise as normal images are spoiled."""

import numpy as np

from calibration.evaluation.corruptions import CORRUPTIONS, Corruption
from calibration.evaluation.results import StressLevel
from calibration.evaluation.scored import ScoredSet, answers_of
from calibration.extraction import Track
from calibration.reading import Row
from detectors import Array
from oodgate.bundle import Bundle
from oodgate.imaging import Intensity, Limits, decode
from oodgate.runtime import Network

IMAGES = 100


def stress(
    bundle: Bundle, network: Network, normal: ScoredSet, limits: Limits, track: Track
) -> dict[str, list[StressLevel]]:
    name, preprocessing = bundle.manifest.detector, bundle.manifest.preprocessing
    fitted, threshold = bundle.detectors[name], bundle.threshold(name)
    rows = normal.found.rows[:IMAGES]  # which are in the order of a hash
    tensors = np.stack([preprocessing(decode(row.sample.read(limits), limits)) for row in rows])
    black, span = preprocessing.unit_range(tensors)
    pixels = ((tensors - black) / span).clip(0, 1)
    clean = normal.answers[:IMAGES]
    truth, labelled = normal.truth[:IMAGES], normal.labelled[:IMAGES]

    def level(strength: float, spoiled: Array) -> StressLevel:
        rule = preprocessing.intensity
        spoiled = np.stack(
            [_levelled(rule, *each) for each in zip(rows, pixels, spoiled, strict=True)]
        )
        found = network((black + span * spoiled).astype(np.float32), [fitted.detector])
        flagged, answers = threshold.flags(fitted.score(found).values), answers_of(found)
        same, right = (answers == clean).all(axis=1), (answers == truth).all(axis=1)[labelled]
        return StressLevel(
            strength=strength,
            flagged=flagged.mean(),
            accuracy=right.mean() if labelled.any() else None,
            unchanged=same.mean(),
            silent_changes=np.mean(~same & ~flagged),
        )

    untouched = level(0, pixels)
    results = {kind: [untouched] for kind in CORRUPTIONS}
    steps = [(kind, c, strength) for kind, c in CORRUPTIONS.items() for strength in c.strengths]
    for kind, corruption, strength in track(steps, "stress"):
        results[kind].append(level(strength, _spoiled(pixels, corruption, strength)))
    return results


def _levelled(intensity: Intensity, row: Row, clean: Array, spoiled: Array) -> Array:
    """A rule that goes by an image's own values undoes a part of the harm, in serving too."""
    if intensity.rule == "window" or (intensity.rule == "auto" and row.displayed):
        return spoiled
    if intensity.rule == "zscore":
        was, now = (v.mean() + v.std() * np.array([0, 1]) for v in (clean, spoiled))
    else:
        was, now = (np.percentile(v, intensity.bounds or (0, 100)) for v in (clean, spoiled))
    levelled: Array = was[0] + (spoiled - now[0]) * np.ptp(was) / (np.ptp(now) or 1)
    return levelled if intensity.rule == "zscore" else levelled.clip(0, 1)


def _spoiled(images: Array, corruption: Corruption, strength: float) -> Array:
    """An image has one seed at each strength, and a grey one stays grey."""
    spoiled = np.empty_like(images)
    for seed, pixels in enumerate(images):
        grey = np.ptp(pixels, axis=0).max() < 1e-4
        rng = np.random.default_rng(seed)
        spoiled[seed] = corruption.apply(pixels[:1] if grey else pixels, strength, rng)
    return spoiled.clip(0, 1)
