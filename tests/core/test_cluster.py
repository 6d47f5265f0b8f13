"""Real schedulers and workers, on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from distributed import Client, Security

from merbench import InputError
from merbench.core.engine.backends import dask as cluster
from merbench.core.experiment.choices import Choice

from helpers import BI_WOOF, TINY, experiment, feature_table, write_plugin


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def dask(folder, workers):
    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--scheduler-file",
            folder / "s.json",
            "--host",
            "127.0.0.1",
        ]
        return subprocess.Popen(
            [*command, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"], cwd=folder, stderr=subprocess.DEVNULL
        )

    processes = [start("scheduler", "--port", "0")]
    processes += [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(workers)]
    try:
        wait_for(lambda: (folder / "s.json").exists() and (folder / "s.json").read_text().strip().endswith("}"))
        address = json.loads((folder / "s.json").read_text())["address"]
        with Client(address) as client:
            client.wait_for_workers(workers, 120)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with dask(tmp_path_factory.mktemp("dask"), 1) as (address, _):
        yield address


STALLING = """
import os, time
from pathlib import Path
from merbench.plugins.flow.gradient import LucasKanade
class Stalling:
    def estimate(self, first, second):
        mark = Path(__file__).with_name("stall")
        if mark.exists():
            try:
                mark.rename(mark.with_name(f"stalled-{os.getpid()}"))
                time.sleep(600)
            except FileNotFoundError:
                pass
        return LucasKanade().estimate(first, second)
"""


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_killed_worker_changes_nothing_and_a_killed_scheduler_is_reported(tmp_path, run, victim):
    plugin = write_plugin(tmp_path / "p.py", STALLING, flow_estimators={"stalling": "Stalling"})
    forest = {"flow": "stalling", "augmenter": "shift", "classifier": {"use": "random-forest", "trees": 5}}
    plan = experiment(TINY, p=BI_WOOF | forest | {"tune": {"features.blocks": [2, 3]}})
    local = run(plan, plugins=[plugin])
    (tmp_path / "stall").touch()
    with dask(tmp_path, 2) as (address, processes):

        def kill():
            wait_for(lambda: any(tmp_path.glob("stalled-*")))
            busy = next(p for p in processes if (tmp_path / f"stalled-{p.pid}").exists())
            (busy if victim == "worker" else processes[0]).kill()

        threading.Thread(target=kill).start()
        if victim == "worker":
            remote = run(plan, "out", plugins=[plugin], cluster=address)
            assert sum(process.poll() is not None for process in processes) == 1
        else:
            with pytest.raises(InputError, match="scheduler has gone"):
                run(plan, "out", plugins=[plugin], cluster=address)
            remote = run(plan, "out", plugins=[plugin])
    assert remote.predictions.equals(local.predictions)


def test_a_lasting_worker_runs_a_plugin_as_it_is_now(tmp_path, run, address):
    body = """
    import helper_of_mine
    class C:
        def fit(self, X, y): pass
        def predict(self, X): return np.full(len(X), helper_of_mine.ANSWER)
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"c": "C"})
    for answer, label in (("0", "a"), ("1 + 1", "c")):
        (tmp_path / "helper_of_mine.py").write_text(f"ANSWER = {answer}")
        results = run(
            experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "c"}),
            "out",
            plugins=[plugin],
            cluster=address,
        )
        assert set(results.predictions["prediction"]) == {label}


def test_a_worker_without_the_plugin_is_named(tmp_path, run, address, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "only_here.py").write_text(
        "class C:\n    def fit(self, X, y): pass\n    def predict(self, X): pass"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    plugin = write_plugin(tmp_path / "p.py", "", classifiers={"c": '"only_here:C"'})
    with pytest.raises(InputError, match=r'the worker on .* lacks the classifier "c".*only_here'):
        run(experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "c"}), plugins=[plugin], cluster=address)


def test_a_worker_without_the_data_or_the_out_folder_is_named(tmp_path, run, address, monkeypatch):
    body = """
    def load(name): return np.loadtxt(name)
    class D:
        def samples(self):
            return [Sample(str(i), "c", "ab"[i % 2], Lazy("features", load, f"row{i}")) for i in range(4)]
    """
    plugin, plan = write_plugin(tmp_path / "p.py", body, datasets={"d": "D"}), experiment("d", p={"classifier": "knn"})
    monkeypatch.chdir(tmp_path)
    for i in range(4):
        (tmp_path / f"row{i}").write_text(f"{i} 1")
    with pytest.raises(InputError, match=r"row\d not found.*same path on every machine"):
        run(plan, plugins=[plugin], cluster=address)
    monkeypatch.setattr(cluster, "write_whole", lambda *_: None)
    with pytest.raises(InputError, match="Put --out on a disk that all machines share"):
        run(plan, plugins=[plugin], cluster=address)


def test_an_unreachable_scheduler_is_named(tmp_path, run, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no scheduler answers there"):
            run(experiment(TINY, p=BI_WOOF), cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


LOOPBACK = {"scheduler_options": {"host": "127.0.0.1"}, "worker_extra_args": ["--host", "127.0.0.1"]}


@pytest.mark.parametrize(
    ("use", "lines"),
    [
        ("slurm", ["#SBATCH -p short", "#SBATCH --cpus-per-task=4", "#SBATCH -t 01:00:00"]),
        ("pbs", ["#PBS -q short", "ncpus=4", "walltime=01:00:00"]),
        ("sge", ["#$ -q short", "h_rt=01:00:00"]),
    ],
)
def test_the_job_script_and_a_stranger(tmp_path, use, lines):
    table = Choice(use, {"cores": 4, "memory": "8GB", "queue": "short", "walltime": "01:00:00"} | LOOPBACK)
    with cluster.queue_cluster(table, tmp_path / "logs", submit=False) as queue:
        for text in (*lines, "--nthreads 1", "--nworkers 4", "--tls-key", f"{sys.executable} -m"):
            assert text in queue.job_script()
        assert (tmp_path / "logs").stat().st_mode & 0o077 == 0
        with Client(queue.scheduler_address, security=queue.security) as own:
            assert own.nthreads() == {}
        with pytest.raises(OSError, match=r"reset|closed|Timed out"):
            Client(queue.scheduler_address.replace("tls:", "tcp:"), timeout=0.5)
        # This stranger trusts the scheduler, but has a key of its own.
        stranger = Security.temporary()
        stranger.tls_ca_file = queue.security.tls_ca_file
        with pytest.raises(OSError, match=r"(?i)reset|closed|ssl|timed out"):
            Client(queue.scheduler_address, security=stranger, timeout=0.5)


def test_a_cluster_table_runs_its_script_through_sbatch(tmp_path, run, monkeypatch):
    plan = experiment(TINY, p=BI_WOOF) | {"cluster": {"use": "slurm"} | LOOPBACK}
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="there is no sbatch here"):
        run(plan)
    scripts = {
        "sbatch": f'cp "$1" {tmp_path}/job; cd {tmp_path}; setsid bash job > log 2>&1 &\necho "Submitted batch job $!"',
        "scancel": "kill -- -$1",
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    assert run(plan).predictions.equals(run(plan, cluster="none").predictions)
    assert "tls://127.0.0.1" in (tmp_path / "log").read_text()
