import io
import shutil
import signal
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pandas as pd
import pytest

import merbench
from merbench.core.results import tracking

from helpers import BI_WOOF, TINY, command, experiment, feature_table, write_plugin


def run(spec, out, **options):
    return merbench.run(spec, out, jobs=1, device="cpu", progress=False, **options)


def logged(out, name="test"):
    client = tracking.connect(out)
    return client.search_runs([client.get_experiment_by_name(name).experiment_id])


def artifacts(run):
    folder = Path(urllib.request.url2pathname(urllib.parse.urlsplit(run.info.artifact_uri).path))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_row_is_one_run_and_an_identical_rerun_adds_none(tmp_path, monkeypatch):
    out = tmp_path / "a folder? 100% né#w"
    monkeypatch.chdir(tmp_path)
    spec = experiment(TINY, p=BI_WOOF | {"sweep": {"classifier.C": [1, 100]}}) | {"datasets": {"cas(me)2": TINY}}
    results = run(spec, out)
    runs = {run.data.params["variant"]: run for run in logged(out)}
    assert len(runs) == 2
    for row in results.leaderboard.itertuples():
        data, files = runs[row.variant].data, artifacts(runs[row.variant])
        assert [data.metrics[name] for name in ("uf1", "uar", "accuracy")] == [row.uf1, row.uar, row.accuracy]
        assert data.metrics["dataset/cas_me_2/uf1"] == row.uf1
        assert (data.params["flow"], data.params["features.blocks"]) == ("lucas-kanade", "3")
        assert runs[row.variant].info.run_name == f"p · {row.variant} (synthetic)"
        assert files["confusion-matrix.png"].startswith(b"\x89PNG")
        expected = results.predictions.query("variant == @row.variant")["prediction"].tolist()
        assert pd.read_csv(io.BytesIO(files["predictions.csv"]))["prediction"].tolist() == expected
    run(spec, out)
    assert len(logged(out)) == 2
    run(spec | {"pipelines": {"p": BI_WOOF}}, out)
    assert len(logged(out)) == 3
    assert list(tmp_path.iterdir()) == [out]


def test_rows_wait_while_the_server_is_down_and_outlive_a_rerun(tmp_path, out, monkeypatch, capsys):
    table = feature_table(tmp_path / "f.npz")
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert len(run(experiment(table, first={"classifier": "svm"}), out).leaderboard) == 1
    warning = capsys.readouterr().err
    assert "did not take 1 row" in warning
    assert "secret" not in warning
    run(experiment(table, second={"classifier": "knn"}), out)
    assert sorted(run.info.run_name for run in logged(out)) == ["first", "second"]


def test_a_run_that_was_cut_short_is_completed(tmp_path, out, monkeypatch):
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    with monkeypatch.context() as patch:
        patch.setattr("mlflow.MlflowClient.log_artifacts", lambda *_: 1 / 0)
        run(spec, out)
    assert [run.info.status for run in logged(out)] == ["RUNNING"]
    run(spec, out)
    assert [(run.info.status, len(artifacts(run))) for run in logged(out)] == [("FINISHED", 3)]


def test_a_deleted_experiment_takes_runs_again(tmp_path, out):
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    run(spec, out)
    tracking.connect(out).delete_experiment(logged(out)[0].info.experiment_id)
    run(spec, out)
    assert len(logged(out)) == 1


def test_an_identical_rerun_does_not_import_mlflow_even_after_another_experiment(tmp_path, out):
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    run(spec, out)
    run(spec | {"name": "other"}, out)
    code = f"import sys, merbench; merbench.run({spec!r}, {str(out)!r}, jobs=1, device='cpu')\n"
    code += "print('mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
    assert (len(logged(out)), list(out.glob(".outbox/*"))) == (1, [])


@pytest.mark.parametrize("loss", ["run deleted", "database replaced", "database deleted"])
def test_a_row_that_mlflow_has_lost_is_logged_again(tmp_path, out, empty_database, loss):
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    run(spec, out)
    (first,) = logged(out)
    if loss == "run deleted":
        tracking.connect(out).delete_run(first.info.run_id)
    elif loss == "database replaced":
        shutil.copy(empty_database, out)
    else:
        (out / "mlflow.db").unlink()
    # In a new process, since MLflow keeps its connection to a file that is gone.
    code = f"import pathlib, merbench; from merbench.core.results import tracking; out = pathlib.Path({str(out)!r})\n"
    code += f"merbench.run({spec!r}, out, jobs=1, device='cpu')\n"
    code += "print(*(r.info.run_id for r in tracking.connect(out).search_runs(['1']) if r.info.status == 'FINISHED'))"
    (second,) = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert second != first.info.run_id


def test_a_run_that_is_deleted_while_others_are_sent_is_logged_again(tmp_path, out, monkeypatch):
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    run(spec, out)
    (first,) = logged(out)
    with monkeypatch.context() as patch:
        patch.setattr("mlflow.MlflowClient.log_artifacts", lambda client, *_: client.delete_run(first.info.run_id))
        run(spec | {"name": "other"}, out)
    assert logged(out) == []
    run(spec, out)
    assert len(logged(out)) == 1


@pytest.mark.parametrize("damage", ["", "[]", "{}"])
def test_damaged_receipts_add_no_run(tmp_path, out, damage):
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    run(spec, out)
    (receipts,) = out.glob(".mlflow-receipts*")
    receipts.write_text(damage)
    run(spec, out)
    assert (len(logged(out)), list(out.glob(".outbox/*"))) == (1, [])


def test_reports_are_cached_and_no_face_goes_to_mlflow(tmp_path, out):
    body = """
    from matplotlib.figure import Figure
    class Artist:
        def spot(self, clip, context):
            context.log_figure("face", Figure((0.2, 0.2)))
            return 2
        def fit(self, X, y, context):
            context.log_figure("weights", Figure((0.2, 0.2)))
            for step in range(3):
                context.log_metric("loss", 1 / (1 + step), step)
        def predict(self, X): return np.zeros(len(X), int)
    """
    plugin = write_plugin(tmp_path / "p.py", body, spotters={"artist": "Artist"}, classifiers={"artist": "Artist"})
    spec = experiment(TINY, p=BI_WOOF | {"spotter": "artist", "classifier": "artist"})
    run(spec, out, plugins=[plugin])
    results = run(spec | {"name": "cached"}, out, plugins=[plugin])
    (mirrored,) = logged(out, "cached")
    assert {name.split("/")[1] for name in artifacts(mirrored) if "/" in name} == {
        "artist.weights",
        "flows",
        "components",
    }
    assert len(list(results.folder.glob("figures/*/artist.face/*.png"))) == 24
    curve = tracking.connect(out).get_metric_history(mirrored.info.run_id, "curve/artist.loss")
    assert [point.value for point in curve] == pytest.approx([1, 1 / 2, 1 / 3])


def test_mlflows_telemetry_is_off():
    code = "from merbench.core.results import tracking; import pathlib; tracking.connect(pathlib.Path());"
    code += "import mlflow.telemetry.utils as t; print(t.is_telemetry_disabled())"
    # MLflow also turns it off by itself under pytest and in CI, so the child gets none of those variables.
    environment = {"MLFLOW_TRACKING_URI": "http://127.0.0.1:1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "True"


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGHUP", "SIGKILL"])
def test_a_server_and_its_children_end_with_the_terminal(tmp_path, how):
    server = "import subprocess; child = subprocess.Popen(['sleep', '600']); print('up', flush=True); child.wait()"
    code = "import os, sys; from merbench.report import tethered\n"
    code += f"tethered.start([sys.executable, '-c', {server!r}], os.environ, sys.stdout).wait()"
    ui = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
    assert ui.stdout.readline() == b"up\n"
    ui.send_signal(getattr(signal, how))
    # They all hold the pipe, so it closes only when the last has ended.
    assert ui.communicate(timeout=60)[0] == b""


@pytest.mark.parametrize(
    "uri",
    [
        "http://ann:hunter2@127.0.0.1:1",
        "nosuchdb://ann:hun/hunter2@127.0.0.1:1",
        "nosuchdb://ann:hunter2@127.0.0.1:1/runs",
        "nosuchdb://127.0.0.1:1/runs?user=ann&password=hunter2",
    ],
)
def test_no_message_shows_the_password(tmp_path, out, monkeypatch, capsys, uri):
    from merbench.report import mlflow_ui

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    run(experiment(feature_table(tmp_path / "f.npz"), svm={"classifier": "svm"}), out)
    with pytest.raises(merbench.InputError, match="does not answer") as error:
        mlflow_ui.views(out)
    said = capsys.readouterr().err + str(error.value)
    assert (said.count("MLflow at "), "hunter2" in said) == (2, False)


def test_onnx_runtimes_telemetry_is_off_before_a_plugin_imports_it(tmp_path):
    (tmp_path / "p.py").write_text("import os\nprint('telemetry off:', os.environ['ORT_DISABLE_TELEMETRY'])")
    output = subprocess.check_output(command("list", "flow", "--plugin", tmp_path / "p.py"), env={})
    assert b"telemetry off: 1" in output
