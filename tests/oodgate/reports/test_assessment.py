import pytest

from oodgate.estimate import Estimate
from oodgate.reports.assessment import assess
from oodgate.reports.criteria import Criteria

SHARES = {
    "met": Estimate(value=0.1, low=0.05, high=0.25),
    "lucky": Estimate(value=0, low=0, high=0.26),
    "unlucky": Estimate(value=0.5, low=0.25, high=0.8),
    "failed": Estimate(value=0.3, low=0.26, high=0.35),
    "untested": None,
}


def checks(*names):
    criteria = Criteria(max_held=0.25)
    return [criteria.check("max_held", name, SHARES[name], "No data.") for name in names]


@pytest.mark.parametrize(
    ("names", "headline"),
    [
        (["met"], "A is fit for use here"),
        ([], "A is not shown to be fit for use"),
        (["met", "untested"], "A is not shown to be fit for use"),
        (["met", "lucky"], "A is not shown to be fit for use"),
        (["met", "unlucky"], "A is not shown to be fit for use"),
        (["met", "untested", "failed"], "A is not fit for use"),
    ],
)
def test_only_whole_intervals_decide(names, headline):
    assert assess("A", "here", checks(*names), []).headline == headline
    assert assess("A", "here", [], checks(*names)).headline == headline


def test_the_worst_comes_first_and_nothing_open_goes_unsaid():
    assessment = assess("A", "here", checks(*SHARES), [])
    subjects = [check.subject for check in assessment.checks]
    assert subjects == ["failed", "untested", "unlucky", "lucky", "met"]
    assert assessment.misses == [
        "failed: 30.0%, against a limit of 25%.",
        "unlucky: 50.0%, against a limit of 25%.",
    ]
    assert assessment.untested == ["No data.", "Too few cases to tell: unlucky; lucky."]


def test_a_miss_that_keeps_its_limit_is_said_to():
    (sentence,) = assess("A", "here", checks("met"), []).misses
    assert sentence.endswith("within its limit of 25%.")


def test_no_count_of_misses_is_not_called_no_miss():
    (sentence,) = assess("A", "here", checks("untested"), checks("met")).misses
    assert sentence.startswith("Not known")
