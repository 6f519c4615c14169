"""Three witnesses from one forward pass, each of which sees another kind of trouble.

    acquisition  the texture statistics of the early layers: another scanner, stain or protocol
    content      the features that the head reads: an unknown class
    spot         the strongest response anywhere in the early layers: a small artefact

    score = log sum_w weight_w exp(surprise_w)

A witness's raw score is a log distance. Its surprise is how rare that score is among the training
images, each scored by a fit that left its patient out. No OOD data is needed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat

from detectors.activations import FEATURES, Activations, Array, Need
from detectors.detector import Detector, Scores, State
from detectors.gaussians import Gaussians
from detectors.neighbours import neighbour_distance, unit_length
from detectors.surprise import Surprise
from detectors.training import TrainingSet

_LEAST_DISTANCE = 1e-9  # a training image lies at distance 0 from itself


@dataclass(frozen=True)
class _Witness:
    needs: tuple[Need, ...]
    scaling: Callable[[Array], Array] = unit_length
    by_class: bool = True
    with_neighbour: bool = False

    def features(self, activations: Activations) -> Array:
        return np.hstack([self.scaling(activations[need]) for need in self.needs])

    def fit(self, features: Array, classes: Array) -> State:
        gaussians = Gaussians.shrunk(features, classes if self.by_class else np.zeros_like(classes))
        return gaussians._asdict() | ({"bank": features} if self.with_neighbour else {})

    def raw_score(self, features: Array, state: State) -> Array:
        distances = [Gaussians(state["whitening"], state["means"]).distance(features)]
        if self.with_neighbour:
            distances.append(neighbour_distance(features, state["bank"]))
        score: Array = np.log(np.maximum(distances, _LEAST_DISTANCE)).sum(axis=0)
        return score


_WITNESSES = {
    "acquisition": _Witness((Need("stem"), Need("stem", "std"), Need("stage1"), Need("stage2"))),
    "content": _Witness((FEATURES,), with_neighbour=True),
    "spot": _Witness(
        (Need("stem", "max"), Need("early", "max"), Need("stage1", "max")),
        scaling=np.asarray,
        by_class=False,
    ),
}


class Fusion(Detector):
    needs = tuple(need for witness in _WITNESSES.values() for need in witness.needs)

    weights: dict[str, PositiveFloat] = Field({"acquisition": 1.0, "content": 2.0, "spot": 1.0})
    folds: int = Field(5, ge=2)

    def fit(self, train: TrainingSet) -> State:
        held_out = train.folds(self.folds)
        state: dict[str, Array] = {}
        for name, witness in _WITNESSES.items():
            features = witness.features(train.activations)
            raw = np.empty(len(features))
            for out in held_out:
                fold = witness.fit(features[~out], train.classes[~out])
                raw[out] = witness.raw_score(features[out], fold)
            learned = {**witness.fit(features, train.classes), **Surprise.fit(raw)._asdict()}
            state |= {f"{name}.{key}": array for key, array in learned.items()}
        return state

    def score(self, activations: Activations, state: State) -> Scores:
        terms = {}
        for name, witness in _WITNESSES.items():
            own = {k.removeprefix(f"{name}."): a for k, a in state.items() if k.startswith(name)}
            raw = witness.raw_score(witness.features(activations), own)
            surprise = Surprise(own["quantiles"], own["tail_scale"])(raw)
            terms[name] = surprise + np.log(self.weights[name])
        return Scores(np.logaddexp.reduce(list(terms.values())), terms)
