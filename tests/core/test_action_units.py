"""Action units as a target, against scikit-learn. Reading them from sheets is tested with the datasets."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.svm import SVC

import merbench
from merbench import InputError
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.results import tracking
from merbench.core.targets.units import ActionUnits

from helpers import write_plugin

UNITS = (1, 4, 12)
SCORES = ["score_AU1", "score_AU4", "score_AU12"]
SVM = {"classifier": {"use": "svm", "kernel": "rbf", "C": 1, "class_weight": "balanced"}}
PLUGIN = """
from pathlib import Path
from torch import nn

class Arrays:
    def __init__(self, path: Path, units: tuple[int, ...] = (1, 4, 12)): self.path, self.units = path, units
    def samples(self):
        with np.load(self.path) as file:
            for i, (row, label, subject) in enumerate(zip(file["X"], file["label"], file["subject"])):
                yield Sample(str(subject), str(i), str(label), row, units=self.units)

SHARED = {}
class Careless:
    "It keeps its model in its module, and has no scores."
    def fit(self, X, y): SHARED["means"] = np.array([X[y == code].mean(axis=0) for code in (0, 1)])
    def predict(self, X): return np.linalg.norm(X[:, None] - SHARED["means"], axis=2).argmin(axis=1)

class Net(NetworkClassifier):
    epochs, learning_rate = 25, 0.1
    def build(self, shape, classes): return nn.Sequential(nn.Linear(shape[0], 8), nn.Linear(8, classes))

class OwnLoss(Net):
    def loss(self, network, X, y):
        assert y.ndim == 1
        return nn.functional.cross_entropy(network(X), y, reduction="none")

class Softmax(Net):
    def build(self, shape, classes): return super().build(shape, classes).append(nn.LogSoftmax(1))

from merbench.plugins.adapter.subspace import CORAL
class Solving(CORAL):
    def solve(self, Xs, ys, Xt, context): return super().solve(Xs + ys[:, None], ys, Xt, context)

class Labelled:
    def adapt(self, Xs, ys, Xt): return Adapted(Xs, Xt)
"""


def labels_of(y, units=UNITS):
    return np.array(["+".join(str(unit) for unit, on in zip(units, row, strict=True) if on) or "none" for row in y])


def matrix_of(labels, units=UNITS):
    return np.array([[str(unit) in label.split("+") for unit in units] for label in labels], int)


def clips(subjects=6, each=10, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random((subjects * each, 3)) < (0.5, 0.35, 0.25)).astype(int)
    X = np.hstack([2.5 * y, np.zeros((len(y), 2))]) + rng.normal(size=(len(y), 5))
    return X, y, np.repeat(np.arange(subjects), each)


@pytest.fixture
def plugins(tmp_path):
    hooks = {
        "datasets": {"arrays": "Arrays"},
        "classifiers": {"careless": "Careless", "net": "Net", "own-loss": "OwnLoss", "ends": "Softmax"},
        "domain_adapters": {"labelled": "Labelled", "solving": "Solving"},
    }
    return [write_plugin(tmp_path / "units.py", PLUGIN, **hooks)]


@pytest.fixture
def table(tmp_path):
    def table(X, y, subjects, **options):
        path = tmp_path / f"{len(list(tmp_path.glob('*.npz')))}.npz"
        np.savez(path, X=X, label=labels_of(y) if np.ndim(y) == 2 else y, subject=subjects)
        return {"use": "arrays", "path": str(path), **options}

    return table


def plan(data, **pipelines):
    return {"name": "test", "datasets": {"data": data}, "pipelines": pipelines}


@given(st.tuples(st.just(2), st.integers(1, 12), st.just(4)).flatmap(lambda shape: arrays(bool, shape)))
def test_the_scores_are_scikit_learns(both):
    target, (true, guessed) = ActionUnits(units := (1, 2, 12, 21)), both.astype(int)
    labels, guesses = (labels_of(own, units) for own in both)
    table = pd.DataFrame({"label": labels, "prediction": guesses, "dataset": "d", "fold": ""})
    ours = target.scores(table) | target.common_mistakes(table)
    *each, _ = metrics.precision_recall_fscore_support(true, guessed, zero_division=0)
    for name, values in zip(("precision", "recall", "f1"), each, strict=True):
        assert_allclose([ours["unit", f"AU{unit}", name] for unit in units], values)
        assert ours[name] == pytest.approx(values.mean())
    assert ours["micro_f1"] == pytest.approx(metrics.f1_score(true, guessed, average="micro", zero_division=0))
    absent = metrics.f1_score(1 - true, 1 - guessed, average="macro", zero_division=0)
    assert ours["macro_f1"] == pytest.approx((ours["f1"] + absent) / 2)
    assert ours["unit_accuracy"] == pytest.approx(1 - metrics.hamming_loss(true, guessed))
    assert_array_equal(target.decode(target.encode(labels)[0], ()), labels)


def test_a_classifier_of_one_class_gets_a_clean_copy_for_each_unit(run, table, plugins):
    X, y, subjects = clips()
    results = run(plan(table(X, y, subjects), svm=SVM, own={"classifier": "careless"}), plugins=plugins)
    expected = {"svm": np.zeros_like(y), "own": np.zeros_like(y)}
    for test in (subjects == subject for subject in range(6)):
        for unit, column in enumerate(y[~test].T):
            expected["svm"][test, unit] = SVC(class_weight="balanced").fit(X[~test], column).predict(X[test])
            off, on = (np.linalg.norm(X[test] - X[~test][column == code].mean(axis=0), axis=1) for code in (0, 1))
            expected["own"][test, unit] = on < off
    for name, guessed in expected.items():
        own = results.predictions.query("pipeline == @name")
        line = results.leaderboard.set_index("pipeline").loc[name]
        assert_array_equal(own["prediction"], labels_of(guessed))
        assert line.f1_low < line.f1 < line.f1_high
        assert line.f1 == pytest.approx(metrics.f1_score(y, guessed, average="macro"))
    assert_array_equal(results.predictions.query("pipeline == 'svm'")[SCORES] > 0.5, expected["svm"])
    assert merbench.load(results.folder).target == ActionUnits(UNITS)


def test_a_network_is_one_model_unless_its_own_loss_expects_a_class(run, table, plugins):
    pipelines = {"one": {"classifier": "net"}, "copies": {"classifier": "own-loss"}}
    results = run(plan(table(*clips(subjects=3, each=30)), **pipelines), plugins=plugins)
    curves = results.curves.groupby("pipeline")["name"].agg(set)
    assert curves["one"] == {"net.loss"}
    assert curves["copies"] == {f"own-loss.AU{unit}.loss" for unit in UNITS}
    assert (results.leaderboard["f1"] > 0.7).all()


def test_a_unit_that_no_training_clip_has_is_never_predicted_and_noted(run, table, plugins):
    X, y, subjects = clips()
    y[:, 2] = (subjects == 1) & (y[:, 2] > 0)
    data = table(X, y, subjects, units=[1, 4, 12, 17])
    results = run(plan(data, svm=SVM, all={"classifier": "always-present"}), plugins=plugins)
    svm = results.predictions.query("pipeline == 'svm' and subject == '1'")
    assert not svm[["score_AU12", "score_AU17"]].any(axis=None)
    assert "AU12 can't be learnt where no training clip has it: in data/1" in results.run["notes"]
    assert any(note.startswith("No clip that loso tests has AU17") for note in results.run["notes"])
    board = results.leaderboard.set_index("pipeline")
    assert board.loc["all", "f1"] == pytest.approx((2 * y.sum(axis=0) / (y.sum(axis=0) + len(y))).sum() / 4)
    assert board["p_leader"].notna().all()


def test_the_paired_test_tells_a_method_from_a_constant_answer_and_not_from_its_twin(run, table, plugins):
    pipelines = {
        "svm": SVM,
        "twin": {"classifier": SVM["classifier"] | {"C": 1.2}},
        "all": {"classifier": "always-present"},
    }
    board = run(plan(table(*clips(subjects=10)), **pipelines), plugins=plugins).leaderboard
    assert board.set_index("pipeline")["tied"].to_dict() == {"svm": True, "twin": True, "all": False}


def test_a_threshold_is_held_against_the_scores_and_an_ensemble_takes_their_mean(run, table, plugins):
    levels = {"threshold": [0.2, 0.5, 0.8]}
    pipelines = {
        "svm": SVM | {"sweep": levels},
        "peeking": SVM | {"tune": levels, "select": "oracle"},
        "a": SVM, "b": {"classifier": "softmax"}, "both": {"ensemble": ["a", "b"]},
    }  # fmt: skip
    results = run(plan(table(*clips(subjects=3)), **pipelines), plugins=plugins)
    rows = {key: own.reset_index() for key, own in results.predictions.groupby(["pipeline", "variant"])}
    a, b, both = (rows[name, "default"] for name in ("a", "b", "both"))
    for level in levels["threshold"]:
        assert_array_equal(matrix_of(rows["svm", f"threshold={level}"]["prediction"]), a[SCORES] > level)
    assert_array_equal(matrix_of(both["prediction"]), (a[SCORES] + b[SCORES]) / 2 > 0.5)
    swept, peeking = (results.leaderboard.query(f"pipeline == '{name}'") for name in ("svm", "peeking"))
    assert (peeking["f1"].item(), peeking["f1_median"].item()) == (swept["f1"].max(), swept["f1"].median())


def test_a_test_subjects_units_move_none_of_their_predictions(run, table, plugins):
    X, y, subjects = clips(subjects=4)
    pipelines = {
        "tuned": {"adapter": ["standardise", "coral"], "classifier": "softmax", "tune": {"threshold": [0.3, 0.6]}},
        "stopped": {
            "classifier": {"use": "net", "epochs": 8, "class_weight": "balanced", "validation": {"subjects": 1}}
        },
    }
    before, after = (
        run(plan(table(X, own, subjects), **pipelines), plugins=plugins).predictions.drop(columns="label")
        for own in (y, np.where(subjects[:, None] == 2, 1 - y, y))
    )
    same = (before == after).all(axis=1).groupby([before["subject"], before["pipeline"]]).all()
    assert same["2"].all()
    assert not same.drop("2").any()


@pytest.mark.parametrize(
    "pipeline", [SVM | {"threshold": 0.3, "adapter": "standardise"}, {"classifier": "net"}, {"classifier": "own-loss"}]
)
def test_a_kept_model_answers_as_its_fold_did(run, table, plugins, pipeline):
    X, y, subjects = clips(subjects=2, each=20)
    y[subjects == 0, 0] = 0
    results = run(plan(table(X, y, subjects), p=pipeline | {"keep": ["models", "embeddings"]}), plugins=plugins)
    kept = merbench.create(
        "dataset", "feature-table", path=min(results.folder.glob("embeddings/*/*")), labels="action-units"
    )
    width = {"net": 8, "own-loss": 3 * 8}.get(str(pipeline["classifier"]), 5)
    assert [(sample.label, sample.load().size) for sample in kept.samples()] == [
        (own, width) for own in labels_of(y[:20])
    ]
    for subject, file in enumerate(sorted(results.folder.glob("models/*/*"))):
        model, own = merbench.load_model(file, plugins=plugins), results.predictions[subjects == subject]
        answers = [model.predict(row) for row in X[subjects == subject]]
        assert [answer.label for answer in answers] == own["prediction"].tolist()
        assert_allclose(
            pd.DataFrame([answer.scores for answer in answers])[["AU1", "AU4", "AU12"]], own[SCORES], atol=1e-5
        )


def test_a_network_can_be_pretrained_on_units_for_classes_and_the_other_way_round(run, table, plugins):
    X, y, subjects = clips(subjects=2)
    units, classes = table(X, y, subjects), table(X + 1, np.array(["a", "b"])[y[:, 0]], subjects, units=[])
    for tested, first, metric in ((units, classes, "f1"), (classes, units, "uf1")):
        experiment = plan(tested, p={"classifier": "net"})
        experiment["datasets"]["first"] = first | {"role": "pretrain"}
        results = run(experiment, plugins=plugins)
        assert "net.pretraining.pretrain_loss" in set(results.curves["name"])
        assert metric in results.leaderboard
    experiment["pipelines"]["p"]["classifier"] = "own-loss"
    with pytest.raises(
        InputError, match='"own-loss" needs one class for each clip, and the labels are action units in'
    ):
        run(experiment, plugins=plugins)


def test_an_own_loop_submits_labels_or_scores_but_no_logits(table, plugins, tmp_path, no_mlflow):
    X, y, subjects = clips(subjects=2)
    data = merbench.prepare(plan(table(X, y, subjects), p={}), out=tmp_path / "out", plugins=plugins, jobs=1)
    first, second = data.folds
    assert_array_equal(first.y_train, y[subjects == 1])
    with pytest.raises(InputError, match="must run from 0 to 1"):
        first.submit(first.X_test[:, :3])
    with pytest.raises(InputError, match="has AU7"):
        first.submit(["4+7"] * 10)
    first.submit(labels_of(first.X_test[:, :3] > 1))
    second.submit(1 / (1 + np.exp(1 - second.X_test[:, :3])))
    assert_array_equal(data.finish("mine").predictions["prediction"], labels_of(X[:, :3] > 1))


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (SVM | {"adapter": "jda"}, r'p\.adapter: "jda" needs one class for each clip'),
        (SVM | {"adapter": "labelled"}, "declare multilabel = True"),
        (SVM | {"adapter": "solving"}, "declare multilabel = True"),
        ({"adapter": "coral"}, "an adapter predicts no action units"),
        ({"classifier": "careless", "threshold": 0.4}, "has no predict_scores"),
        (SVM | {"threshold": 1}, "should be less than 1"),
    ],
)
def test_what_cant_work_on_units_is_refused_before_the_run(run, table, plugins, pipeline, message):
    with pytest.raises(InputError, match=message):
        run(plan(table(*clips(subjects=2)), p=pipeline), plugins=plugins)


def test_datasets_must_agree_on_their_labels_and_classes_take_no_threshold(run, table, plugins):
    X, y, subjects = clips(subjects=2)
    classes = table(X + 1, np.array(["a", "b"])[y[:, 0]], subjects, units=[])
    experiment = plan(table(X, y, subjects), p=SVM)
    experiment["datasets"]["other"] = classes
    with pytest.raises(InputError, match=r"data has the action units 1\+4\+12 and other has classes"):
        run(experiment, plugins=plugins)
    with pytest.raises(InputError, match="threshold: it is for action units"):
        run(plan(classes, p=SVM | {"threshold": 0.3}), plugins=plugins)


def test_the_report_and_mlflow_show_each_units_f1(table, plugins, out):
    X, y, subjects = clips(subjects=3)
    results = merbench.run(plan(table(X, y, subjects), p=SVM), out, plugins=plugins, jobs=1, progress=False)
    expected = metrics.f1_score(y, matrix_of(results.predictions["prediction"]), average=None)
    page = BeautifulSoup((results.folder / "report.html").read_text(), "html.parser")
    shown = [cell.text for cell in page.find("h3", string="F1 of each unit").find_next("table").find_all("td")]
    assert shown == [*map(str, y.sum(axis=0)), *(f"{value:.3f}" for value in expected)]
    client = tracking.connect(out)
    (logged,) = client.search_runs([client.get_experiment_by_name("test").experiment_id])
    assert_allclose([logged.data.metrics[f"unit/AU{unit}/f1"] for unit in UNITS], expected)
    assert "f1-of-each-unit.png" in {item.path for item in client.list_artifacts(logged.info.run_id)}


def test_scoring_a_runs_file_gives_the_runs_scores_also_with_a_unit_that_no_clip_has(run, table, plugins, cli):
    results = run(plan(table(*clips(subjects=3), units=[1, 4, 12, 17]), p={"classifier": "careless"}), plugins=plugins)
    scored, line = merbench.score(results.folder / "predictions.csv"), results.leaderboard.iloc[0]
    assert [scored[name] for name in ("f1", "f1_low", "recall")] == pytest.approx(
        line[["f1", "f1_low", "recall"]].tolist()
    )
    assert scored["by_unit"]["AU17"] == 0
    assert (
        cli("score", results.folder / "predictions.csv", "--out", results.folder.parent, "--name", "again").exit_code
        == 0
    )
    assert cli("report", results.folder.parent).exit_code == 0
    assert merbench.load(results.folder.parent / "again").target == results.target


def test_anyones_units_are_scored_as_sheets_write_them():
    frame = pd.DataFrame({"label": ["AU4+L12", "4B", "none", "12, 24"], "prediction": ["12+4", "12", "4+7", "R12"]})
    scored = merbench.score(frame, units=[4, 12])
    assert scored["by_unit"] == pytest.approx({"AU4": 2 * 1 / (2 + 2), "AU12": 2 * 2 / (2 + 3)})
    assert "AU24: not among the scored units" in scored["notes"][0]
    assert merbench.score(frame)["f1"] == pytest.approx((0.5 + 0.8 + 0) / 3)
    with pytest.raises(InputError, match="may be classes or action units"):
        merbench.score(pd.DataFrame({"label": [0, 1, 2], "prediction": [0, "None", 2]}))
    with pytest.raises(InputError, match=r'"4\+x" is no list'):
        merbench.score(frame.replace("4B", "4+x"))
    assert "alternatives" in merbench.score(frame.replace("4B", "4 or 12"))["notes"][0]
    assert "uf1" in merbench.score(pd.DataFrame({"label": [1, 2, 4], "prediction": [1, 4, 4]}))
    with pytest.raises(InputError, match=r'2: prediction: "smile" is no list of action units'):
        merbench.score(frame.replace("4+7", "smile"))


def test_a_network_that_ends_in_a_softmax_fails_and_a_dry_run_counts_only_the_trainings(run, table, plugins, tmp_path):
    data = table(*clips(subjects=3))
    results = run(plan(data, p={"classifier": "ends"}), plugins=plugins, failing=True)
    assert "ends in a softmax" in results.failures[0]["error"]
    swept = plan(data, p={"classifier": "net", "sweep": {"threshold": [0.2, 0.4]}})
    assert merbench.dry_run(swept, tmp_path, plugins=plugins).work["fits"] == (3, 0)


def test_units_that_have_a_side_are_not_mirrored(run, tmp_path):
    flows = np.random.default_rng(0).normal(size=(4, 6, 6, 2))
    np.savez(tmp_path / "f.npz", X=flows, action_units=["61", "62"] * 2, subject=list("aabb"))
    data = {"use": "feature-table", "path": str(tmp_path / "f.npz"), "form": "flow"}
    data |= {"labels": "action-units", "units": [61, 62]}
    with pytest.raises(InputError, match="AU61 has a side"):
        run(plan(data, p={"features": "flow-image", "classifier": {"use": "region-svm", "mirror": True}}))
    results = run(plan(data, p=SVM | {"features": "flow-image", "augmenter": "mirror"}), failing=True)
    assert "AU61 has a side" in results.failures[0]["error"]


def test_the_interval_covers_the_truth_although_few_subjects_have_the_rare_units():
    rng, target = np.random.default_rng(0), ActionUnits()

    def counts(subjects):
        """As often as in CD6ME, but each person has their own habits. The rarer a unit is, the less it is found."""
        rates = np.array([304, 280, 708, 134, 60, 252, 117, 75, 176, 277, 52, 86]) / 2031
        clips = rng.integers(1, 10, (subjects, 1))
        true = rng.binomial(clips, rng.beta(rates, 1 - rates, (subjects, 12)))
        found = (2 * rates) ** 0.5
        hits = rng.binomial(true, rng.beta(2 * found, 2 - 2 * found, true.shape))
        return np.stack([hits, true, hits + rng.binomial(clips - true, rates / 3)], axis=1)[:, None].astype(float)

    truth = target.scores_of_counts(counts(100_000).sum(axis=0))["f1"].item()
    intervals = [Tally(counts(50), target=target).intervals() for _ in range(500)]
    coverage = np.mean([ends["f1_low"] <= truth <= ends["f1_high"] for ends in intervals])
    print(f"coverage {coverage:.1%}")
    assert 0.92 <= coverage <= 0.99
