"""Class scores, ensembles of them, and what ``keep`` stores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import merbench

from helpers import blobs, constant_plugin, experiment, feature_table, write_plugin

SCORES = ["score_a", "score_b", "score_c"]
MEMBERS = {"soft": {"classifier": "softmax"}, "near": {"classifier": {"use": "knn", "k": 5}}}


@pytest.fixture
def table(tmp_path):
    return feature_table(tmp_path / "f.npz", subjects=6, spread=1.3)


def scores(results, pipeline, variant="default"):
    return results.predictions.query("pipeline == @pipeline and variant == @variant")[SCORES].to_numpy()


def test_scores_are_those_of_the_classifier_and_survive_the_files(run, tmp_path):
    X, y, subjects = blobs(subjects=4)
    y[(subjects != "s0") & (y == "a")] = "b"
    body = "from sklearn.linear_model import LogisticRegression\nclass Mine(LogisticRegression): pass"
    plugins = [
        write_plugin(tmp_path / "p.py", body, classifiers={"mine": "Mine"}),
        constant_plugin(tmp_path / "c.py", 0),
    ]
    plan = experiment(
        feature_table(tmp_path / "f.npz", X, y, subjects), p={"classifier": "mine"}, c={"classifier": "constant"}
    )
    results = merbench.load(run(plan, plugins=plugins).folder)
    assert np.isnan(scores(results, "c")).all()
    for subject in np.unique(subjects):
        test, found = subjects == subject, scores(results, "p")[subjects == subject]
        expected = LogisticRegression().fit(X[~test], y[~test]).predict_proba(X[test])
        # The fold of s0 never trains on the class "a", which so has no score.
        assert_allclose(found[:, -expected.shape[1] :], expected, atol=1e-6)
        assert np.isnan(found[:, 0]).all() == (subject == "s0")


def test_an_ensemble_is_the_mean_of_its_members_however_they_were_chosen(run, table):
    pipelines = {
        "all": {"ensemble": ["both", "tuned"]},
        "both": {"ensemble": ["soft", "swept"]},
        "soft": MEMBERS["soft"],
        "swept": {"classifier": "knn", "sweep": {"classifier.k": [3, 9]}},
        "tuned": {"classifier": "svm", "tune": {"classifier.C": [0.01, 0.1, 10]}},
    }
    results = run(experiment(table, **pipelines) | {"common": {"adapter": "standardise"}}, jobs=2)
    for k in (3, 9):
        both = (scores(results, "soft") + scores(results, "swept", f"classifier.k={k}")) / 2
        assert_allclose(scores(results, "both", f"swept.classifier.k={k}"), both)
        assert_allclose(scores(results, "all", f"both.swept.classifier.k={k}"), (both + scores(results, "tuned")) / 2)
    own = results.predictions.query("pipeline in ('all', 'both')")
    assert own["prediction"].tolist() == np.array(["a", "b", "c"])[own[SCORES].to_numpy().argmax(axis=1)].tolist()
    assert results.predictions.query("pipeline == 'tuned'")["chosen"].nunique() > 1
    selections = results.leaderboard.groupby("pipeline")["selection"].first()
    assert (selections["both"], selections["all"]) == ("fixed", "nested")


def test_an_ensemble_bears_its_members_marks(run, table):
    peeking = {"adapter": "zscore", "classifier": "knn", "tune": {"classifier.k": [1, 7]}, "select": "oracle-per-fold"}
    forest = {"classifier": {"use": "random-forest", "trees": 3}}
    results = run(experiment(table, peeking=peeking, forest=forest, both={"ensemble": ["peeking", "forest"]}))
    line = results.leaderboard.set_index("pipeline").loc["both"]
    assert (line["selection"], line["transductive"], results.run["rows"][-1]["random"]) == (
        "oracle-per-fold",
        True,
        True,
    )


def test_the_members_can_be_chosen_inside_each_fold(run, table):
    pick = {"tune": {"ensemble": [["useless"], ["soft", "near"]]}}
    results = run(experiment(table, **MEMBERS, useless={"classifier": "majority"}, pick=pick))
    assert set(results.predictions.query("pipeline == 'pick'")["chosen"]) == {"ensemble=soft+near"}
    assert_allclose(scores(results, "pick"), (scores(results, "soft") + scores(results, "near")) / 2)


@pytest.mark.parametrize(
    ("pipelines", "expected"),
    [
        ({"x": {"ensemble": ["y", "soft"]}, "y": {"ensemble": ["x"]}}, "cycle, each a member of the one before: "),
        ({"x": {"ensemble": ["x", "soft"]}}, "x → x"),
        ({"x": {"ensemble": ["soft", "neer"]}}, 'pipelines.x.ensemble: no pipeline "neer". .* Did you mean "near"'),
        ({"x": {"ensemble": ["soft", "soft"]}}, "a member is listed twice"),
        ({"x": {"ensemble": []}}, "pipelines.x.ensemble: "),
        ({"x": {"ensemble": ["soft", "c"]}, "c": {"classifier": "constant"}}, '"c" gives no class scores'),
        ({"x": {"ensemble": ["soft", "c"]}, "c": {"adapter": "jda"}}, '"c" gives no class scores'),
        ({"x": {"ensemble": ["soft"], "classifier": "svm"}}, "pipelines.x.classifier: an ensemble has no stages"),
        ({"x": {"ensemble": ["soft"], "keep": ["embeddings"]}}, "an ensemble has no embeddings"),
        ({"x": {"classifier": "svm", "keep": ["model"]}}, 'Did you mean "models"'),
        ({"x": {"classifier": "constant", "keep": ["models"]}}, "pipelines.x.keep: .* can't be saved"),
    ],
)
def test_a_wrong_ensemble_is_refused_before_the_run(run, table, tmp_path, pipelines, expected):
    with pytest.raises(merbench.InputError, match=expected):
        run(experiment(table, **MEMBERS, **pipelines), "out", plugins=[constant_plugin(tmp_path / "c.py", 0)])
    assert not list((tmp_path / "out").glob("cache/fold/*"))


def test_a_member_that_fails_takes_only_its_ensembles_with_it(run, table):
    pipelines = {"bad": {"classifier": {"use": "knn", "k": 999}}, "x": {"ensemble": ["soft", "bad"]}}
    results = run(experiment(table, **MEMBERS, **pipelines, y={"ensemble": ["soft", "near"]}), failing=True)
    assert sorted(results.leaderboard["pipeline"]) == ["near", "soft", "y"]
    assert 'its member "bad" failed' in results.failures[1]["error"]


def test_kept_models_answer_as_their_folds_did_and_know_whom_they_saw(run, table):
    X, _, subjects = blobs(subjects=6, spread=1.3)
    tuned = {"classifier": "svm", "tune": {"classifier.C": [0.01, 0.1, 10]}}
    pipelines = MEMBERS | {"tuned": tuned, "both": {"ensemble": ["tuned", "near"]}}
    plain = run(experiment(table, **pipelines), "out")
    results = run(experiment(table, **{name: own | {"keep": ["models"]} for name, own in pipelines.items()}), "out")
    assert results.predictions["prediction"].tolist() == plain.predictions["prediction"].tolist()
    for name in pipelines:
        for subject in ("s0", "s4"):
            model = merbench.load_model(results.folder / "models" / name / f"seed0-data_{subject}.merbench")
            found = [list(model.predict(row).scores.values()) for row in X[subjects == subject]]
            assert_allclose(found, scores(results, name)[subjects == subject], atol=1e-9)
            assert len(model.header["trained_on"]["people"]) == 5
            assert f"data/{subject}" not in model.header["trained_on"]["people"]
    assert not (run(experiment(table, **pipelines), "out").folder / "models").exists()


def test_fit_saves_an_ensemble(table, tmp_path):
    plan, row = experiment(table, **MEMBERS, both={"ensemble": ["soft", "near"]}), blobs()[0][4]
    merbench.fit(plan, "both", out=tmp_path, jobs=1).save(tmp_path / "both.merbench")
    own = [list(merbench.fit(plan, name, out=tmp_path, jobs=1).predict(row).scores.values()) for name in MEMBERS]
    assert_allclose(list(merbench.load_model(tmp_path / "both.merbench").predict(row).scores.values()), np.mean(own, 0))


def test_a_networks_embeddings_feed_its_last_layer_and_can_be_read_as_features(run, table, tmp_path):
    body = """
    from torch import nn
    class Net(NetworkClassifier):
        def build(self, shape, classes): return nn.Sequential(nn.Linear(6, 4), nn.Tanh(), nn.Linear(4, classes))
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"net": "Net"})
    pipeline = {"classifier": "net", "sweep": {"classifier.epochs": [1, 3]}, "keep": ["models", "embeddings"]}
    results = run(experiment(table, p=pipeline), plugins=[plugin])
    for epochs in (1, 3):
        name = f"p_classifier.epochs_{epochs}/seed0-data_s1"
        kept, state = (
            np.load(results.folder / f"embeddings/{name}.npz"),
            np.load(results.folder / f"models/{name}.merbench"),
        )
        odds = np.exp(kept["X"] @ state["classifier/network.2.weight"].T + state["classifier/network.2.bias"])
        assert_allclose(
            odds / odds.sum(1, keepdims=True), scores(results, "p", f"classifier.epochs={epochs}")[9:18], 1e-5
        )
    read = merbench.create("dataset", "feature-table", path=results.folder / f"embeddings/{name}.npz").samples()
    assert [(s.subject, s.clip, s.label) for s in read][:2] == [("s1", "10", "a"), ("s1", "11", "b")]


def test_scores_that_do_not_work_cost_a_row_nothing_but_its_ensembles(run, table, tmp_path):
    body = """
    class Odd:
        def fit(self, X, y): pass
        def predict(self, X): return np.arange(len(X)) % 3
        def predict_scores(self, X): return np.full((len(X), 3), np.nan)
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"odd": "Odd"})
    plan = experiment(table, **MEMBERS, odd={"classifier": "odd"}, both={"ensemble": ["soft", "odd"]})
    results = run(plan, plugins=[plugin], failing=True)
    assert [row["pipeline"] for row in results.failures] == ["both"]
    assert "NaN" in results.failures[0]["error"]
    assert "it has no class scores" in results.run["rows"][-1]["notes"][0]


def test_an_ensemble_shares_the_fits_of_a_member_that_keeps_its_models(run, table, tmp_path):
    members = {name: own | {"keep": ["models", "embeddings"]} for name, own in MEMBERS.items()}
    run(experiment(table, **members, both={"ensemble": ["soft", "near"], "keep": ["models"]}), "out")
    assert len(list((tmp_path / "out").glob("cache/fold/*/*.entry"))) == 2 * 6
