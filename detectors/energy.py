"""Free energy of the logits (Liu et al., arXiv:2010.03759).

    score = -T log sum_c exp(z_c / T)

Each finding of a multilabel model is a two-class problem of its own, so their energies add:

    score = -T sum_c log(1 + exp(z_c / T))
"""

import numpy as np
from pydantic import PositiveFloat

from detectors.activations import LOGITS, Activations
from detectors.detector import Detector, Scores, State


class Energy(Detector):
    needs = (LOGITS,)

    temperature: PositiveFloat = 1.0

    def score(self, activations: Activations, state: State) -> Scores:
        logits = activations[LOGITS] / self.temperature
        if activations.multilabel:
            return Scores(-self.temperature * np.logaddexp(0, logits).sum(axis=1))
        return Scores(-self.temperature * np.logaddexp.reduce(logits, axis=1))
