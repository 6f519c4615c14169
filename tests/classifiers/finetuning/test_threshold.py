import numpy as np
import pytest

from classifiers.finetuning.threshold import best_f1_threshold


@pytest.mark.parametrize("seed", range(5))
def test_it_is_the_lowest_step_with_the_best_f1(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.integers(101, size=60) / 100  # on the steps, where "at least" matters
    truth = rng.random(60) < probabilities

    def f1(step):
        called = probabilities >= step / 1000
        return 2 * sum(called & truth) / (2 * sum(called & truth) + sum(called != truth))

    assert best_f1_threshold(probabilities, truth) == max(range(1, 1000), key=f1) / 1000


def test_it_is_one_that_a_model_card_takes_even_if_calling_everything_is_best():
    assert 0 < best_f1_threshold(np.array([0.0, 0, 0, 1]), np.array([1, 1, 1, 0], bool)) < 1
