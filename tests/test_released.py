"""What an earlier release stored opens whole, and its models answer as they did."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from released.make_files import ON_FEATURES, ON_VIDEO, inputs

import merbench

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
