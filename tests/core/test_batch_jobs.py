"""Batch jobs that are refused, wait, die or are lost, with stand-ins for the batch system's commands."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from distributed import Client, Security

import merbench
from merbench import InputError
from merbench.core.data.progress import Progress
from merbench.core.engine.backends.cluster import patience
from merbench.core.engine.backends.cluster.backlog import Backlog, Loss
from merbench.core.engine.backends.cluster.batch_jobs import BatchJobs
from merbench.core.engine.backends.cluster.batch_systems import BatchSystem, CommandError
from merbench.core.engine.backends.cluster.job_scripts import JobScripts
from merbench.core.experiment.choices import Choice
from merbench.report.progress import TerminalProgress

from batch_system import LOOPBACK, Folds, StandInSlurm, heeding_ctrl_c, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
# Only the waits in which nothing has to happen are short, so a slow machine fails no test.
EAGER = patience.Patience(look=0.1, ask=0.5, connect=120, restart=120, resubmit=0, quiet=0)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    slurm = StandInSlurm(tmp_path / "slurm")
    monkeypatch.setenv("PATH", f"{slurm.folder}:{os.defpath}")
    monkeypatch.setattr(patience, "DEFAULT", EAGER)
    with heeding_ctrl_c():
        yield slurm
    left = {"RUNNING", "PENDING"}.intersection(slurm.states())
    slurm.end("CANCELLED")
    assert not left


@pytest.fixture
def folds(tmp_path):
    return Folds(tmp_path)


def test_a_run_outlasts_a_refusal_a_space_in_out_and_a_walltime(run, slurm, folds, capsys):
    local, out = run(folds.plan, plugins=folds.plugins), "Ann's runs"
    (slurm.folder / "refusal").write_text("sbatch: error: invalid partition specified: long")
    with pytest.raises(InputError, match=r"sbatch refused .*job1\.sh: sbatch: error: invalid partition"):
        run(folds.on_slurm("majority"), out)
    (slurm.folder / "refusal").unlink()

    folds.stall(3)
    with folds.when_stalled(lambda _: slurm.end("TIMEOUT")):
        assert run(folds.on_slurm(nanny=False), out, plugins=folds.plugins).predictions.equals(local.predictions)
    assert "Job 100 has ended (TIMEOUT)" in capsys.readouterr().err
    # Only the fold that was cut off is done twice, and a run without work submits nothing.
    run(folds.on_slurm(), out, plugins=folds.plugins)
    assert (folds.fits(), slurm.states()) == (6, ["TIMEOUT", "CANCELLED"])


@pytest.mark.parametrize("squeue", [True, False])
def test_jobs_that_die_at_once_end_the_run_with_their_log(run, slurm, folds, squeue):
    if not squeue:
        (slurm.folder / "squeue").unlink()
    with pytest.raises(InputError, match=r"(?s)3 jobs in a row gave no worker.*/no/python: No such file"):
        run(folds.on_slurm("majority", python="/no/python"))
    assert len(slurm.states()) == 3


@pytest.mark.parametrize(("how", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_wait_is_shown_and_an_interruption_cancels_the_jobs(run, slurm, folds, monkeypatch, how, error):
    def note(_, message):
        if "2 jobs (PENDING, Priority)" in message:
            signal.raise_signal(how)

    monkeypatch.setattr(patience, "DEFAULT", replace(EAGER, remind=0, start=0))
    monkeypatch.setattr(TerminalProgress, "note", note)
    (slurm.folder / "queued").write_text("PENDING|Priority")
    with pytest.raises(error):
        run(folds.on_slurm("majority", jobs=2))
    assert slurm.states() == ["CANCELLED"] * 2
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"use": "slrum"}, 'no batch system "slrum".*slurm'),
        ({"cores": 0}, "jobs and cores must be whole numbers"),
        ({"wall_time": "01:00:00"}, 'no key "wall_time".*walltime'),
        ({"use": "sge", "account": "lab"}, 'no key "account"'),
    ],
)
def test_a_dry_run_finds_a_mistake_in_the_table_as_a_run_does(run, folds, tmp_path, mistake, message):
    plan = folds.on_slurm("majority")
    assert merbench.dry_run(plan, tmp_path / "out").rows
    plan["cluster"] |= mistake
    for start in (run, partial(merbench.dry_run, out=tmp_path / "out")):
        with pytest.raises(InputError, match=f"cluster: {message}"):
            start(plan)
    assert merbench.dry_run(plan, tmp_path / "out", cluster="none").rows


def test_a_table_needs_its_batch_system(run, folds, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="there is no sbatch here"):
        run(folds.on_slurm("majority"))


@pytest.mark.parametrize(
    ("use", "lines"),
    [
        ("slurm", ["#SBATCH -p short", "#SBATCH --cpus-per-task=4", "#SBATCH -t 01:00:00"]),
        ("pbs", ["#PBS -q short", "ncpus=4", "walltime=01:00:00"]),
        ("sge", ["#$ -q short", "h_rt=01:00:00", "#$ -S /bin/bash"]),
    ],
)
def test_the_job_script_and_a_stranger(tmp_path, use, lines):
    table = {"cores": 4, "memory": "8GB", "queue": "short", "walltime": "01:00:00", "job_script_prologue": ["ml cuda"]}
    scripts = JobScripts(Choice(use, table | LOOPBACK), tmp_path / "logs")
    with scripts.cluster as queue:
        script = scripts.write("job1").read_text()
        for text in (*lines, "\nml cuda\n", "--nthreads 1", "--nworkers 4", "--tls-key", f"{sys.executable} -m"):
            assert text in script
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


@pytest.fixture
def sleepers(slurm, tmp_path):
    """Makes batch jobs that do nothing. The test says which workers they have."""

    def write(name):
        (tmp_path / f"{name}.sh").write_text("sleep 600")
        return tmp_path / f"{name}.sh"

    def sleepers(jobs=1, **waits):
        return closing(BatchJobs(BatchSystem("slurm", 120), write, jobs, 2, Progress(), replace(EAGER, ask=0, **waits)))

    return sleepers


def tend_until_it_fails(jobs, workers=()):
    wait_for(lambda: jobs.tend(workers))


@pytest.mark.parametrize("state", ["TIMEOUT", "PREEMPTED", "CANCELLED", "NODE_FAIL"])
def test_jobs_that_have_worked_are_replaced_however_often_they_end(slurm, sleepers, state):
    with sleepers() as jobs:
        jobs.tend([])
        for number in range(1, 5):
            jobs.tend([f"job{number}-0"])
            slurm.end(state)
            jobs.tend([f"job{number}-0"])
            assert jobs.of(f"job{number}-1").state == ("ended", state, state == "TIMEOUT")
        assert slurm.states() == [state] * 4 + ["RUNNING"]


def test_a_job_whose_workers_stay_away_is_replaced(slurm, sleepers):
    with sleepers(restart=0) as jobs:
        for workers in ([], ["job1-0"], [], []):
            jobs.tend(workers)
        assert slurm.states() == ["CANCELLED", "RUNNING"]


def test_the_cause_of_a_restart_is_not_lost_in_routine_messages(sleepers, tmp_path):
    (tmp_path / "job1.log").write_text("nanny - WARNING - exceeded 95% memory\n" + "worker - INFO - Starting\n" * 30)
    (tmp_path / "dask-worker-100.err").write_text("CANCELLED")
    (tmp_path / "dask-worker-1001.err").write_text("of another job")
    with sleepers() as jobs:
        jobs.tend([])
        jobs.tend(["job1-0"])
        assert jobs.of("job1-0").last_words() == "nanny - WARNING - exceeded 95% memory\nCANCELLED"


def test_jobs_that_run_and_never_connect_end_the_run(slurm, sleepers):
    with sleepers(start=0) as jobs, pytest.raises(InputError, match=r"3 jobs in a row .*it had no worker for 0 s"):
        tend_until_it_fails(jobs)


def test_a_job_that_can_never_start_is_not_waited_for(slurm, sleepers):
    (slurm.folder / "queued").write_text("PENDING|PartitionTimeLimit")
    with sleepers() as jobs, pytest.raises(InputError, match="it can never start: PartitionTimeLimit"):
        tend_until_it_fails(jobs)


def test_a_later_refusal_ends_the_run_only_when_no_job_is_left(slurm, sleepers):
    with sleepers(jobs=2) as jobs:
        jobs.tend([])
        (slurm.folder / "refusal").write_text("QOSMaxSubmitJobPerUserLimit")
        subprocess.run(["scancel", "101"], check=True)
        for _ in range(5):
            jobs.tend(["job1-0", "job1-1"])
        assert not jobs.expects_workers()
        slurm.end("TIMEOUT")
        with pytest.raises(InputError, match=r"sbatch refused .*QOSMaxSubmitJobPerUserLimit"):
            tend_until_it_fails(jobs)


def test_a_silent_batch_system_matters_only_without_workers(slurm, sleepers):
    with sleepers(outage=0) as jobs:
        jobs.tend([])
        (slurm.folder / "down").touch()
        for _ in range(3):
            jobs.tend(["job1-0"])
        with pytest.raises(InputError, match=r"squeue has failed for 0 s: .*Unable to contact"):
            tend_until_it_fails(jobs)


def test_ctrl_c_during_a_submission_leaves_no_job(slurm, sleepers):
    with (slurm.folder / "sbatch").open("a") as sbatch:
        sbatch.write(f"kill -INT {os.getpid()}; sleep 0.2")
    with pytest.raises(KeyboardInterrupt), sleepers() as jobs:
        tend_until_it_fails(jobs)
    assert slurm.states() == ["CANCELLED"]


def test_a_command_that_hangs_is_given_up(slurm, tmp_path):
    (slurm.folder / "sbatch").write_text("#!/bin/bash\nexec sleep 600")
    with pytest.raises(CommandError, match=r"sbatch did not answer within 0\.1 s"):
        BatchSystem("slurm", 0.1).submit(tmp_path / "job1.sh")


@pytest.mark.parametrize(
    ("system", "submitted", "listed"),
    [
        (
            "pbs",
            "7.head.example",
            "Job id  Name  User  Time Use S Queue\n------ ---- ---- -------- - -----\n"
            "7.head  w  ann  00:01:02 R short\n8.head  w  ann  0 Q short\n9.head  w  ann  00:04:00 C short",
        ),
        (
            "sge",
            'Your job 7 ("w") has been submitted',
            "job-ID  prior  name  user  state submit/start at  queue  slots\n--------------\n"
            "  7 0.5 w ann r 01/02/2026 10:00:00 short@n1 1\n  8 0.0 w ann qw 01/02/2026 10:00:00 1\n"
            "  9 0.0 w ann Eqw 01/02/2026 10:00:00 1",
        ),
    ],
    ids=["pbs", "sge"],
)
def test_what_pbs_and_sge_answer_is_understood(slurm, tmp_path, system, submitted, listed):
    for name, text in (("qsub", submitted), ("qstat", listed)):
        (slurm.folder / name).write_text(f"#!/bin/bash\necho '{text}'")
        (slurm.folder / name).chmod(0o755)
    assert BatchSystem(system, 120).submit(tmp_path / "job1.sh") == "7"
    states = BatchSystem(system, 120).states(["7", "8", "9", "10"])
    assert {job: state.phase for job, state in states.items()} == {"7": "running", "8": "waiting", "9": "ended"}


def test_a_lost_batch_keeps_its_finished_jobs_and_the_one_that_was_cut_off_goes_alone():
    a, b, c, d = (SimpleNamespace(title=name, uses_device=False) for name in "abcd")
    backlog = Backlog([[a, b, c, d]], wanted=lambda job: job is not d, stored=lambda job: job is a, max_losses=4)
    # The walltime was shared with a, so it says nothing about b.
    assert backlog.put_back(backlog.take(bool), Loss(60, "job 1 ended (TIMEOUT)", too_long=True)) == [(a, None)]
    assert [backlog.take(bool).jobs for _ in range(2)] == [[b], [c]]
    assert not backlog


@pytest.mark.parametrize(
    ("loss", "waits", "reason"),
    [
        (Loss(5), [False] * 4, "a: the worker process died 4 times"),
        (Loss(5, "job 1 ended (PREEMPTED)"), [False, False, True, True], "4 times, last after 5 s, when job 1 ended"),
    ],
)
def test_no_job_is_tried_for_ever(loss, waits, reason):
    job = SimpleNamespace(title="a", uses_device=False)
    backlog = Backlog([[job]], wanted=bool, stored=lambda _: False, max_losses=4)
    tried, outcomes = [], []
    while backlog and len(tried) < 9:
        tried.append(backlog.take(bool))
        outcomes += backlog.put_back(tried[-1], loss)
    assert [batch.needs_new_worker for batch in tried] == waits
    ((_, error),) = outcomes
    assert reason in error.message
