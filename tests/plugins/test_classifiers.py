import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn import preprocessing
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from merbench import InputError, create

from helpers import blobs, experiment, feature_table


@pytest.mark.parametrize("options", [{"kernel": "linear", "C": 0.3}, {"kernel": "rbf", "class_weight": "balanced"}])
def test_the_svm_equals_scikit_learns_with_and_without_the_shared_matrix(run, tmp_path, options):
    X, y, subjects = blobs(clips=20, spread=1.5)
    X += np.arange(len(X))[:, None] / 20  # Each fold then has a variance, and so a gamma, of its own.
    folds = [(subjects != s, subjects == s) for s in np.unique(subjects)]
    expected = np.concatenate([SVC(**options).fit(X[a], y[a]).predict(X[b]) for a, b in folds]).tolist()
    direct = np.concatenate([create("classifier", "svm", **options).fit(X[a], y[a]).predict(X[b]) for a, b in folds])
    results = run(
        experiment(feature_table(tmp_path / "f.npz", X, y, subjects), p={"classifier": {"use": "svm", **options}})
    )
    assert direct.tolist() == results.predictions["prediction"].tolist() == expected


def test_a_tied_vote_goes_to_the_class_seen_first():
    rng = np.random.default_rng(0)
    X, y, probes = rng.normal(size=(30, 5)), np.tile([2, 0, 1], 10), rng.normal(size=(2000, 5))
    duels = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y).decision_function(probes)
    circular = (np.sign(duels) * (1, -1, 1)).sum(axis=1) ** 2 == 9
    tied = probes[circular & (np.abs(duels).min(axis=1) > 0.01)]
    assert len(tied) > 5
    assert set(create("classifier", "svm", C=1).fit(X, y).predict(tied)) == {2}


@pytest.mark.parametrize("k", [1, 5])
def test_knn_equals_scikit_learns(k):
    X, y, _ = blobs(clips=30)
    y = y == "a"
    ours, theirs = (
        m.fit(X[:90], y[:90]).predict(X[90:]) for m in (create("classifier", "knn", k=k), KNeighborsClassifier(k))
    )
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("name", ["svm", "knn", "softmax", "random-forest", "majority"])
def test_one_training_class_is_always_the_answer(name):
    assert create("classifier", name).fit(np.eye(3), np.full(3, 7)).predict(np.ones((2, 3))).tolist() == [7, 7]


MATRICES = arrays(float, (6, 4), elements=st.integers(-5, 5))


@given(MATRICES, MATRICES)
def test_the_scaling_adapters_equal_scikit_learns(Xs, Xt):
    def adapted(name):
        result = create("adapter", name).adapt(Xs, np.zeros(6), Xt)
        return [result.Xs, result.Xt]

    assert_allclose(adapted("l1"), [preprocessing.normalize(X, "l1") for X in (Xs, Xt)])
    assert_allclose(adapted("unit"), [preprocessing.normalize(X) for X in (Xs, Xt)])
    assert_allclose(adapted("zscore"), [preprocessing.scale(X) for X in (Xs, Xt)], atol=1e-12)
    scaler = preprocessing.StandardScaler().fit(Xs)
    assert_allclose(adapted("standardise"), [scaler.transform(X) * (scaler.var_ > 0) for X in (Xs, Xt)], atol=1e-12)


def test_zscore_refuses_a_target_of_one_clip():
    with pytest.raises(InputError, match="too small"):
        create("adapter", "zscore").adapt(np.eye(3), np.arange(3), np.ones((1, 3)))


@pytest.mark.parametrize("C", ["auto", 1000])
def test_a_linear_svm_is_blind_to_a_large_offset(C):
    X, y, _ = blobs(features=40, spread=2)
    plain, moved = (create("classifier", "svm", C=C).fit(X[:36] / 50 + offset, y[:36]) for offset in (0, 1000))
    assert_allclose(moved.predict_scores(X[36:] / 50 + 1000), plain.predict_scores(X[36:] / 50), atol=5e-3)


@given(st.integers(0, 1000), st.integers(2, 5), st.sampled_from([None, "balanced"]))
def test_the_svms_own_call_of_libsvm_gives_the_decisions_of_svc(seed, classes, class_weight):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(30, 4)), np.arange(30) % 7 % classes, rng.uniform(0.5, 2, 30)
    ours = create("classifier", "svm", C=2, class_weight=class_weight).fit(X, y, weights)
    theirs = SVC(kernel="precomputed", C=2, class_weight=class_weight, decision_function_shape="ovo")
    expected = theirs.fit(X @ X.T, y, weights).decision_function(X @ X.T)
    # With two classes, scikit-learn reverses LIBSVM's sign.
    assert_allclose(ours._decisions(X, None), -expected[:, None] if classes == 2 else expected, atol=1e-9)


def test_the_svm_refuses_a_kernel_that_overflows():
    X, y, _ = blobs()
    with np.errstate(over="ignore"), pytest.raises(ValueError, match="NaN or infinity"):
        create("classifier", "svm", kernel="poly", gamma=1e200).fit(X, y)
