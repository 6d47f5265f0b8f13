"""A setting does what it says."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVC

import merbench
from merbench import InputError, create

from helpers import BI_WOOF, TINY, answers, blobs, experiment, feature_table, write_image, write_plugin


@pytest.mark.parametrize("draw", ["np.random.normal(size=(42, 2))", "__import__('torch').randn(42, 2).numpy()"])
def test_an_extractors_fit_follows_the_seed_and_its_extract_is_shared(run, tmp_path, draw):
    body = f"""
    class Projection:
        def extract(self, flow): return flow.p[::9, ::9].ravel()
        def fit(self, extracted, y): self.matrix = {draw}
        def transform(self, extracted): return extracted @ self.matrix
    """
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"mine": "Projection"})
    spec = experiment(TINY, p=BI_WOOF | {"features": "mine"}) | {"seeds": [0, 1, 2]}
    first, second = (run(spec, out, plugins=[plugin]).predictions for out in "ab")
    assert first.equals(second)
    assert first.groupby("seed")["prediction"].sum().nunique() == 3
    assert len(list(tmp_path.glob("a/cache/features/*/*"))) == 24


def test_a_per_clip_stage_that_draws_follows_the_seed(run, tmp_path):
    body = "class Noise:\n    def extract(self, flow): return np.random.rand(4)"
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"noise": "Noise"})
    results = run(experiment(TINY, p=BI_WOOF | {"features": "noise"}) | {"seeds": [0, 1]}, plugins=[plugin])
    assert results.predictions.groupby("seed")["prediction"].sum().nunique() == 2


class Linear(merbench.NetworkClassifier):
    def build(self, shape, classes):
        return torch.nn.Linear(shape[0], classes)


@pytest.mark.parametrize("reduce", [lambda rows: rows[:, None], lambda rows: rows.mean()], ids=["a column", "the mean"])
def test_a_loss_of_another_shape_trains_alike_or_is_refused(reduce):
    class Mine(Linear):
        def loss(self, network, X, y):
            return reduce(super().loss(network, X, y))

    X, y = blobs()[0], np.arange(45) // 30

    def scores(network, **settings):
        return network(epochs=20, learning_rate=0.1, **settings).fit(X, y).predict_scores(X)

    assert scores(Mine) == pytest.approx(scores(Linear), abs=1e-5)
    if reduce(torch.ones(2)).ndim:
        assert scores(Mine, class_weight="balanced") == pytest.approx(scores(Linear, class_weight="balanced"), abs=1e-5)
    else:
        with pytest.raises(InputError, match="one value for each of the 45 rows"):
            scores(Mine, class_weight="balanced")


def test_a_subclasss_defaults_and_its_own_fit_count(run, tmp_path):
    body = """
    import torch
    class Net(NetworkClassifier):
        epochs = 2
        batch_size: int = 7
        def build(self, shape, classes): return torch.nn.Linear(shape[0], classes)
        def fit(self, X, y): return super().fit(X, 0 * y + 1)
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"net": "Net"})
    network = create("classifier", "net", plugins=[plugin])
    assert (network.epochs, network.batch_size) == (2, 7)
    spec = experiment(
        feature_table(tmp_path / "f.npz"), p={"classifier": "net", "sweep": {"classifier.epochs": [1, 3]}}
    )
    assert answers(run(spec, plugins=[plugin])) == {"p": "b"}


@pytest.mark.parametrize(("name", "kernel"), [("svm", "linear"), ("svm", "rbf"), ("svm", "poly"), ("softmax", None)])
@given(power=st.integers(-20, 20))
def test_the_features_unit_changes_no_default_answer(name, kernel, power):
    (X, y, _), test = blobs(), blobs(seed=1)[0]
    plain, scaled = (
        create("classifier", name, **({"kernel": kernel} if kernel else {})).fit(X * unit, y).predict(test * unit)
        for unit in (1, 2.0**power)
    )
    assert (plain.tolist(), len(set(plain))) == (scaled.tolist(), 3)


@pytest.mark.parametrize("seed", range(6))
def test_the_default_c_is_the_one_that_scikit_learn_chooses(seed):
    (X, y, _), test = blobs(features=20, seed=seed), 1e-3 * blobs(features=20, seed=99)[0]
    X, y = 1e-3 * X, y == "a"
    thirds = list(StratifiedKFold(3).split(X, y))
    models = [SVC(kernel="linear", C=factor / X.var(axis=0).sum()) for factor in (1, 10)]
    best = max(models, key=lambda svm: f1_score(y, cross_val_predict(svm, X, y, cv=thirds), average="macro"))
    assert create("classifier", "svm").fit(X, y).predict(test).tolist() == best.fit(X, y).predict(test).tolist()
    assert not create("classifier", "svm", C=1).fit(X, y).predict(test).any()


def test_the_default_svm_learns_from_real_features_of_any_size(run, real_data, tmp_path):
    import pandas as pd
    from scipy.io import loadmat

    flows = {"use": "flow-images", "path": str(real_data / "megc2019-flow")}
    planes, bi_woof = ({"features": name, "classifier": "svm"} for name in ("flow-image", "bi-woof"))
    assert run(experiment(flows, a=planes, b=bi_woof)).leaderboard["uf1"].min() >= 0.67
    X = loadmat(real_data / "casme2-lbptop" / "CASME2_feature_block55_P4.mat")["feature"].T
    sheet = pd.read_excel(real_data / "annotations" / "CASME2-coding-20140508.xlsx")
    kept = sheet[~sheet["Estimated Emotion"].isin(["fear", "sadness"])]
    table = feature_table(
        tmp_path / "f.npz", X[kept.index], kept["Estimated Emotion"].tolist(), kept["Subject"].tolist()
    )
    assert run(experiment(table, p={"classifier": "svm"})).leaderboard["uf1"][0] >= 0.32


def test_a_row_that_predicts_one_class_says_so(run, tmp_path):
    results = run(experiment(feature_table(tmp_path / "f.npz"), a={"classifier": "majority"}, b={"classifier": "svm"}))
    assert [row["notes"] for row in results.run["rows"]] == [['it predicts one class, "a", for every clip'], []]


SAVED = """
import helper
from pathlib import Path
class Means:
    def fit(self, X, y): self.means = np.array([X[y == k].mean(axis=0) for k in range(3)])
    def predict_scores(self, X):
        sign = helper.SIGN * int(Path(__file__).with_name("sign.txt").read_text())
        return sign * np.linalg.norm(X[:, None] - self.means, axis=2)
    def predict(self, X): return self.predict_scores(X).argmax(axis=1)
    def state(self): return {"means": self.means}
    def load_state(self, state): self.means = state["means"]
"""


@pytest.mark.parametrize(
    ("file", "text", "changed"),
    [("helper.py", "SIGN = 1", True), ("sign.txt", "-1", True), ("helper.py", "'Its sign.'\nSIGN = -1  # so", False)],
)
def test_a_model_notices_a_changed_plugin_wherever_that_lies_now(cli, tmp_path, file, text, changed):
    (here := tmp_path / "here").mkdir()
    (here / "helper.py").write_text("SIGN = -1")
    (here / "sign.txt").write_text("1")
    plugin = write_plugin(here / "p.py", SAVED, classifiers={"means": "Means"})
    spec = experiment(feature_table(tmp_path / "f.npz", spread=0.1), p={"classifier": "means"})
    merbench.fit(spec, out=tmp_path, jobs=1, plugins=[plugin]).save(tmp_path / "m")
    (shutil.move(here, tmp_path / "there") / file).write_text(text)
    np.save(tmp_path / "x.npy", 1.5 * np.eye(6)[0])
    command = ["predict", "m", "x.npy", "--json", "--plugin", "there/p.py"]
    assert ("has changed since the model was trained" in cli(*command).stderr) == changed
    assert ('"prediction": "a"' in cli(*command, "--allow-changed-code").stdout) != changed


def test_flow_images_get_their_zero_back_unless_the_pipeline_declines(run, tmp_path):
    """A spot moves left or right, and each image has its zero at another grey."""
    rng, lines = np.random.default_rng(0), ["subject,clip,label"]
    for i in range(24):
        image = rng.integers(0, 4, (12, 12, 3)) + rng.integers(60, 190, 3)
        image[4:7, 4:7, 0] += 50 * (-1) ** i
        write_image(tmp_path / "images" / f"s{i // 6}_c{i}.png", image.astype(np.uint8))
        lines.append(f"s{i // 6},c{i},{'ab'[i % 2]}")
    (tmp_path / "images" / "clips.csv").write_text("\n".join(lines))
    plain = {"features": {"use": "hoof", "blocks": 1}, "classifier": "knn"}
    pipelines = {
        "default": plain,
        "resized": plain | {"postflow": "resize-flow"},
        "declined": plain | {"postflow": "none"},
        "swept": plain | {"sweep": {"postflow": ["none", "median-centre"]}},
    }
    board = run(experiment({"use": "flow-images", "path": str(tmp_path / "images")}, **pipelines)).leaderboard
    assert sorted(board.query("accuracy == 1")[["pipeline", "variant"]].to_numpy().tolist()) == [
        ["default", "default"], ["resized", "default"], ["swept", "postflow=median-centre"],
    ]  # fmt: skip
