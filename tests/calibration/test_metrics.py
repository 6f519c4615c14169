import numpy as np
import pytest
from scipy.stats import norm

from calibration.metrics import auroc, fpr95


def test_both_match_the_closed_form_for_gaussians():
    rng = np.random.default_rng(0)
    normal, ood = rng.normal(0, 1, 100_000), rng.normal(2, 3, 100_000)
    assert fpr95(normal, ood) == pytest.approx(norm.cdf(norm.ppf(0.95), 2, 3), abs=0.01)
    assert auroc(normal, ood) == pytest.approx(norm.cdf(2 / np.hypot(1, 3)), abs=0.01)


def test_a_constant_score_catches_nothing():
    assert fpr95(np.zeros(50), np.zeros(50)) == 1
    assert auroc(np.zeros(50), np.zeros(50)) == 0.5
