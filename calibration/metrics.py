"""How well scores tell out-of-distribution images from normal ones. Higher is stranger."""

import numpy as np

from detectors import Array

_ROUNDING = 1e-9


def auroc(normal: Array, ood: Array) -> float:
    return float(detection_metrics(normal, ood)["auroc"][0])


def fpr95(normal: Array, ood: Array) -> float:
    """The share of OOD images that are accepted when 95% of the normal ones are kept."""
    return float(detection_metrics(normal, ood)["fpr95"][0])


def detection_metrics(normal: Array, ood: Array, counts: Array | None = None) -> dict[str, Array]:
    """(draws,) for each metric. `counts` says how often each draw takes each image, normal first.

    `fpr95_openmibood` is the share of normal images that are flagged when 95% of the OOD ones are
    caught. The areas are trapezoidal, as OpenMIBOOD's are, so an AUPR is not an average precision.
    """
    false, true = flagged_counts(normal, ood, counts)
    false_rate, true_rate = false / false[:, -1:], true / true[:, -1:]
    aupr_out = _area_under_precision(true, false)
    aupr_in = _area_under_precision(*((n[:, -1:] - n)[:, ::-1] for n in (false, true)))
    return {
        "auroc": np.asarray(np.trapezoid(true_rate, false_rate)),
        "fpr95": 1 - np.where(false_rate <= 0.05 + _ROUNDING, true_rate, 0).max(axis=1),
        "fpr95_openmibood": np.where(true_rate >= 0.95 - _ROUNDING, false_rate, 1).min(axis=1),
        "aupr_in": aupr_in,
        "aupr_out": aupr_out,
        "aupr_harmonic": 2 * aupr_in * aupr_out / (aupr_in + aupr_out),
    }


def flagged_counts(normal: Array, ood: Array, counts: Array | None = None) -> tuple[Array, Array]:
    """(draws, thresholds): the normal and the OOD images flagged, as the threshold falls."""
    scores = np.concatenate([normal, ood])
    order = np.argsort(-scores)
    last_of_ties = np.append(np.diff(scores[order]) != 0, True)
    taken = (np.ones((1, len(scores))) if counts is None else counts)[:, order]
    false, true = (
        np.pad((taken * side).cumsum(axis=1)[:, last_of_ties], [(0, 0), (1, 0)])
        for side in (order < len(normal), order >= len(normal))
    )
    return false, true


def _area_under_precision(hits: Array, others: Array) -> Array:
    precision = np.divide(hits, hits + others, out=np.ones(hits.shape), where=hits + others > 0)
    return np.asarray(np.trapezoid(precision, hits / hits[:, -1:]))
