"""Functions of (images, classes) logits that several methods share."""

import numpy as np

from detectors.activations import Array


def log_softmax(logits: Array) -> Array:
    logs: Array = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    return logs


def softmax(logits: Array) -> Array:
    probabilities: Array = np.exp(log_softmax(logits))
    return probabilities


def energy(logits: Array, multilabel: bool) -> Array:
    """(images,): minus the log-sum-exp. Each finding is a two-class problem, and those add."""
    total: Array = (
        np.logaddexp(0, logits).sum(axis=1) if multilabel else np.logaddexp.reduce(logits, axis=1)
    )
    return -total
