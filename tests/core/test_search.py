"""Ranges with seeded trials, and lists of coupled points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import merbench
from merbench.core.experiment.grids import Search

from helpers import experiment, feature_table


def drawn(trials, seed=0, **own):
    return [point["x"] for point in Search.parse({"x": own, "trials": trials, "seed": seed}).points().values()]


@given(st.floats(1e-6, 1e3), st.floats(1.001, 1e6), st.booleans(), st.integers(0, 99))
def test_trials_are_distinct_inside_the_range_and_follow_their_seed(low, factor, log, seed):
    values = drawn(20, seed, low=low, high=low * factor, log=log)
    assert len(set(values)) == 20
    assert low <= min(values) < max(values) <= low * factor
    assert (
        values[:5]
        == drawn(5, seed, low=low, high=low * factor, log=log)
        != drawn(5, seed + 1, low=low, high=low * factor, log=log)
    )


def test_a_range_is_uniform_on_its_scale_and_whole_between_whole_numbers():
    assert stats.kstest(np.log10(drawn(200, low=0.001, high=1000.0, log=True)), "uniform", (-3, 6)).pvalue > 0.05
    assert stats.kstest(drawn(100, low=-1.0, high=3.0), "uniform", (-1, 4)).pvalue > 0.05
    assert sorted(drawn(5, low=1, high=5)) == [1, 2, 3, 4, 5]


def test_trials_choose_as_a_list_of_their_values_does(run, tmp_path):
    tune = {"classifier.C": {"low": 0.001, "high": 10.0, "log": True}, "trials": 6}
    values = drawn(6, low=0.001, high=10.0, log=True)
    pipelines = {"a": {"classifier": "svm", "tune": tune}, "b": {"classifier": "svm", "tune": {"classifier.C": values}}}
    table = run(experiment(feature_table(tmp_path / "f.npz"), **pipelines)).predictions
    a, b = (own[["selection", "chosen", "prediction"]].to_numpy().tolist() for _, own in table.groupby("pipeline"))
    assert a == b


def test_coupled_points_give_a_kernel_only_its_own_parameters(run, tmp_path):
    sweep = [
        {"classifier.kernel": "linear"},
        {"classifier.kernel": "rbf", "classifier.gamma": [0.1, 1]},
        {"classifier": {"use": "knn", "k": 3}},
    ]
    results = run(experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm", "sweep": sweep}))
    found = {own["variant"]: own["stages"]["classifier"].get("gamma") for own in results.run["experiment"]["pipelines"]}
    assert found == {
        "classifier.kernel=linear": "scale",
        "classifier.kernel=rbf, classifier.gamma=0.1": 0.1,
        "classifier.kernel=rbf, classifier.gamma=1": 1,
        "classifier=knn(k=3)": None,
    }
    assert "classifier=knn(k=3)" in (results.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("tune", "expected"),
    [
        ({"classifier.C": {"low": 1, "high": 9}}, "is a range. Say how many values to draw"),
        ({"classifier.C": {"low": 9, "high": 1}, "trials": 2}, "low must be below high"),
        ({"classifier.C": {"low": 0.0, "high": 1, "log": True}, "trials": 2}, "low must be above 0"),
        ({"classifier.C": {"low": 1, "hihg": 9}, "trials": 2}, 'Did you mean "high"'),
        ({"classifier.C": {"low": 1}, "trials": 2}, "high must be given"),
        ({"classifier.C": {"low": 1, "high": 2}, "trials": 9}, "only 2 different points .* write 1.0"),
        ({"classifier.C": {"low": 1.0, "high": 2}, "trials": 10**9}, "trials: it should be less than"),
        ([{"classifier.C": 1}, {"classifier.C": [2, 1]}], 'two points are both "classifier.C=1"'),
    ],
)
def test_a_wrong_search_is_refused(run, tmp_path, tune, expected):
    with pytest.raises(merbench.InputError, match=f"pipelines.p.tune: .*{expected}"):
        run(experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm", "tune": tune}))
