"""What a method declares, and the message for a near miss."""

import numpy as np
import pytest

from helpers import BI_WOOF, TINY, experiment, feature_table, write_plugin

METHODS = """
    def extract(self, x): return np.ones(2)
    def fit(self, X, y): pass
    def predict(self, X): return np.zeros(len(X), int)
"""
HOOKS = {"features": "feature_extractors", "classifier": "classifiers"}


def declaring(run, tmp_path, slot, line):
    plugin = write_plugin(tmp_path / "p.py", f"class Mine:\n    {line}{METHODS}", **{HOOKS[slot]: {"mine": "Mine"}})
    return run(experiment(TINY, p=BI_WOOF | {slot: "mine"}), plugins=[plugin], failing=True)


@pytest.mark.parametrize(
    ("slot", "line", "expected"),
    [
        ("features", 'consume = "clip"', 'Mine has `consume`, which merbench ignores. Did you mean "consumes"?'),
        ("features", "color = True", 'Did you mean "colour"?'),
        ("features", "need_apex = False", 'Did you mean "needs_apex"?'),
        ("features", 'needs = "landmarks"', "`needs` must be a tuple"),
        ("features", 'consumes = "clips"', "`consumes` must be one of ('flow', 'clip', 'flow-sequence'), not 'clips'"),
        ("classifier", 'Consumes = "inputs"', 'Did you mean "consumes"?'),
        ("classifier", 'use = ("seed",)', 'Did you mean "uses"?'),
        ("classifier", "def predict_score(self, X): pass", 'Did you mean "predict_scores"?'),
    ],
)
def test_a_near_miss_fails_its_row_and_its_check(run, cli, tmp_path, slot, line, expected):
    assert expected in declaring(run, tmp_path, slot, line).failures[0]["error"]
    assert expected in cli("check", slot, "mine", "--plugin", "p.py").stdout


@pytest.mark.parametrize(
    ("slot", "line"),
    [("features", 'color = "red"'), ("classifier", "stages = 4"), ("classifier", "def load_state_dict(self): pass")],
)
def test_a_name_that_can_mean_something_else_is_left_alone(run, tmp_path, slot, line):
    assert not declaring(run, tmp_path, slot, line).failures


@pytest.mark.parametrize(("line", "columns"), [("", 6), ("reads_features = False", 0)])
def test_beside_its_matrix_a_classifier_gets_real_arrays(run, tmp_path, line, columns):
    body = f"""
    class Nearest:
        pairwise_name = "distances"
        {line}
        def pairwise(self, A, B): return np.linalg.norm(A[:, None] - B, axis=2)
        def fit(self, X, y, pairwise):
            assert type(X) is np.ndarray and X.shape == (36, {columns})
            self.y = y
        def predict(self, X, pairwise): return self.y[pairwise.argmin(axis=1)]
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"nearest": "Nearest"})
    plan = experiment(feature_table(tmp_path / "f.npz"), mine={"classifier": "nearest"}, knn={"classifier": "knn"})
    assert np.array_equal(*run(plan, plugins=[plugin]).predictions["prediction"].to_numpy().reshape(2, -1))


@pytest.mark.parametrize(("name", "expected"), [("motion", "1 passed"), ("depth", "declare its own as check_shape")])
def test_a_classifier_of_inputs_is_checked_on_the_usual_ones_if_it_takes_those(cli, tmp_path, name, expected):
    body = f"""
    class Mine:
        consumes = "inputs"
        def fit(self, X, y): self.limit = X[{name!r}].mean()
        def predict(self, X): return (X[{name!r}].mean(axis=(1, 2, 3)) > self.limit).astype(int)
    """
    write_plugin(tmp_path / "p.py", body, classifiers={"mine": "Mine"})
    assert expected in cli("check", "classifier", "mine", "--plugin", "p.py").stdout
