"""Datasets that are only trained on, and the promise that no test label reaches a prediction by any of the new ways."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import merbench

from helpers import blobs, experiment, feature_table, write_plugin

PLUGIN = """
import json
from torch import nn

class Spy:
    # The first feature is the number of the person, and the second that of the table.
    def report(self, what, X, y, context):
        context.note(json.dumps([what, X[:, :2].round().astype(int).tolist(), context.subjects.tolist(),
                                 context.domains.tolist(), context.classes]))
    def fit(self, X, y, context):
        self.report("fit", X, y, context)
        self.seen = {*X[:, 0].round(), *getattr(self, "seen", ())}
    def pretrain(self, X, y, context):
        self.report("pretrain", X, y, context)
        return {"seen": X[:, 0].round()}
    def start_from(self, state):
        self.seen = set(state["seen"])
    def predict(self, X):
        assert self.seen.isdisjoint(X[:, 0].round()) and not X[:, 1].round().any()
        return np.zeros(len(X), int)

class Net(NetworkClassifier):
    learning_rate = 0.05
    epochs = 3
    def build(self, shape, classes): return nn.Sequential(nn.Linear(shape[0], 8), nn.Tanh(), nn.Linear(8, classes))
"""


@pytest.fixture
def plugin(tmp_path):
    return write_plugin(tmp_path / "p.py", PLUGIN, classifiers={"spy": "Spy", "net": "Net"})


def tables(tmp_path, relabelled=None, labels=()):
    """Tested people s0 to s3, extra training data of s2 to s5, and pretraining data of s3 to s6, with two views."""
    datasets = {}
    for number, (name, first) in enumerate({"test": 0, "train": 2, "pretrain": 3}.items()):
        X, y, _ = blobs(subjects=4, clips=6, seed=number)
        people = np.repeat(np.arange(first, first + 4), 6)
        y[people == relabelled] = labels[: (people == relabelled).sum()]
        y, subjects = np.char.add("other-", y) if name == "pretrain" else y, np.char.add("s", people.astype(str))
        X = np.column_stack([people, np.full(24, number), X])
        second = feature_table(tmp_path / f"{name}2.npz", blobs(subjects=4, clips=6, seed=5 + number)[0], y, subjects)
        options = {"role": name, "people": "all", "views": {"second": second["path"]}}
        datasets[name] = feature_table(tmp_path / f"{name}.npz", X, y, subjects) | options
    return datasets


def test_a_fold_gets_the_extra_clips_of_all_but_its_test_people(run, plugin, tmp_path):
    pipeline = {"classifier": "spy", "tune": {"inputs": [{"a": {}}, {"b": {}}]}}
    results = run(experiment(None, p=pipeline) | {"datasets": tables(tmp_path)}, "out", plugins=[plugin])
    assert set(results.predictions["dataset"]) == {"test"}
    reports = [json.loads(n.partition(": ")[2].partition(" (")[0]) for n in results.run["rows"][0]["notes"] if "[" in n]
    seen = {(what, frozenset(map(tuple, rows))) for what, rows, *_ in reports}
    everyone = {
        "fit": [*((p, 0) for p in range(4)), *((p, 1) for p in range(2, 6))],
        "pretrain": [(p, 2) for p in range(3, 7)],
    }
    assert seen == {
        (what, frozenset(row for row in rows if row[0] != tested))
        for what, rows in everyone.items()
        for tested in range(4)
    }
    for what, rows, subjects, domains, classes in reports:
        for codes, truth in zip((subjects, domains), np.array(rows).T, strict=True):
            assert np.array_equal(np.equal.outer(codes, codes), np.equal.outer(truth, truth))
            assert set(codes) == set(range(len(set(truth))))
        assert classes == [f"{'other-' * (what == 'pretrain')}{name}" for name in "abc"]
    # Only s3 is in the pretraining data too, so all folds and inner folds share two pretrainings.
    assert len(list((tmp_path / "out").glob("cache/pretraining/*/*.entry"))) == 2
    assert results.run["trained_only"]["loso"]


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([2, 3]), st.lists(st.sampled_from("abc"), min_size=6, max_size=6))
def test_a_subjects_labels_move_none_of_that_subjects_predictions(run, plugin, tmp_path, subject, labels):
    two = {"inputs": {"a": {}, "b": {"view": "second"}}}
    pipelines = {
        "svm": two | {"classifier": "svm", "tune": {"inputs.b": ["keep", "none"], "classifier.C": [0.1, 10]}},
        "net": two | {"adapter": "standardise", "classifier": "net"},
        "both": {"ensemble": ["svm", "net"]},
        "pick": {"tune": {"ensemble": [["svm"], ["net"], ["svm", "net"]]}},
    }
    own, others = [], []
    for changes in ((), (subject, labels)):
        plan = experiment(None, **pipelines) | {"datasets": tables(tmp_path, *changes)}
        table = run(plan, "out", plugins=[plugin]).predictions
        own.append(table[table["subject"] == f"s{subject}"].filter(regex="prediction|chosen|score_"))
        others.append(table[table["subject"] != f"s{subject}"].filter(like="score_"))
    assert own[0].equals(own[1])
    assert others[0].equals(others[1]) == (labels == list("abcabc"))


def test_pretraining_teaches_a_network_what_its_own_clips_are_too_few_for(run, plugin, tmp_path):
    few = feature_table(tmp_path / "few.npz", subjects=30, clips=3, features=60, spread=0.6)
    X, y, subjects = blobs(subjects=10, clips=90, features=60, spread=0.6, seed=1)
    many = feature_table(tmp_path / "many.npz", X, np.char.add("x", y), subjects) | {"role": "pretrain"}
    network = {"classifier": {"use": "net", "epochs": 30, "pretrain_epochs": 10, "learning_rate": 0.01}}
    plan = experiment(few, {"use": "holdout", "fraction": 0.8}, net=network, svm={"classifier": "svm"})
    alone, helped = (run(plan | {"datasets": {"few": few} | more}, plugins=[plugin]) for more in ({}, {"many": many}))
    scores = [results.leaderboard.set_index("pipeline")["uf1"] for results in (alone, helped)]
    assert scores[1]["net"] > scores[0]["net"] + 0.1
    assert scores[1]["svm"] == scores[0]["svm"]
    assert "svm has no network, so it makes no use of many" in helped.run["notes"]


@pytest.mark.parametrize("people", [{}, {"people": "oulu"}])
@pytest.mark.parametrize("column", [{}, {"dataset": ["casme2"] * 24}])
def test_one_database_can_be_tested_and_pretrained_on(run, plugin, tmp_path, column, people):
    X, y, subjects = blobs(subjects=4, clips=6)
    X = np.column_stack([np.arange(24) // 6, np.zeros(24), X])
    np.savez(tmp_path / "f.npz", X=X, y=y, subject=subjects, **column)
    table = {"use": "feature-table", "path": str(tmp_path / "f.npz")}
    plan = experiment(None, p={"classifier": "spy"}) | {
        "datasets": {"a": table | people, "b": table | {"role": "pretrain"}}
    }
    assert len(run(plan, plugins=[plugin]).predictions) == 24


def test_extra_data_that_cannot_be_used_is_refused(run, plugin, tmp_path):
    datasets = tables(tmp_path)

    def refused(message, classifier="net", **changes):
        with pytest.raises(merbench.InputError, match=message):
            run(experiment(None, p={"classifier": classifier}) | {"datasets": datasets | changes}, plugins=[plugin])

    refused('no role "training". Did you mean "train"', train=datasets["train"] | {"role": "training"})
    refused("classes other-a, other-b, other-c are not among", pretrain=datasets["pretrain"] | {"role": "train"})
    refused("none is left to test on", test=datasets["test"] | {"role": "train"})
    refused("no pipeline has a network to pretrain", "svm")
    refused('fold "all/s3" can\'t pretrain', pretrain=datasets["pretrain"] | {"exclude": ["s4", "s5", "s6"]})
    copied = shutil.copy(datasets["test"]["path"], tmp_path / "copy.npz")
    anyone = feature_table(tmp_path / "anyone.npz", *blobs(features=8, seed=9)[:2]) | {"role": "train", "people": "all"}
    refused("datasets.train: no fold can train on it", train=anyone)
    for role in ("train", "pretrain"):
        refused("identical content", **{role: datasets["test"] | {"role": role, "people": "strangers", "path": copied}})


def test_a_saved_model_knows_the_people_of_its_extra_data(plugin, tmp_path):
    plan = experiment(None, p={"classifier": "net"}) | {"datasets": tables(tmp_path)}
    header = merbench.fit(plan, out=tmp_path / "out", jobs=1, plugins=[plugin]).header
    assert (header["trained_on"]["people"], header["classes"]) == ([f"all/s{i}" for i in range(7)], ["a", "b", "c"])


@pytest.mark.parametrize("with_people", ["test", "train"])
def test_one_person_has_one_code_in_both_tables_of_a_database(tmp_path, with_people):
    datasets = {}
    for seed, role in enumerate(["test", "train"]):
        X, y, subjects = blobs(seed=seed)
        np.savez(tmp_path / f"{role}.npz", X=X, y=y, subject=subjects, dataset=["db"] * 45)
        datasets[role] = {"use": "feature-table", "path": str(tmp_path / f"{role}.npz"), "role": role}
    datasets[with_people]["people"] = "oulu"
    fold = merbench.prepare(experiment(None, p={}) | {"datasets": datasets}, out=tmp_path / "out", jobs=1).folds[0]
    assert np.bincount(fold.subjects).tolist() == [18] * 4
