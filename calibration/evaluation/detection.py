"""Each detector on one OOD set, with intervals from a bootstrap of the patients."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from calibration.evaluation.results import Detection, Rates
from calibration.evaluation.scored import ScoredSet
from calibration.metrics import detection_metrics
from detectors import Array
from oodgate.threshold import Threshold

DRAWS = 500
FEWEST_PATIENTS = 5  # with fewer, a bootstrap of them would show almost no spread
_COUNTS_AT_ONCE = 2**21


def measure(
    normal: Sequence[ScoredSet], ood: ScoredSet, thresholds: Mapping[str, Threshold]
) -> dict[str, Detection]:
    """All detectors see the same draws."""
    sides = {n: (np.concatenate([s.scores[n] for s in normal]), ood.scores[n]) for n in thresholds}
    parts: dict[str, list[dict[str, Array]]] = {name: [] for name in thresholds}
    for counts in _draws([*normal, ood]):
        for name, threshold in thresholds.items():
            parts[name].append(_rates(*sides[name], threshold, counts))
    results = {}
    for name, (whole, *draws) in parts.items():
        intervals = {
            key: tuple(np.percentile(np.concatenate([part[key] for part in draws]), (2.5, 97.5)))
            for key in whole
        }
        for key, sets in (("miss_rate", [ood]), ("false_flag_rate", normal)):
            intervals[key] = _without_events(whole[key][0], sets) or intervals[key]
        results[name] = Detection(**{k: v[0] for k, v in whole.items()}, intervals=intervals)
    return results


def share_interval(scored: ScoredSet, chosen: Array) -> tuple[float, float]:
    """Of the share of the images that an (images,) mask chooses."""
    low, high = np.percentile(resampled_means([scored], chosen), (2.5, 97.5))
    return _without_events(chosen.mean(), [scored]) or (low, high)


def resampled_means(sets: Sequence[ScoredSet], *values: Array) -> Array:
    """(sets, draws): the mean of each set's (images,) values. Each call makes the same draws."""
    edges = np.cumsum([len(each) for each in values])[:-1]
    _, *means = (
        [c @ v / c.sum(axis=1) for c, v in zip(np.hsplit(counts, edges), values, strict=True)]
        for counts in _draws(sets)
    )
    return np.hstack(means)


def mean_rates(detections: Sequence[Detection]) -> Rates:
    means = {k: np.mean([getattr(d, k) for d in detections]) for k in Rates.model_fields}
    return Rates.model_validate(means)


def _without_events(rate: float, sets: Sequence[ScoredSet]) -> tuple[float, float] | None:
    """A bootstrap of a rate of 0 or 1 has no spread. Clopper and Pearson's bound has."""
    edge = 0.025 ** (1 / sum(s.patients.max() + 1 for s in sets))
    return {0.0: (0, 1 - edge), 1.0: (edge, 1)}.get(rate)


def _draws(sets: Sequence[ScoredSet]) -> Iterator[Array]:
    """(draws, images) counts: first of the sets as they are, then of resampled patients."""
    rng, images = np.random.default_rng(0), sum(len(s.patients) for s in sets)
    units = [
        s.patients if s.patients.max() + 1 >= FEWEST_PATIENTS else np.arange(len(s.patients))
        for s in sets
    ]
    yield np.ones((1, images))
    step = max(1, _COUNTS_AT_ONCE // images)
    for start in range(0, DRAWS, step):
        size, sizes = min(step, DRAWS - start), [unit.max() + 1 for unit in units]
        drawn = (rng.multinomial(n, np.full(n, 1 / n), size) for n in sizes)
        yield np.hstack([times[:, unit] for times, unit in zip(drawn, units, strict=True)])


def _rates(normal: Array, ood: Array, threshold: Threshold, counts: Array) -> dict[str, Array]:
    of_normal, of_ood = np.split(counts, [len(normal)], axis=1)
    return detection_metrics(normal, ood, counts) | {
        "miss_rate": of_ood @ ~threshold.flags(ood) / of_ood.sum(axis=1),
        "false_flag_rate": of_normal @ threshold.flags(normal) / of_normal.sum(axis=1),
    }
