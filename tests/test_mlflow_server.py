"""`merbench ui` with a real MLflow server, on an --out folder of release 0.1.0 that was copied from another place.

The server takes long to start, and pytest-xdist would start one in each worker that gets a test. So there is one test,
whose steps are the functions below it.
"""

import io
import json
import re
import shutil
import subprocess
import urllib.request
from hashlib import sha256
from pathlib import Path
from urllib.parse import parse_qs, urlencode

import pandas as pd
import pytest
from click.testing import CliRunner
from released.unpack import unpack_out

from merbench.cli import main
from merbench.core.results import tracking

from helpers import command

RELEASE = Path(__file__).parent / "released" / "0.1.0"


def test_results_travel_and_the_server_shows_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, out = tmp_path / "cluster", tmp_path / "my copy 100% 名字"
    unpack_out(RELEASE, old)
    before = json.loads((old / "contents.json").read_text())
    edited = edit_as_a_user(old, before)
    shutil.copytree(old, out)
    # The old place now has other pictures, so it shows if the server still reads there.
    for picture in old.glob("mlflow-artifacts/**/*.png"):
        picture.write_bytes(b"someone else's")
    old_files = files_in(old)
    shutil.copytree(RELEASE / "results", out / "from a colleague")
    Path("theirs.csv").write_text("label,prediction\na,a\na,b\nb,b\nb,b\n")
    merbench("score", "theirs.csv", "--out", out)

    with subprocess.Popen(command("ui", "--out", out), stdout=subprocess.PIPE, text=True) as ui:
        try:
            printed = "".join(iter(lambda: ui.stdout.readline() or pytest.fail("it ended"), "Press Ctrl-C to stop.\n"))
            server = Server(re.search(r"http://127\.0\.0\.1:\d+", printed)[0], printed)
            the_old_runs_are_whole(server, before, edited)
            imported_folders_are_there(server)
            a_new_run_prints_its_link(server, out)
            with monkeypatch.context() as patch:
                patch.setenv("MLFLOW_TRACKING_URI", server.address.replace("//", "//ann:hunter2@"))
                a_refused_row_holds_up_no_other(server, old, tmp_path / "ann")
                a_colleagues_runs_are_not_superseded(server, tmp_path / "bob")
            records = files_in(out, ".mlflow-ui-*")
        finally:
            ui.terminate()
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(server.address)
    assert files_in(old) == old_files
    # As after kill -9, the record is still there.
    ((record, content),) = records.items()
    record.write_bytes(content)
    assert "Compare: merbench ui --out" in run("logged", out, "svm").stdout


def edit_as_a_user(old, before):
    """Give one run a note, a tag, and the name and selection that the release gave a row chosen on test data."""
    client, edited = tracking.connect(old), next(id for id, run in before.items() if run["name"] == "svm")
    tags = {"mlflow.note.content": "my note", "mine": "x", "selection": "oracle", "mlflow.runName": "svm (oracle)"}
    for key, value in tags.items():
        client.set_tag(edited, key, value)
    before[edited]["tags"] |= tags | {"mlflow.runName": "† oracle · svm"}
    return edited


def the_old_runs_are_whole(server, before, edited):
    runs = {run["info"]["run_id"]: run for run in server.runs(server.link("logged", "All runs"))}
    assert runs.keys() == before.keys()
    for id, stored in before.items():
        assert pairs(runs[id], "tags").items() >= stored["tags"].items()
        assert pairs(runs[id], "params") == stored["params"]
        assert {path: sha256(server.file(runs[id], path)).hexdigest() for path in stored["artifacts"]} == stored[
            "artifacts"
        ]
    assert runs[edited]["info"]["run_name"] == "† oracle · svm"
    assert server.names(server.link("logged", "Runs")) == ["coral (transductive)", "curve"]
    compared = json.loads(parse_qs(server.link("logged", "Compare").partition("?")[2])["runs"][0])
    assert set(compared) == before.keys() - {edited}
    (waited,) = server.runs(server.link("waiting", "Runs"))
    assert server.file(waited, "confusion-matrix.png").startswith(b"\x89PNG")


def imported_folders_are_there(server):
    runs = {run["info"]["run_name"]: run for run in server.runs(server.link("results", "Runs"))}
    board, predictions = (pd.read_csv(RELEASE / "results" / name) for name in ("leaderboard.csv", "predictions.csv"))
    assert {name: pairs(run, "metrics")["uf1"] for name, run in runs.items()} == pytest.approx(
        dict(zip(board["pipeline"], board["uf1"], strict=True))
    )
    sent = pd.read_csv(io.BytesIO(server.file(runs["rbf"], "predictions.csv")))
    assert sent.equals(predictions.query("pipeline == 'rbf'").reset_index(drop=True))
    assert server.file(runs["rbf"], "report.html") == (RELEASE / "results" / "report.html").read_bytes()
    (scored,) = server.runs(server.link("theirs", "Runs"))
    assert pairs(scored, "metrics")["accuracy"] == 3 / 4
    assert b"theirs" in server.file(scored, "report.html")
    assert server.file(scored, "confusion-matrix.png").startswith(b"\x89PNG")


def a_new_run_prints_its_link(server, out):
    for name in ("logged", "new"):
        (new,) = server.runs(link_in(run(name, out, "softmax").stdout))
        assert new["info"]["run_name"] == "softmax"
        assert new["info"]["artifact_uri"].startswith(out.as_uri())
        assert server.file(new, "confusion-matrix.png").startswith(b"\x89PNG")
    # Nobody serves a copy of the folder, though it has the server's record.
    shutil.copytree(out, copy := out.with_name("second copy"))
    assert "Compare: merbench ui --out" in run("new", copy, "softmax").stdout


def a_refused_row_holds_up_no_other(server, old, out):
    (waiting,) = old.glob(".outbox/*")
    refused = json.loads(waiting.read_bytes()) | {"experiment": "shared", "name": "bad", "params": {"no@such=key": ""}}
    (out / ".outbox").mkdir(parents=True)
    (out / ".outbox" / waiting.name).write_text(json.dumps(refused))
    first, second = (run("shared", out, "svm", "knn") for _ in range(2))
    assert re.search(r'the row "bad" of "shared": .*INVALID_PARAMETER_VALUE.*no@such=key', first.stderr)
    assert "warning" not in second.stderr
    assert "hunter2" not in first.stdout + first.stderr
    assert server.names(link_in(second.stdout)) == ["knn", "svm"]
    assert [file.name for file in out.glob(".outbox/*")] == [waiting.name]
    assert not (out / "mlflow.db").exists()


def a_colleagues_runs_are_not_superseded(server, out):
    run("shared", out, "majority", "softmax")
    assert server.names(link_in(run("shared", out, "softmax").stdout)) == ["knn", "softmax", "svm"]


class Server:
    """Asks the server as its own UI does."""

    def __init__(self, address, printed):
        self.address, self._printed = address, printed

    def link(self, experiment, title):
        return re.search(rf"(?s)\n{experiment}\n.*? {title}: +(\S+)", self._printed)[1]

    def runs(self, link):
        assert link.startswith(f"{self.address}/#/")
        number, key = re.search(r"experiments/(\d+)/.*viewStateShareKey=([\w-]+)", link).groups()
        found = json.loads(self._get(f"ajax-api/2.0/mlflow/experiments/get?experiment_id={number}"))["experiment"]
        view = next(tag["value"] for tag in found["tags"] if tag["key"] == f"mlflow.sharedViewState.{key}")
        search = {"experiment_ids": [number], "filter": json.loads(json.loads(view)["state"])["searchFilter"]}
        return json.loads(self._get("ajax-api/2.0/mlflow/runs/search", json.dumps(search).encode()))["runs"]

    def names(self, link):
        return sorted(run["info"]["run_name"] for run in self.runs(link))

    def file(self, run, path):
        return self._get("get-artifact?" + urlencode({"run_uuid": run["info"]["run_id"], "path": path}))

    def _get(self, path, body=None):
        request = urllib.request.Request(f"{self.address}/{path}", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as answer:
            return answer.read()


def merbench(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def run(name, out, *classifiers):
    text = f"[datasets.data]\nuse = 'feature-table'\npath = '{RELEASE / 'features.npz'}'\n"
    text += "".join(f"[pipelines.{classifier}]\nclassifier = '{classifier}'\n" for classifier in classifiers)
    Path(f"{name}.toml").write_text(text)
    return merbench("run", f"{name}.toml", "--out", out, "--jobs", 1, "--device", "cpu")


def link_in(printed):
    return re.search(r"Compare: (\S+)", printed)[1]


def pairs(run, kind):
    return {item["key"]: item["value"] for item in run["data"][kind]}


def files_in(folder, pattern="**/*"):
    return {file: file.read_bytes() for file in folder.glob(pattern) if file.is_file()}
