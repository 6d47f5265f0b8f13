import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import f_classif
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from merbench import InputError, create
from merbench.plugins.classifier.region_svm import class_share_of_variance, regions_of


def stacks(rows, seed=0, side=12):
    """Two classes that differ in one corner of the first plane."""
    X, y = np.random.default_rng(seed).normal(size=(rows, 3, side, side)), np.arange(rows) % 2
    X[:, 0, :3, :3] += y[:, None, None]
    return X + 100, y


def test_it_is_scikit_learns_svm_on_the_mean_of_the_kernels():
    (X, y), (test, _) = stacks(60), stacks(40, seed=1)

    def kernel(A):
        def rbf(rows):
            a, b = (own[:, :, rows].reshape(len(own), -1) for own in (A, X))
            return rbf_kernel(a, b, 1 / b.var(axis=0).sum())

        return rbf(slice(12)) / 2 + rbf(slice(6)) / 4 + rbf(slice(6, 12)) / 4

    reference = SVC(kernel="precomputed", C=2, class_weight="balanced").fit(kernel(X), y)
    ours = create("classifier", "region-svm", C=2).fit(X, y)
    assert_array_equal(ours.predict(test), reference.predict(kernel(test)))
    scores = ours.predict_scores(test)
    assert_allclose(np.log(scores[:, 1] / scores[:, 0]) / 2, reference.decision_function(kernel(test)), atol=2e-3)


@given(st.integers(1, 30), st.integers(1, 30), st.booleans())
def test_the_regions_cover_the_plane_and_are_their_own_mirror_image(width, parts, overlap):
    parts = min(parts, width)
    spans = [across for _, across in regions_of((1, width), (1, parts), overlap=overlap)]
    assert len(spans) == (2 * parts - 1 if overlap else parts)
    assert {x for span in spans for x in range(span.start, span.stop)} == set(range(width))
    assert [slice(width - span.stop, width - span.start) for span in reversed(spans)] == spans


def test_the_relevance_is_that_of_an_analysis_of_variance():
    X, y = stacks(60)
    F = f_classif(X.reshape(60, -1), y)[0]
    assert_allclose(class_share_of_variance(X, y).ravel(), F / (F + 58), atol=1e-8)


def test_relevance_finds_a_small_telling_region_among_noise():
    (X, y), (test, truth) = stacks(80, side=24), stacks(400, seed=1, side=24)
    plain, weighted = (create("classifier", "region-svm", relevance=r).fit(X, y).predict(test) for r in (0, 2))
    assert (plain == truth).mean() + 0.1 < (weighted == truth).mean()


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({}, (30,), "it takes a stack of planes"),
        ({"grids": [[5, 1]]}, (2, 4, 4), r"\[5, 1\] has more regions"),
        ({"mirror": True}, (2, 4, 4), "isn't known what these planes mean"),
    ],
)
def test_rows_that_dont_suit_it_are_refused(options, shape, message):
    with pytest.raises(InputError, match=message):
        create("classifier", "region-svm", **options).fit(np.ones((4, *shape)), np.arange(4) % 2)
