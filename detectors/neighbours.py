"""Exact nearest-neighbour search among features of unit length."""

import numpy as np

from detectors.activations import Array

_PAIRS_AT_ONCE = 2**22  # 32 MiB of similarities, however large the bank


def unit_length(features: Array) -> Array:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    scaled: Array = features / np.where(lengths > 0, lengths, 1)
    return scaled


def neighbour_distance(queries: Array, bank: Array, k: int = 1) -> Array:
    """(queries,): the squared distance from each row to its k-th nearest row of the bank."""
    k = min(k, len(bank))
    step = max(1, _PAIRS_AT_ONCE // len(bank))
    distances = np.empty(len(queries))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        similarity = np.partition(queries[rows] @ bank.T, -k, axis=1)[:, -k]
        distances[rows] = np.maximum(2 - 2 * similarity, 0)
    return distances
