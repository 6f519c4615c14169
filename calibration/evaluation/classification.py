"""How right the classifier is, on some of a set's labelled images."""

import warnings

import numpy as np
from sklearn.metrics import cohen_kappa_score, precision_recall_fscore_support, roc_auc_score

from calibration.evaluation.results import Classification
from calibration.evaluation.scored import ScoredSet
from detectors import Array


def classify(scored: ScoredSet, chosen: Array) -> Classification | None:
    """A multilabel answer is right only if each finding is. Its kappa is over all findings."""
    rows = chosen & scored.labelled
    if not rows.any():
        return None
    found = scored.found.activations
    truth, answers, probabilities = (
        scored.truth[rows],
        scored.answers[rows],
        found.probabilities[rows],
    )
    occurring = np.flatnonzero((truth | answers).any(axis=0)) if truth.any() else [0]
    by_class = [
        precision_recall_fscore_support(
            truth[:, c], answers[:, c], average="binary", zero_division=0
        )[:3]
        for c in occurring
    ]
    precision, recall, f1 = np.mean(by_class, axis=0)
    both_ways = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    aucs = [roc_auc_score(truth[:, c], probabilities[:, c]) for c in both_ways]
    with warnings.catch_warnings(action="ignore"):  # kappa is 0/0 where all agree on one class
        kappa = cohen_kappa_score(
            *(a.ravel() if found.multilabel else a.argmax(axis=1) for a in (truth, answers))
        )
    return Classification(
        images=int(rows.sum()),
        accuracy=scored.correct[rows].mean(),
        auc=np.mean(aucs) if aucs else None,
        f1=f1,
        recall=recall,
        precision=precision,
        kappa=kappa if np.isfinite(kappa) else None,
    )
