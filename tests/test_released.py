"""What an earlier release stored opens whole, and its models answer as they did."""

import json
import shutil
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pandas as pd
import pytest
from released.make_files import ON_FEATURES, ON_VIDEO, inputs, mlflow_contents
from released.unpack import unpack_out

import merbench
from merbench.report import mlflow_ui

from helpers import experiment

FILES = Path(__file__).with_name("released") / "0.1.0"


@pytest.mark.parametrize("name", [*ON_FEATURES, *ON_VIDEO])
def test_a_model_answers_as_it_did(name, tmp_path):
    merbench.load_model(FILES / f"{name}.merbench", plugins=[FILES / "means.py"]).save(tmp_path / "again")
    for path in (FILES / f"{name}.merbench", tmp_path / "again"):
        model = merbench.load_model(path, plugins=[FILES / "means.py"])
        for given, (label, scores) in zip(
            inputs(name), json.loads((FILES / "answers.json").read_text())[name], strict=True
        ):
            answer = model.predict(given, cropped=True)
            assert (answer.label, answer.scores) == (label, pytest.approx(scores, abs=1e-4))


def test_results_open_whole_and_join_new_ones(run, cli, tmp_path):
    folder = shutil.copytree(FILES / "results", tmp_path / "out" / "results")
    results = merbench.load(folder)
    for name in ("leaderboard", "predictions", "scores"):
        stored = pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
        loaded = getattr(results, name)[stored.columns]
        for column in stored:
            if loaded[column].dtype.kind == "f":
                assert loaded[column].tolist() == pytest.approx(pd.to_numeric(stored[column]).tolist(), nan_ok=True)
            else:
                assert loaded[column].astype(str).tolist() == stored[column].tolist()
    assert [row["pipeline"] for row in results.run["rows"] if row["random"]] == ["forest", "means"]

    table = {"use": "feature-table", "path": str(FILES / "features.npz")}
    again = run(experiment(table, old={"classifier": {"use": "svm", "C": 1}}), "out")
    assert (
        again.predictions["prediction"].tolist()
        == results.predictions.query("pipeline == 'svm'")["prediction"].tolist()
    )
    assert cli("report", "out").exit_code == 0
    assert (tmp_path / "out" / "report.md").read_text().count("## ") == 1
    rerun = run(experiment(table, svm={"classifier": "svm"}) | {"name": "results"}, "out")
    assert merbench.load(rerun.folder).leaderboard["pipeline"].tolist() == ["svm"]


@pytest.fixture(scope="module")
def old_out(tmp_path_factory):
    """The release's --out folder, after a run of today has been added to one of its experiments."""
    out = tmp_path_factory.mktemp("released").resolve()
    unpack_out(FILES, out)
    (waiting,) = (json.loads(file.read_bytes()) for file in out.glob(".outbox/*"))
    views = mlflow_ui.views(out)
    table = {"use": "feature-table", "path": str(FILES / "features.npz")}
    merbench.run(experiment(table, new={"classifier": "softmax"}) | {"name": "logged"}, out, jobs=1, progress=False)
    before = json.loads((out / "contents.json").read_text())
    return SimpleNamespace(path=out, waiting=waiting, views=views, before=before, after=mlflow_contents(out))


def compared_runs(links):
    return json.loads(parse_qs(links["Compare"].partition("?")[2])["runs"][0])


def test_mlflow_keeps_every_old_run_whole_beside_a_new_one(old_out):
    assert sorted(run["name"] for run in old_out.before.values()) == ["coral (transductive)", "curve", "svm"]
    added_tags = {"merbench.status": "superseded", "merbench.folder": "logged-1"}
    for id, run in old_out.before.items():
        assert old_out.after[id] == run | {"tags": run["tags"] | added_tags}
    added = [
        (run["experiment"], run["name"], run["status"]) for id, run in old_out.after.items() if id not in old_out.before
    ]
    assert sorted(added) == [("logged", "new", "FINISHED"), ("waiting", "knn", "FINISHED")]


def test_a_row_that_waited_in_the_outbox_is_delivered_whole(old_out):
    (run,) = (run for run in old_out.after.values() if run["experiment"] == "waiting")
    waiting = old_out.waiting
    assert run["params"] == waiting["params"]
    assert run["tags"].items() >= waiting["tags"].items()
    assert run["metrics"] == {key: [[step, value]] for key, value, step in waiting["metrics"]}
    for name, part in (("predictions.csv", "predictions"), ("report.html", "report")):
        assert run["artifacts"][name] == sha256(waiting[part].encode()).hexdigest()
    assert "confusion-matrix.png" in run["artifacts"]
    assert list(old_out.path.glob(".outbox/*")) == []


def test_the_ui_links_to_the_old_runs_and_to_the_new(old_out):
    assert list(old_out.views) == ["logged", "waiting"]
    assert sorted(compared_runs(old_out.views["logged"])) == sorted(old_out.before)
    now = mlflow_ui.views(old_out.path)
    names = {name: [old_out.after[id]["name"] for id in compared_runs(links)] for name, links in now.items()}
    assert names == {"logged": ["new"], "waiting": ["knn"]}
