"""Whether a GAN's fakes show their class, are varied, and are no copies.

    python -m benchmarks.gan_fakes sagan joint=false --seeds 0 1 2

The GAN learns from the real SMIC flow of every other subject. The judge, an RBF SVM on standardised p and q, learns
from the remaining subjects, and never sees a fake. Last, the fakes join the training half, to see if they help.
"""

import argparse
import os
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.svm import SVC

import merbench
from merbench import Array
from merbench.core.data.devices import cpu_precision

FAKES_PER_CLASS = 200


def planes(fields: Array) -> Array:
    extractor = merbench.create("features", "flow-image", components=("p", "q"), normalise="standardise")
    return np.array([extractor.extract(field).ravel() for field in fields])


def bi_woof(fields: Array) -> Array:
    return np.array(list(map(merbench.create("features", "bi-woof").extract, fields)))


def main(name: str, settings: dict[str, Any], seeds: list[int]) -> None:
    dataset = merbench.create("dataset", "flow-images", path=Path(os.environ["MERBENCH_TEST_DATA"], "megc2019-flow"))
    samples = [sample for sample in dataset.samples() if sample.dataset == "smic"]
    centre = merbench.create("preprocess", "median-centre")
    X = np.array([centre.process(sample.load()).field for sample in samples])
    y = np.array([int(sample.label) for sample in samples])
    subjects = [sample.subject for sample in samples]
    learnt = np.isin(subjects, sorted(set(subjects))[::2])
    judge = SVC(class_weight="balanced").fit(planes(X[~learnt]), y[~learnt])
    real = planes(X[learnt])
    on_real = balanced_accuracy_score(y[learnt], judge.predict(real))
    to_other = np.sort(cdist(real, real), axis=1)[:, 1]
    for seed in seeds:
        context = merbench.Context(
            seed, "cpu", cpu_precision(), classes=("negative", "positive", "surprise"), illustrated=True
        )
        augmenter = merbench.create("augmenter", name, balance=False, extra=FAKES_PER_CLASS, **settings)
        fields, labels = augmenter.augment(X[learnt], y[learnt], np.random.default_rng(seed), context)
        fakes = planes(fields)
        on_fakes = balanced_accuracy_score(labels, judge.predict(fakes))
        spread = np.mean([pdist(fakes[labels == c]).mean() / pdist(real[y[learnt] == c]).mean() for c in range(3)])
        nearest = cdist(fakes, real).min(axis=1) / np.median(to_other)
        print(
            f"{name}, seed {seed}: UAR {on_fakes:.3f} on fakes, {on_real:.3f} on its {learnt.sum()} real fields. "
            f"Spread within a class: {spread:.2f} of the real one. Distance to the nearest "
            f"real field, against that between real neighbours: median {np.median(nearest):.2f}, "
            f"least {nearest.min():.2f}."
        )
        lacking = np.bincount(y[learnt]).max() - np.bincount(y[learnt])
        added = np.concatenate([np.flatnonzero(labels == c)[:number] for c, number in enumerate(lacking)])
        for title, extra in (("no fakes", added[:0]), (f"{len(added)} fakes", added), ("all fakes", slice(None))):
            train, answers = np.concatenate([X[learnt], fields[extra]]), np.r_[y[learnt], labels[extra]]
            scores = [
                f1_score(y[~learnt], svm.fit(describe(train), answers).predict(describe(X[~learnt])), average="macro")
                for describe, svm in ((planes, SVC(class_weight="balanced")), (bi_woof, SVC(kernel="linear")))
            ]
            print(
                f"  with {title}: UF1 on the other half {scores[0]:.3f} (RBF SVM), {scores[1]:.3f} (Bi-WOOF)",
                flush=True,
            )
        Path(f"{name}-fakes-{seed}.png").write_bytes(context.records.figures["fakes"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    given = parser.parse_args()
    main(given.name, tomllib.loads("\n".join(given.settings)), given.seeds)
