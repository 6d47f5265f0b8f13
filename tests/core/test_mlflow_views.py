"""What MLflow's saved views show, and which result folders it gets. The views' filters are run by MLflow itself."""

import json
import shutil
import socket
from urllib.parse import parse_qs

import pytest
from sklearn.metrics import f1_score

import merbench
from merbench.core.data.progress import Progress
from merbench.core.results import tracking
from merbench.report import mlflow_ui

from helpers import BI_WOOF, TINY, blobs, experiment, feature_table, write_plugin

SVM = {"classifier": "svm"}
PEEKING = SVM | {"tune": {"classifier.C": [0.1, 1]}, "select": "oracle"}


class Warnings(Progress):
    def __init__(self):
        self.said = []

    def warn(self, message):
        self.said.append(message)


@pytest.fixture
def table(tmp_path):
    return feature_table(tmp_path / "f.npz")


def run(spec, out, **options):
    return merbench.run(spec, out, jobs=1, device="cpu", progress=False, **options)


def opened(out, link):
    """The view that the link opens, and the runs that it lists."""
    client, (path, _, query) = tracking.connect(out), link.partition("?")
    number, (key,) = path.split("/")[3], parse_qs(query)["viewStateShareKey"]
    view = json.loads(json.loads(client.get_experiment(number).tags[f"mlflow.sharedViewState.{key}"])["state"])
    order = f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"
    return view, client.search_runs([number], view["searchFilter"], order_by=[order])


def names(out, link):
    return sorted(run.info.run_name for run in opened(out, link)[1])


def test_the_table_has_the_scores_and_then_each_swept_key(table, out):
    long = {"use": "svm", "kernel": "rbf", "class_weight": "balanced"}
    swept = {"sweep": {"classifier": ["knn", long], "adapter": ["none", "standardise"]}}
    results = run(experiment(table, **{'it\'s `odd` "名字"': SVM | swept}), out)
    view, runs = opened(out, mlflow_ui.views(out)["test"]["Runs"])
    first = ["metrics.`uf1`", "metrics.`uar`", "metrics.`accuracy`", "params.`_adapter`", "params.`_classifier`"]
    assert [column for column in view["columnOrder"] if column in view["selectedColumns"]][:5] == first
    assert [run.data.metrics["uf1"] for run in runs] == results.leaderboard["uf1"].tolist()
    text = "svm(kernel=rbf, class_weight=balanced)"
    assert {run.data.params["_classifier"] for run in runs} == {"knn", text}
    assert view["columnWidths"]["params.`_classifier`"] > 7 * len(text)
    assert len({run.data.tags["mlflow.runColor"] for run in runs}) == 4
    assert [chart["metricKey"] for chart in view["compareRunCharts"]] == ["uf1", "uar", "accuracy"]


def test_runs_on_other_data_show_that_beside_their_scores(table, tmp_path, out):
    run(experiment(table, svm=SVM), out)
    assert "tags.`data`" not in opened(out, mlflow_ui.views(out)["test"]["Runs"])[0]["selectedColumns"]
    other = feature_table(tmp_path / "other.npz", *blobs(seed=5))
    shutil.copytree(run(experiment(other, svm=SVM), tmp_path / "cluster").folder, out / "theirs")
    view, runs = opened(out, mlflow_ui.views(out)["test"]["Runs"])
    assert view["selectedColumns"][3] == "tags.`data`"
    assert len({run.data.tags["data"] for run in runs}) == 2


def test_superseded_and_test_picked_runs_are_hidden_and_a_row_can_come_back(table, out):
    first = experiment(table, kept=SVM, dropped={"classifier": "knn"}, picked=PEEKING)
    run(first, out)
    links = mlflow_ui.views(out)["test"]
    assert names(out, links["Runs"]) == names(out, links["Charts"]) == ["dropped", "kept"]
    run(experiment(table, kept={"classifier": {"use": "svm", "C": 5}}), out)
    assert [run.data.params["classifier.C"] for run in opened(out, links["Runs"])[1]] == ["5.0"]
    run(first, out)
    assert names(out, links["Runs"]) == ["dropped", "kept"]
    assert sorted(
        (run.info.run_name, run.data.tags["merbench.status"]) for run in opened(out, links["All runs"])[1]
    ) == [
        ("dropped", "current"),
        ("kept", "current"),
        ("kept", "superseded"),
        ("† oracle · picked", "chosen on test data"),
    ]


def test_several_tasks_open_on_methods_by_task_and_each_row_is_still_one_run(tmp_path, out):
    data = {name: feature_table(tmp_path / f"{name}.npz", seed=seed) for seed, name in enumerate("AB")}
    spec = experiment(None, "cross-database", svm=SVM, picked=PEEKING) | {"datasets": data}
    results = run(spec, out)
    links = mlflow_ui.views(out)["test"]
    view, (method,) = opened(out, links["Runs"])
    scores = {
        f"uf1/{task.replace('->', '_to_')}": f1_score(own["label"], own["prediction"], average="macro")
        for task, own in results.predictions.query("pipeline == 'svm'").groupby("task")
    }
    scores = {"uf1/mean": sum(scores.values()) / 2} | scores
    assert view["selectedColumns"][:3] == [f"metrics.`{key}`" for key in scores]
    assert {key: method.data.metrics[key] for key in scores} == pytest.approx(scores, abs=5e-5)
    assert names(out, links["All runs"]) == ["svm", "† oracle · picked"]
    assert names(out, links["Tasks"]) == ["svm · A->B", "svm · B->A"]
    client = tracking.connect(out)
    assert len(client.search_runs([client.get_experiment_by_name("test").experiment_id])) == 4


def test_an_imported_folder_gives_the_same_run_and_no_face(tmp_path, out, empty_database):
    body = """
    from matplotlib.figure import Figure
    class Artist:
        def spot(self, clip, context):
            context.log_figure("face", Figure((0.2, 0.2)))
            return 2
        def fit(self, X, y, context):
            context.log_figure("weights", Figure((0.2, 0.2)))
            context.log_metric("loss", 0.5, 3)
        def predict(self, X): return np.zeros(len(X), int)
    """
    plugin = write_plugin(tmp_path / "p.py", body, spotters={"artist": "Artist"}, classifiers={"artist": "Artist"})
    results = run(experiment(TINY, p=BI_WOOF | {"spotter": "artist", "classifier": "artist"}), out, plugins=[plugin])

    def contents(place):
        (run,) = opened(place, mlflow_ui.views(place)["test"]["Runs"])[1]
        files = place / "mlflow-artifacts" / run.info.run_id / "artifacts"
        return run.data, {
            file.relative_to(files).as_posix(): file.read_bytes() for file in files.rglob("*.*") if file.is_file()
        }

    for place in ("listed", "unlisted"):
        shutil.copytree(results.folder, tmp_path / place / "test")
        shutil.copy(empty_database, tmp_path / place)
    (data, files), (imported, imported_files) = contents(out), contents(tmp_path / "listed")
    assert (imported.params, imported.tags) == (data.params, data.tags)
    assert imported.metrics == pytest.approx(data.metrics, abs=1e-12)
    assert imported_files == files
    assert {name.split("/")[1] for name in files if "/" in name} == {"artist.weights", "flows", "components"}

    # Like format version 1, this folder doesn't say which pictures are private.
    stored = json.loads((file := tmp_path / "unlisted" / "test" / "run.json").read_bytes())
    del stored["rows"][0]["shared_figures"], stored["files"]
    file.write_text(json.dumps(stored))
    assert {name.split("/")[1] for name in contents(tmp_path / "unlisted")[1] if "/" in name} == {"flows", "components"}


def test_copies_add_no_run_a_deleted_run_stays_deleted_and_lost_files_come_back(table, out):
    results = run(experiment(table, svm=SVM, knn={"classifier": "knn"}), out)
    link = mlflow_ui.views(out)["test"]["All runs"]
    deleted, kept = opened(out, link)[1]
    tracking.connect(out).delete_run(deleted.info.run_id)
    shutil.copytree(results.folder, out / "copy")
    results.folder.rename(out / "renamed")
    shutil.rmtree(out / "mlflow-artifacts")
    assert list(mlflow_ui.views(out)) == ["test"]
    run(experiment(table, svm=SVM) | {"name": "other"}, out)
    assert [(run.info.run_id, run.data.tags["merbench.status"]) for run in opened(out, link)[1]] == [
        (kept.info.run_id, "current")
    ]
    assert (out / "mlflow-artifacts" / kept.info.run_id / "artifacts" / "confusion-matrix.png").exists()


def test_a_run_takes_in_other_folders_and_names_a_damaged_one_once(table, tmp_path, out, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(tracking, "mirror", lambda *_: None)
        for name in ("cut", "garbled", "whole"):
            shutil.copytree(run(experiment(table, svm=SVM) | {"name": name}, tmp_path / "cluster").folder, out / name)
    (out / "garbled" / "run.json").write_text("[]")
    (out / "cut" / "predictions.csv").write_bytes((out / "cut" / "predictions.csv").read_bytes()[:500])
    run(experiment(table, svm=SVM), out)
    said = capsys.readouterr().err
    assert f"{out / 'cut'}: predictions.csv is missing, cut short or edited" in said
    assert f"{out / 'garbled'}: its run.json can't be read" in said
    shutil.copy(tmp_path / "cluster" / "cut" / "predictions.csv", out / "cut")
    run(experiment(table, svm=SVM), out)
    assert capsys.readouterr().err == ""
    assert {found.name for found in tracking.connect(out).search_experiments()} == {"Default", "test", "whole", "cut"}
    mlflow_ui.views(out, warnings := Warnings())
    assert "garbled" in warnings.said[0]


def test_a_refused_row_is_tried_less_and_less_often_until_it_is_taken(table, out, monkeypatch, capsys):
    spec, tried = experiment(table, svm=SVM), []

    def refuse(*_, **__):
        tried.append(number)
        raise OSError("no room")

    with monkeypatch.context() as patch:
        patch.setattr("mlflow.MlflowClient.log_batch", refuse)
        for number in range(8):  # noqa: B007
            run(spec, out)
    assert tried == [0, 1, 2, 4]
    assert capsys.readouterr().err.count('the row "svm" of "test": OSError: no room') == 1
    run(spec, out)
    assert list(out.glob(".outbox/*")) == []


def test_a_server_that_is_down_is_asked_once_and_gives_no_link(table, out, monkeypatch):
    asked = []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr("requests.Session.request", lambda *arguments, **_: asked.append(arguments) or 1 / 0)
        run(experiment(table, svm=SVM, knn={"classifier": "knn"}), out)
    assert (len(asked), mlflow_ui.live_links(out, "test")) == (1, {})
