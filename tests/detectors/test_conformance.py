"""What each detector must do, whatever its method."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from detectors import DETECTORS, LOGITS, Activations, FittedDetector
from tests.support.activations import draw, training_set


@pytest.fixture(params=DETECTORS)
def detector(request):
    return DETECTORS[request.param]()


def fitted(detector, train=None):
    return FittedDetector(detector, detector.fit(train or training_set(detector.needs)))


def changed(activations, change):
    """The logits stay as they are."""
    arrays = {n: a if n == LOGITS else change(a.copy()) for n, a in activations.arrays.items()}
    return Activations(arrays)


@pytest.mark.parametrize("multilabel", [False, True])
def test_higher_is_stranger(detector, multilabel):
    scorer = fitted(detector, training_set(detector.needs, multilabel=multilabel))
    scores = [
        scorer.score(draw(detector.needs, 60, 1, strange=s, multilabel=multilabel)[0]).values
        for s in (False, True)
    ]
    assert roc_auc_score(np.repeat([0, 1], 60), np.concatenate(scores)) > 0.95


def test_an_image_scores_the_same_alone_in_a_batch_and_after_outliers(detector):
    scorer, (batch, _) = fitted(detector), draw(detector.needs, 9, seed=1)
    together = scorer.score(batch).values
    scorer.score(draw(detector.needs, 1000, seed=2, strange=True)[0])
    alone = [scorer.score(batch.take(slice(i, i + 1))).values[0] for i in range(9)]
    assert together.shape == (9,)
    assert_allclose(alone, together, rtol=1e-9)


def test_it_survives_storage_as_json_and_safetensors(detector):
    scorer, (batch, _) = fitted(detector), draw(detector.needs, 9, seed=1)
    packed = safetensors.numpy.save({k: np.ascontiguousarray(a) for k, a in scorer.state.items()})
    settings = type(detector).model_validate_json(detector.model_dump_json())
    restored = FittedDetector(settings, safetensors.numpy.load(packed))
    assert_allclose(restored.score(batch).values, scorer.score(batch).values, rtol=1e-12)


def test_fitting_is_repeatable_and_changes_no_input(detector):
    train, (batch, _) = training_set(detector.needs), draw(detector.needs, 9, seed=1)
    for array in (*train.activations.arrays.values(), *batch.arrays.values(), train.classes):
        array.flags.writeable = False
    first, second = (fitted(detector, train).score(batch).values for _ in range(2))
    assert_array_equal(first, second)


def test_few_rows_with_constant_columns_give_finite_scores(detector):
    def half_constant(array):
        array[:, ::2] = 1
        return array

    train = training_set(detector.needs, count=20, width=512)
    train = replace(train, activations=changed(train.activations, half_constant))
    batch, _ = draw(detector.needs, 5, seed=1, width=512)
    assert np.isfinite(fitted(detector, train).score(batch).values).all()


def test_dead_features_give_finite_scores(detector):
    train = training_set(detector.needs)
    dead = changed(train.activations, np.zeros_like)
    for fitted_on in (train, replace(train, activations=dead)):
        assert np.isfinite(fitted(detector, fitted_on).score(dead).values).all()


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_the_scale_of_the_features_does_not_change_the_ranking(detector, factor):
    train, (batch, _) = training_set(detector.needs), draw(detector.needs, 30, 1, strange=True)
    scaled = replace(train, activations=changed(train.activations, lambda a: a * factor))
    assert_array_equal(
        fitted(detector, scaled).score(changed(batch, lambda a: a * factor)).values.argsort(),
        fitted(detector, train).score(batch).values.argsort(),
    )


@pytest.mark.parametrize(
    "oddity",
    [
        {"classes": np.arange(150) % 2 * 2},
        {"classes": (np.arange(150) == 0).astype(int)},
        {"groups": np.zeros(150, int)},
    ],
    ids=["a class with no image", "a class with one image", "one patient"],
)
def test_odd_training_sets_give_finite_scores(detector, oddity):
    scorer = fitted(detector, replace(training_set(detector.needs), **oddity))
    assert np.isfinite(scorer.score(draw(detector.needs, 9, seed=1)[0]).values).all()
