import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.svm import SVC

from merbench import create
from merbench.plugins.classifier.svm import margin_scores

RNG = np.random.default_rng(0)
X, Y, PROBES = RNG.normal(size=(30, 5)), np.tile([2, 0, 1], 10), RNG.normal(size=(2000, 5))


def test_two_classes_score_the_logistic_of_twice_scikit_learns_decision():
    y = Y == 2
    expected = expit(2 * SVC(kernel="rbf").fit(X, y).decision_function(PROBES))
    scores = create("classifier", "svm", kernel="rbf").fit(X, y).predict_scores(PROBES)
    assert_allclose(scores, np.column_stack([1 - expected, expected]), atol=2e-3)


def test_three_classes_score_by_their_worst_decision_in_scikit_learn():
    ab, ac, bc = SVC(kernel="rbf", decision_function_shape="ovo").fit(X, Y).decision_function(PROBES).T
    worst = np.minimum([ab, -ab, -ac], [ac, bc, -bc]).T
    clear = worst.max(axis=1) > 0.01
    scores = create("classifier", "svm", kernel="rbf").fit(X, Y).predict_scores(PROBES)
    assert clear.mean() > 0.9
    assert_allclose(scores[clear], softmax(worst[clear], axis=1), atol=2e-3)


@given(arrays(float, 6, elements=st.sampled_from([0, 1, -1]) | st.floats(-1e30, 1e30)))
def test_the_first_class_with_the_most_votes_has_the_one_highest_score(decisions):
    pairs = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    votes = [i if value > 0 else j for value, (i, j) in zip(decisions, pairs, strict=True)]
    winner, (scores,) = max(range(4), key=votes.count), margin_scores(decisions[None], 4)
    assert scores.sum() == pytest.approx(1)
    assert scores.min() >= 0
    assert scores[winner] > np.delete(scores, winner).max() + 1e-4


def test_the_scores_follow_the_prediction_where_votes_are_tied_too():
    margins, votes = (create("classifier", "svm", C=1, scores=rule).fit(X, Y) for rule in ("margins", "votes"))
    shares = votes.predict_scores(PROBES)
    assert {tuple(sorted(row)) for row in (3 * shares).round()} == {(0, 1, 2), (1, 1, 1)}
    assert_array_equal(margins.predict(PROBES), votes.predict(PROBES))
    assert_array_equal(margins.predict_scores(PROBES).argmax(axis=1), votes.predict(PROBES))


def test_a_sure_member_outweighs_an_unsure_one():
    sure_of_the_last, leaning_to_the_first = margin_scores(np.array([[0.1, -1, -1], [0.2, 0.2, 2]]), 3)
    assert leaning_to_the_first.argmax() == 0
    assert (sure_of_the_last + leaning_to_the_first).argmax() == 2


def test_the_only_class_has_the_score_one():
    assert create("classifier", "svm").fit(X, 0 * Y).predict_scores(PROBES[:2]).tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("name", "options", "reads"),
    [
        ("knn", {"k": 3}, False),
        ("svm", {}, False),
        ("svm", {"kernel": "chi2"}, False),
        ("svm", {"kernel": "rbf", "gamma": 0.3}, False),
        ("svm", {"kernel": "poly", "gamma": 0.3}, False),
        ("svm", {"kernel": "rbf"}, True),
        ("svm", {"kernel": "poly"}, True),
    ],
)
def test_the_pairwise_matrix_is_enough_unless_it_reads_the_features(name, options, reads):
    train, test = np.abs(X), np.abs(PROBES[:50])
    whole, sliced = create("classifier", name, **options).fit(train, Y), create("classifier", name, **options)
    assert sliced.reads_features == reads
    sliced.fit(train if reads else train[:, :0], Y, pairwise=sliced.pairwise(train, train))
    matrix = sliced.pairwise(test, train)
    assert_array_equal(sliced.predict(test[:, :0], pairwise=matrix), whole.predict(test))
    assert_array_equal(sliced.predict_scores(test[:, :0], pairwise=matrix), whole.predict_scores(test))
