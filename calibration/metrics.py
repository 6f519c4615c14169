"""How well scores tell out-of-distribution images from normal ones. Higher is stranger."""

import numpy as np
from sklearn.metrics import roc_auc_score

from detectors import Array


def auroc(normal: Array, ood: Array) -> float:
    is_ood = np.repeat([False, True], [len(normal), len(ood)])
    return float(roc_auc_score(is_ood, np.concatenate([normal, ood])))


def fpr95(normal: Array, ood: Array) -> float:
    """The share of OOD images that are accepted when 95% of the normal ones are kept."""
    return float(np.mean(ood <= np.quantile(normal, 0.95, method="inverted_cdf")))
