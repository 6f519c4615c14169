"""Entropy of the prediction, in nats (a baseline of Vasiliuk et al., arXiv:2306.13528).

    score = -sum_c p_c log p_c

For a multilabel model, it is the mean of the findings' binary entropies.
"""

import numpy as np

from detectors.activations import LOGITS, Activations
from detectors.detector import Detector, Scores, State
from detectors.logits import log_softmax


class Entropy(Detector):
    needs = (LOGITS,)

    def score(self, activations: Activations, state: State) -> Scores:
        logits = activations[LOGITS]
        choices = np.dstack([logits, 0 * logits]) if activations.multilabel else logits[:, None]
        logs = log_softmax(choices)
        return Scores(-(np.exp(logs) * logs).sum(axis=2).mean(axis=1))
