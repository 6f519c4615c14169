"""Synthetic activations: Gaussian classes, for any needs."""

import numpy as np

from detectors import LOGITS, Activations, TrainingSet


def draw(needs, count, seed, *, width=12, strange=False, multilabel=False):
    """Activations and classes. Strange ones lie far from each class and get unsure logits."""
    rng = np.random.default_rng(seed)
    classes = np.arange(count) % 3
    centres = 3 + np.random.default_rng(99).normal(0, 1, (3, width))
    arrays = {
        need: rng.normal(centres[classes], 3 if strange else 0.3).astype(np.float32)
        for need in sorted(needs)
    }
    logits = rng.normal(0 if strange else 8 * np.eye(3)[classes] - 2, 0.5, (count, 3))
    return Activations(arrays | {LOGITS: logits.astype(np.float32)}, multilabel), classes


def training_set(needs, count=150, **options):
    return TrainingSet(*draw(needs, count, seed=0, **options), groups=np.arange(count) // 5)
