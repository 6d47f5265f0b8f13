"""Writes a folder of small results and models with the merbench that is installed. Run it once for each release.

python tests/released/make_files.py tests/released/VERSION
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np

import merbench
from merbench.core.results import tracking

PLUGIN = """import numpy as np

from merbench import Method, hookimpl


class Means:
    def fit(self, X, y):
        self.means = np.array([X[y == k].mean(axis=0) for k in np.unique(y)])

    def predict_scores(self, X):
        return -np.linalg.norm(X[:, None] - self.means, axis=2)

    def predict(self, X):
        return self.predict_scores(X).argmax(axis=1)

    def state(self):
        return {"means": self.means}

    def load_state(self, state):
        self.means = state["means"]


@hookimpl
def merbench_classifiers():
    return [Method("means", Means)]
"""
ON_FEATURES = {
    "svm": {"classifier": "svm"},
    "rbf": {"adapter": "standardise", "classifier": {"use": "svm", "kernel": "rbf"}},
    "softmax": {"classifier": "softmax"},
    "forest": {"classifier": {"use": "random-forest", "trees": 3}},
    "means": {"classifier": "means"},
}
ON_VIDEO = {
    "bi-woof": {"flow": "tvl1", "features": {"use": "bi-woof", "blocks": 3}, "classifier": "svm"},
    "network": {"flow": "farneback", "features": "flow-image", "classifier": {"use": "ststnet", "epochs": 3}},
}
FACES = {"subjects": 2, "clips": 6, "frames": 6, "height": 60, "width": 50}


def inputs(name):
    if name in ON_FEATURES:
        return list(np.random.default_rng(1).normal(size=(12, 4)) / 5)
    return [sample.load() for sample in merbench.create("dataset", "synthetic", seed=5, **FACES).samples()][:4]


def main(folder):
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    tracking.mirror = lambda *_: None
    Path("means.py").write_text(PLUGIN)
    y = np.arange(36) % 3
    X = (np.random.default_rng(0).normal(size=(36, 4)) + 2 * np.eye(3, 4)[y]) / 5
    np.savez("features.npz", X=X, y=np.array(["a", "b", "c"])[y], subject=np.arange(36) // 6)
    options, answers = {"out": "out", "jobs": 1, "plugins": ["means.py"]}, {}
    tables = ({"use": "feature-table", "path": "features.npz"}, {"use": "synthetic", **FACES})
    for dataset, pipelines in zip(tables, (ON_FEATURES, ON_VIDEO), strict=True):
        experiment = {"name": "results", "datasets": {"data": dataset}, "pipelines": pipelines}
        if pipelines is ON_FEATURES:
            merbench.run(experiment, **options)
        for name in pipelines:
            (model := merbench.fit(experiment, name, **options)).save(f"{name}.merbench")
            answers[name] = [[(p := model.predict(x, cropped=True)).label, p.scores] for x in inputs(name)]
    Path("answers.json").write_text(json.dumps(answers))
    shutil.copytree("out/results", "results", ignore=shutil.ignore_patterns(".lock"))
    shutil.rmtree("out")
    for file in (Path("results/run.json"), Path("results/report.html")):
        file.write_text(file.read_text().replace(str(Path.cwd()), "."))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
