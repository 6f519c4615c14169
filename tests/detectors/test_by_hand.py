"""The methods that have no oracle, on cases small enough to work out on paper."""

from dataclasses import replace
from math import exp, log, sqrt

import numpy as np
import pytest
from scipy.special import expit

from detectors import FEATURES, LOGITS, Activations, Head, Need, TrainingSet
from detectors.conformance import toy
from detectors.registry import DETECTORS

EYE = Head(np.eye(2), np.zeros(2))


def found(features):
    features = np.array(features, float)
    return Activations({FEATURES: features, LOGITS: features})


def train(activations, classes):
    plain = TrainingSet(activations, np.array(classes), np.arange(len(classes)), EYE)
    return replace(plain, validation=plain)


def score(name, state, activations, **settings):
    state = {key: np.array(value, float) for key, value in state.items()}
    return DETECTORS[name](**settings).score(activations, state).values.tolist()


def measured(name, pixels, **settings):
    return toy.activations([DETECTORS[name](**settings)], np.array(pixels, float))


def test_tempscale_makes_a_model_that_is_right_three_times_in_four_that_sure():
    state = DETECTORS["tempscale"]().fit(train(found([[4, 0]] * 4), [0, 0, 0, 1]))
    assert state["temperature"] == pytest.approx([4 / log(3)], rel=1e-4)
    assert score("tempscale", state, found([[4, 0]])) == pytest.approx([-0.75], rel=1e-4)


def test_openmax_moves_a_weibull_share_of_each_logit_to_the_unknown():
    state = {"means": [[4, 0], [0, 0]], "shapes": [2, 1], "scales": [2, 1e-9]}
    first, second = 4 * (1 - exp(-1)), 2 * 0.5  # at one scale from its mean; far from it, at rank 2
    unknown = exp(first + second)
    expected = unknown / (exp(4 - first) + exp(2 - second) + unknown)
    assert score("openmax", state, found([[4, 2]])) == pytest.approx([expected])


def test_openmax_fits_the_tail_of_the_correct_images():
    radii = 3 * np.random.default_rng(0).weibull(4, 4000) * np.resize([1, -1], 4000)
    logits = found([*np.c_[50 + radii, 0 * radii], [0, 99]])
    state = DETECTORS["openmax"](tail=9999).fit(train(logits, [0] * 4001))
    assert state["means"][0] == pytest.approx([50, 0], abs=0.1)
    assert (state["shapes"][0], state["scales"][0]) == pytest.approx((4, 3), rel=0.05)


def test_relation_sums_the_strong_relations():
    state = {"bank": [[1, 0], [0, 1], [-1, 0], [0.05, 0]], "probabilities": [[1, 0]] * 4}
    p = expit(-1)
    expected = -((0.6 * p) ** 2) - (0.8 * p) ** 2
    assert score("relation", state, found([[3, 4]]), power=2) == pytest.approx([expected])


def test_dropout_averages_probabilities_over_masks_that_keep_the_mean():
    state = EYE._asdict() | {"masks": [[2, 0], [0, 2]]}
    assert score("dropout", state, found([[2, 1]])) == pytest.approx([-(expit(4) + expit(-2)) / 2])
    masks = DETECTORS["dropout"](rate=0.2, draws=5000).fit(train(found([[2, 1]]), [0]))["masks"]
    assert (masks.mean(), masks.max()) == pytest.approx((1, 1.25), abs=0.02)


def test_the_other_metrics_of_she_and_fdbd():
    state, image = {"patterns": [[9, 9], [0, 8]]}, found([[3, 4]])
    assert score("she", state, image, metric="euclidean") == [5]
    assert score("she", state, image, metric="cosine") == [-0.8]
    state = DETECTORS["fdbd"](centred=False).fit(train(found([[9, 9]]), [0]))
    assert score("fdbd", state, image, centred=False) == pytest.approx([-1 / sqrt(2) / 5])


def test_mdsens_weighs_the_layer_that_tells_ood_apart():
    def layers(count, shift):
        arrays = {need: rng.normal(size=(count, 1)) for need in detector.needs}
        arrays[Need("stage2")] += shift
        return Activations(arrays | {LOGITS: np.zeros((count, 2))})

    detector, rng = DETECTORS["mdsens"](), np.random.default_rng(0)
    state = detector.fit(replace(train(layers(4000, 0), [0] * 4000), ood=layers(4000, 3)))
    weights = state["weights"]
    assert weights.min() >= 0
    assert weights[2] > 5 * abs(np.delete(weights, 2)).max()
    twos = Activations({need: np.array([[2.0]]) for need in (*detector.needs, LOGITS)})
    assert detector.score(twos, state).values == pytest.approx([4 * weights.sum()], rel=0.06)


def test_rankfeat_removes_the_largest_component():
    image, rest = np.diag([1.0, 3, 2])[None], np.diag([1.0, 0, 2])[None]
    expected = -np.logaddexp.reduce(toy.ToyPass(rest).logits[0])
    assert score("rankfeat", {}, measured("rankfeat", image)) == pytest.approx([expected])


def test_svd_compares_unit_vectors_of_log_singular_values():
    maps = [np.diag([exp(3), exp(4)]), np.diag([exp(8), exp(6)]), np.diag([exp(5), 1])]
    bank = DETECTORS["svd"]().fit(train(measured("svd", maps[:1]), [0]))
    expected = [0, 0, sqrt(0.2**2 + 0.6**2)]
    assert score("svd", bank, measured("svd", maps)) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("name", "expected"), [("ihf-nn", sqrt(2) / 2), ("ihf-mah", 3)])
def test_ihf_on_two_bins(name, expected):
    """The training densities are (2, 0) and (1.5, 0.5), and the image's is (1, 1)."""
    histograms = measured(name, [[[0, 0, 0.1, 0.4]], [[0, 0, 0.1, 1]], [[0, 0, 0.6, 1]]], bins=2)
    state = DETECTORS[name](bins=2).fit(train(histograms.take(slice(2)), [0, 0]))
    assert score(name, state, histograms, bins=2)[2] == pytest.approx(expected)
