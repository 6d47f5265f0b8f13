"""Makes a Dask scheduler from a ``[cluster]`` table, and the scripts of the batch jobs that connect to it."""

from __future__ import annotations

import inspect
import shlex
import signal
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from merbench.core.data.errors import InputError, describe, suggest
from merbench.core.data.storage import write_whole, writing
from merbench.core.experiment.choices import Choice

_CLUSTERS = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster"}


def size_of(table: Choice) -> tuple[int, int]:
    """Check a table, and give its number of jobs and the cores of each."""
    if table.use not in _CLUSTERS:
        raise InputError(f'no batch system "{table.use}". {suggest(table.use, _CLUSTERS)}')
    jobs, cores = table.options.get("jobs", 1), table.options.get("cores", 1)
    if type(jobs) is not int or jobs < 1 or type(cores) is not int or cores < 1:
        raise InputError("jobs and cores must be whole numbers from 1 up")
    if ours := {"security", "protocol", "processes", "n_workers"}.intersection(table.options):
        raise InputError(f"{min(ours)} is set by merbench. Remove it.")
    return jobs, cores


def check_table(table: Choice) -> None:
    """Refuse what is wrong with a table on any machine. Only dask-jobqueue, if it is installed, knows all the keys."""
    size_of(table)
    if find_spec("dask_jobqueue"):
        cluster = _cluster_class(table.use)
        takers = (cluster, *(own for own in cluster.job_cls.__mro__ if "__init__" in vars(own)))
        arguments = (own for taker in takers for own in inspect.signature(taker).parameters.values())
        known = {"jobs", *(own.name for own in arguments if own.kind is own.POSITIONAL_OR_KEYWORD)}
        if unknown := table.options.keys() - known:
            raise InputError(f'no key "{min(unknown)}". {suggest(min(unknown), sorted(known))}')


def _cluster_class(system: str) -> Any:
    # Its import makes Ctrl-C end Python in silence, and with the status of success.
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    import dask_jobqueue

    if signal.getsignal(signal.SIGINT) is not on_ctrl_c:
        signal.signal(signal.SIGINT, on_ctrl_c)
    return getattr(dask_jobqueue, _CLUSTERS[system])


class JobScripts:
    """dask-jobqueue writes the scripts, but submits none: it would notice neither a refusal nor a job's end.

    Attributes
    ----------
    cluster : dask_jobqueue.JobQueueCluster
        The scheduler, which the caller must close. It takes only those who hold its one-off TLS key. That lies in
        `private`, a folder for this user alone.
    folder : Path
        This run's scripts and logs.
    """

    def __init__(self, table: Choice, private: Path) -> None:
        self._system = table.use
        options = {"name": "merbench", "memory": "4GB", "shared_temp_directory": str(private), **table.options}
        options.pop("jobs", None)
        logs = Path(str(options.get("log_directory", private))).expanduser().absolute()
        with writing(logs):
            private.mkdir(0o700, parents=True, exist_ok=True)
            logs.mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=logs))
        # A process for each core, with one thread.
        options["cores"] = options["processes"] = size_of(table)[1]
        # Each system has its own rules for a space or a % in a directive, so a job is submitted from its log's folder.
        options["log_directory"] = "."
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        try:
            options["scheduler_options"] = quiet | options.get("scheduler_options", {})
            self.cluster: Any = _cluster_class(table.use)(security=True, **options)
        except (TypeError, ValueError, RuntimeError, OSError) as error:
            raise InputError(f"the jobs could not be submitted: {describe(error)}") from None

    def write(self, name: str) -> Path:
        """Write the script NAME.sh. Its job logs to NAME.log, and at its end leaves its exit status in NAME.exit."""
        script, options = self.folder / f"{name}.sh", dict(self.cluster.new_spec["options"])
        keys = options.pop("security").get_tls_config_for_role("worker")
        log, end = (shlex.quote(str(script.with_suffix(suffix))) for suffix in (".log", ".exit"))
        prologue = [f"exec >> {log} 2>&1", f"finish() {{ echo $? > {end}; }}", "trap finish EXIT"]
        prologue.append(f"cd {shlex.quote(str(Path.cwd()))}")
        options["job_script_prologue"] = [*prologue, *self._setting(options, "job_script_prologue", [])]
        # dask-jobqueue quotes no path.
        options["python"] = self._setting(options, "python", shlex.quote(sys.executable))
        options["worker_extra_args"] = list(self._setting(options, "worker_extra_args", []))
        for key in ("ca_file", "cert", "key"):
            options["worker_extra_args"] += [f"--tls-{key.replace('_', '-')}", shlex.quote(keys[key])]
        if self._system == "sge":  # It ignores the first line of a script, and its usual shell is csh.
            options["job_extra_directives"] = ["-S /bin/bash", *self._setting(options, "job_extra_directives", [])]
        address = self.cluster.scheduler.contact_address or self.cluster.scheduler.address
        write_whole(script, self.cluster.job_cls(address, name=name, **options).job_script().encode())
        return script

    @staticmethod
    def _setting(options: dict[str, Any], key: str, default: Any) -> Any:
        """What the table leaves out may be in the user's Dask configuration."""
        import dask

        value = options.get(key, dask.config.get(f"jobqueue.{options['config_name']}.{key}", None)) or default
        if isinstance(default, list) and not isinstance(value, list | tuple):
            raise InputError(f"cluster: {key} must be a list, such as [{value!r}]")
        return value
