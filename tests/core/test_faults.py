"""Methods that fail, runs that are killed, and runs that meet."""

import re
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import merbench
from merbench.core.results import tracking

from helpers import BI_WOOF, TINY, command, constant_plugin, experiment, feature_table, merbench_process, write_plugin


@pytest.mark.parametrize(
    ("slot", "method", "message"),
    [
        ("flow", "def estimate(self, a, b): return 1 / 0", "ZeroDivisionError: division by zero"),
        ("flow", "def estimate(self, a, b): raise SystemExit(3)", "SystemExit: 3"),
        ("flow", "def estimate(self, a, b): return np.zeros((2, *a.shape))", "must have the shape (60, 50, 2)"),
        ("flow", "def estimate(self, a, b): return np.zeros((*a.shape, 2), int)", "floats, not dtype int64"),
        ("flow", "def estimate(self, a, b): return np.full((*a.shape, 2), np.nan)", "NaN"),
        ("flow", "def estimate(self, a, b): pass", "not NoneType"),
        ("flow", "def estimates(self, a, b): pass", "has no method estimate()"),
        ("preprocess", "def process(self, clip): return clip.map(lambda f: f / 255)", "uint8 array, not float64"),
        ("preprocess", "def process(self, clip): return clip.replace(frames=clip.frames[:3])", "has 6 times"),
        ("spotter", "def spot(self, clip): return len(clip)", "from 0 to 5"),
        (
            "features",
            "def extract(self, flow): return np.ones(1 + (flow.p > 0.1).sum())",
            "every clip must give one shape",
        ),
        ("features", "def extract(self, flow): return np.array([np.inf])", "NaN or infinity"),
        ("augmenter", "def augment(self, X, y, rng): return X, y + 1", "among the training labels"),
        ("augmenter", "def augment(self, X, y, rng): return X[:, 1:], y", "its input's shape"),
        ("adapter", "def adapt(self, Xs, ys, Xt): return Adapted(Xs, Xt[1:])", "one row for each"),
        ("adapter", "def adapt(self, Xs, ys, Xt): return Xs, Xt", "must return merbench.Adapted"),
        ("classifier", "fit = print\n    def predict(self, X): return X[:, :3]", "one label for each row"),
    ],
)
def test_a_failing_method_is_named_and_fails_only_its_row(run, tmp_path, slot, method, message):
    hook = merbench.core.methods.hookspecs.KINDS[slot].hook.removeprefix("merbench_")
    plugin = write_plugin(tmp_path / "p.py", f"class Bad:\n    {method}", **{hook: {"bad": "Bad"}})
    results = run(experiment(TINY, bad=BI_WOOF | {slot: "bad"}, good=BI_WOOF), plugins=[plugin], failing=True)
    (failure,) = results.failures
    assert failure["pipeline"] == "bad"
    assert '"bad" (from p.py)' in failure["error"]
    assert message in failure["error"]
    assert merbench.load(results.folder).leaderboard["pipeline"].tolist() == ["good"]


def test_an_implausible_clip_is_named_before_any_work(run, tmp_path, capsys):
    body = """
    import sys
    class Mine:
        def samples(self):
            return [Sample(i // 2, i, i % 2, np.ones(2) * i, length=3000 if i == 3 else 9, fps=30) for i in range(6)]
    class Talking:
        def fit(self, X, y): print("working", file=sys.stderr)
        def predict(self, X): return np.zeros(len(X), int)
    """
    plugin = write_plugin(tmp_path / "p.py", body, datasets={"mine": "Mine"}, classifiers={"talking": "Talking"})
    run(experiment("mine", p={"classifier": "talking"}), plugins=[plugin])
    assert "data/1/3 (3,000 frames, 100.0 s)" in capsys.readouterr().err.partition("working")[0]


def test_a_method_that_kills_its_worker_fails_only_its_row(run, tmp_path):
    body = "import os\nclass Bad:\n    def estimate(self, a, b): os._exit(9)"
    plugin = write_plugin(tmp_path / "p.py", body, flow_estimators={"bad": "Bad"})
    spec = experiment(TINY, p=BI_WOOF | {"sweep": {"flow": ["lucas-kanade", "bad"]}})
    results = run(spec, plugins=[plugin], jobs=2, failing=True)
    assert results.leaderboard["variant"].tolist() == ["flow=lucas-kanade"]
    assert '"bad" (from p.py)' in results.failures[0]["error"]
    assert "worker process died" in results.failures[0]["error"]


def test_the_exit_status_is_1_when_every_row_fails(cli, tmp_path):
    feature_table(tmp_path / "f.npz")
    text = '[datasets.d]\nuse="feature-table"\npath="f.npz"\n[pipelines.p]\nclassifier={use="knn", k=99}'
    (tmp_path / "e.toml").write_text(text)
    result = cli("run", "e.toml", "--jobs", 1)
    assert result.exit_code == 1
    assert "k = 99, and there are only 36 training rows" in result.stdout


@pytest.mark.parametrize(
    ("jobs", "hang"), [(1, "time.sleep(600)"), (2, "re.match('(a*)*b', 'a' * 99)")], ids=["asleep", "holding the GIL"]
)
def test_a_method_that_hangs_fails_only_its_row_and_says_where(run, tmp_path, jobs, hang):
    plugin = constant_plugin(tmp_path / "p.py", 0, "import re, time", hang)
    spec = experiment(
        feature_table(tmp_path / "f.npz"), hung={"classifier": "constant"}, good={"classifier": "majority"}
    )
    results = run(spec | {"timeout": 2}, "out", plugins=[plugin], jobs=jobs, failing=True)
    assert results.leaderboard["pipeline"].tolist() == ["good"]
    assert "did not end within 2 s" in results.failures[0]["error"]
    assert re.search(r'p\.py", line \d+ in fit', results.failures[0]["traceback"])
    assert not list(tmp_path.glob("out/cache/.run-*"))


@pytest.mark.skipif(sys.platform == "win32", reason="it needs SIGALRM")
def test_a_constructor_that_hangs_fails_its_row(tmp_path):
    body = "import time\nclass Slow:\n    fit = predict = print\n    def __init__(self): time.sleep(600)"
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"slow": "Slow"})
    feature_table(tmp_path / "f.npz")
    (tmp_path / "e.toml").write_text(
        'timeout=1\n[datasets.d]\nuse="feature-table"\npath="f.npz"\n[pipelines.p]\nclassifier="slow"'
    )
    process = merbench_process("run", "e.toml", "--plugin", plugin, cwd=tmp_path)
    assert (process.returncode, "within the timeout of 1 s" in process.stdout) == (1, True)
    plan = merbench.dry_run(tmp_path / "e.toml", tmp_path / "out", plugins=[plugin], timeout=0.2)
    assert "within the timeout of 0.2 s" in plan.notes[0]


@pytest.mark.parametrize("timeout", [0, -1, "1h", True, float("inf"), float("nan")])
def test_a_timeout_is_a_number_of_seconds(run, timeout):
    with pytest.raises(merbench.InputError, match="timeout: write the seconds"):
        run(experiment(TINY, p=BI_WOOF) | {"timeout": timeout})


@pytest.fixture
def slow_experiment(tmp_path):
    body = """
    import time
    from pathlib import Path
    class Slow:
        def fit(self, X, y, context):
            time.sleep(0.7 * Path(__file__).with_name("slowly").exists())
            self.rng = context.rng
        def predict(self, X): return self.rng.integers(3, size=len(X))
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"slow": "Slow"})
    feature_table(tmp_path / "f.npz", subjects=12)
    (tmp_path / "e.toml").write_text(
        '[datasets.d]\nuse="feature-table"\npath="f.npz"\n[pipelines.p]\nclassifier="slow"'
    )
    return ["run", tmp_path / "e.toml", "--plugin", plugin, "--device", "cpu"]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_resumes_with_the_same_predictions(run, slow_experiment, out, how):
    arguments = [*slow_experiment, "--out", out, "--jobs", 2]
    (slowly := out.with_name("slowly")).touch()
    process = subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True)
    while not list(out.glob("cache/fold/*/*.entry")):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(getattr(signal, how))
    # The pipe closes only when the workers have ended too.
    errors = process.communicate(timeout=60)[1]
    if how == "SIGINT":
        assert (process.returncode, "Traceback" in errors) == (130, False)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("cache/fold/*/*.entry")}
    assert len(finished) < 12
    slowly.unlink()

    resumed = run(slow_experiment[1], "out", plugins=[slow_experiment[3]])
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
    pd.testing.assert_frame_equal(
        resumed.predictions, run(slow_experiment[1], plugins=[slow_experiment[3]]).predictions
    )


def test_two_runs_at_once_on_a_new_folder_both_succeed(slow_experiment, tmp_path):
    arguments = [*slow_experiment, "--out", tmp_path / "out", "--jobs", 1]
    other = subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    first = merbench_process(*arguments)
    assert "warning" not in first.stderr + other.communicate(timeout=300)[1]
    assert (first.returncode, other.returncode) == (0, 0)
    client = tracking.connect(tmp_path / "out")
    assert len(client.search_runs([client.get_experiment_by_name("e").experiment_id])) == 1


def test_a_hang_is_named_as_one_also_after_another_method_has_killed_the_worker(run, tmp_path):
    plugins = [
        constant_plugin(tmp_path / "a.py", 0, "import os", "os._exit(1)", name="crashing"),
        constant_plugin(tmp_path / "b.py", 0, "import time", "time.sleep(600)", name="hung"),
    ]
    spec = experiment(feature_table(tmp_path / "f.npz"), a={"classifier": "crashing"}, b={"classifier": "hung"})
    crashed, hung = run(spec | {"timeout": 1}, plugins=plugins, failing=True).failures
    assert "the worker process died" in crashed["error"]
    assert "did not end within 1 s" in hung["error"]
