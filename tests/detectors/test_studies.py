import numpy as np
import pytest
from numpy.testing import assert_allclose

from detectors import LOGITS, Activations, FittedDetector
from detectors.registry import DETECTORS


def study(logits, multilabel=False):
    return Activations({LOGITS: np.array(logits, float)}, multilabel).as_study()


def test_a_study_scores_as_its_strangest_tenth_whichever_studies_stand_beside_it():
    long, short = study([[n, 0] for n in range(1, 21)]), study([[7, 0], [5, 0]])
    studies = Activations.join([long, short, long]).take(np.array([2, 1]))
    assert FittedDetector(DETECTORS["mls"](), {}).score(studies).values.tolist() == [-1.5, -5]


def test_its_classes_are_the_mean_of_its_slices_and_its_findings_are_those_of_any():
    slices = np.log([[0.9, 0.1], [0.3, 0.7]])
    assert_allclose(study(slices + np.array([[5], [0]])).probabilities, [[0.6, 0.4]])
    assert_allclose(study([[2, -1], [-3, 1]], multilabel=True)[LOGITS], [[2, 1]])


@pytest.mark.filterwarnings("ignore:invalid value")
def test_one_slice_of_nan_spoils_the_study():
    assert not study([[1, 0]] * 30 + [[np.nan, 0]]).finite.any()
