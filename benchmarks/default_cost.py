"""Shows why the linear SVM's default C is one of two values, on other data than its figures are measured on.

Run it with ``python -m benchmarks.default_cost``. It prints the UF1 for C = factor / the features' total variance.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from sklearn.svm import SVC

from benchmarks.measuring import real_data
from benchmarks.published_adapters import cdmer_files
from merbench import Array, create

FACTORS = (1, 3, 10, 30, 100, 300, 1000)
Problem = tuple[str, Array, Array, Array]


def problems() -> Iterator[Problem]:
    """Each is (name, features, labels, folds)."""
    for file in sorted((real_data() / "office-caltech").glob("*.mat")):
        X, y = (loadmat(file)[key] for key in ("fts", "labels"))
        yield f"SURF, {file.stem.split('_')[0]}", X / X.sum(axis=1, keepdims=True), y.ravel(), np.arange(len(y)) % 5
    for camera in ("VIS", "NIR"):
        keys = {"x": f"SMIC_{camera}_micro_feature", "y": f"SMIC_{camera}_micro_label"}
        samples = create("dataset", "feature-table", path=cdmer_files(real_data())[camera], **keys).samples()
        X, y = np.array([s.load() for s in samples]), np.array([s.label for s in samples])
        yield f"LBP-TOP, SMIC-{camera}", X, y, np.arange(len(y)) % 5
    digits = load_digits()
    yield "digits", digits.data[:500], digits.target[:500], np.arange(500) // 100
    samples = list(create("dataset", "synthetic", subjects=16, height=85, width=70).samples())
    y, people = (np.array([getattr(s, name) for s in samples]) for name in ("label", "subject"))
    clips, estimator = [s.load().grey() for s in samples], create("flow", "tvl1")
    flows = [estimator.estimate(clip.frames[0], clip.frames[s.apex]) for clip, s in zip(clips, samples, strict=True)]
    for name, given in (("bi-woof", flows), ("hoof", flows), ("flow-image", flows), ("lbp-top", clips)):
        extractor = create("features", name)
        yield f"synthetic, {name}", np.array([extractor.extract(one).ravel() for one in given]), y, people


def uf1(X: Array, y: Array, folds: Array, factor: float) -> float:
    products, guesses = X.astype(float) @ X.T, np.empty_like(y)
    for test in (folds == fold for fold in np.unique(folds)):
        svm = SVC(kernel="precomputed", C=factor / X[~test].var(axis=0).sum())
        guesses[test] = svm.fit(products[~test][:, ~test], y[~test]).predict(products[test][:, ~test])
    return float(f1_score(y, guesses, average="macro"))


if __name__ == "__main__":
    table = pd.DataFrame({name: {k: uf1(*data, k) for k in FACTORS} for name, *data in problems()}).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3))
