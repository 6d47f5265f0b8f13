"""The Python face of ``merbench run``."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merbench.core.data.errors import InputError, located
from merbench.core.methods.parameters import checked_arguments
from merbench.core.methods.registry import Registry

if TYPE_CHECKING:
    from merbench.core.results.files import Results
    from merbench.core.workflows.dry_run import Plan
    from merbench.core.workflows.predict import Model

ExperimentLike = str | Path | Mapping[str, Any]


def run(
    experiment: ExperimentLike = "demo",
    out: str | Path = "merbench-runs",
    *,
    data: Mapping[str, str | Path] | None = None,
    jobs: int | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
    cluster: str | None = None,
    recompute: Iterable[str] = (),
    timeout: float | None = None,
    progress: bool = True,
) -> Results:
    """Run an experiment, store its results under `out`, and mirror them into MLflow.

    Parameters
    ----------
    experiment : path, bundled name or dict
    data : dict, optional
        The ``path`` of each named dataset.
    jobs : int, optional
        The number of cores to use; all by default. With 1 the stages run in this process, where a debugger works.
    plugins : paths
        Python files whose hooks offer further methods.
    cluster : str, optional
        A Dask scheduler's address. ``"none"`` ignores the experiment's ``[cluster]`` table.
    recompute : names
        Methods, or pipelines, whose cached results are not to be used again.
    timeout : float, optional
        The seconds that one clip or fold may take. It replaces the experiment's ``timeout``.
    progress : bool
        Show progress bars. Warnings are shown either way.

    Returns
    -------
    Results
        A row whose method failed is in ``failures``, and not on the leaderboard.

    Raises
    ------
    InputError
        If the experiment or its data needs mending.
    """
    from merbench.core.experiment.schema import read_experiment, seconds
    from merbench.core.workflows import run as runner
    from merbench.report.plots import Illustrator
    from merbench.report.progress import TerminalProgress

    parsed = read_experiment(experiment, data)
    if timeout is not None:
        with located("--timeout"):
            parsed = replace(parsed, timeout=seconds(timeout))
    cores = _cores(jobs)
    return runner.run(
        parsed,
        Registry(plugins),
        _folder(out),
        cores,
        device,
        cluster,
        recompute,
        TerminalProgress(progress),
        Illustrator(),
    )


def dry_run(
    experiment: ExperimentLike = "demo",
    out: str | Path = "merbench-runs",
    *,
    data: Mapping[str, str | Path] | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
    recompute: Iterable[str] = (),
) -> Plan:
    """Make every check that `run` makes, count its rows and fits, and estimate its time. Nothing is written."""
    from merbench.core.experiment.schema import read_experiment
    from merbench.core.workflows.dry_run import plan
    from merbench.report.progress import TerminalProgress

    return plan(
        read_experiment(experiment, data), Registry(plugins), _folder(out), device, recompute, TerminalProgress()
    )


def fit(
    experiment: ExperimentLike,
    pipeline: str | None = None,
    variant: str | None = None,
    *,
    out: str | Path = "merbench-runs",
    data: Mapping[str, str | Path] | None = None,
    jobs: int | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
) -> Model:
    """Train one pipeline on all of an experiment's clips. `out` holds the cache; `Model.save` writes the model."""
    from merbench.core.experiment.schema import read_experiment
    from merbench.core.workflows import fit as fitting
    from merbench.core.workflows.predict import Model
    from merbench.report.progress import TerminalProgress

    row, registry = fitting.one_row(read_experiment(experiment, data), pipeline, variant), Registry(plugins)
    saved = fitting.fit(row, registry, _folder(out), _cores(jobs), device, TerminalProgress())
    return Model(saved, registry, allow_changed_code=True)


def load_model(path: str | Path, *, plugins: Iterable[str | Path] = (), allow_changed_code: bool = False) -> Model:
    """Read a model that `Model.save` or ``merbench fit`` wrote.

    Parameters
    ----------
    path : path
    plugins : paths
        The Python files that offer its methods, unless they are installed.
    allow_changed_code : bool
        Go on although a plugin's code, or a file that it uses, has changed since the training.

    Returns
    -------
    Model
    """
    from merbench.core.data.model_files import SavedModel
    from merbench.core.workflows.predict import Model

    saved = SavedModel.read(Path(path).expanduser())
    with located(str(path)):
        return Model(saved, Registry(plugins), allow_changed_code=allow_changed_code)


def create(kind: str, name: str, /, *, plugins: Iterable[str | Path] = (), **parameters: Any) -> Any:
    """Build one method, with its parameters checked as in an experiment file.

    >>> flow = create("flow", "tvl1", warps=3).estimate(onset, apex)  # doctest: +SKIP
    """
    target = Registry(plugins).find(kind, name).load()
    with located(name):
        return target(**checked_arguments(target, parameters, Path.cwd()))


def _folder(out: str | Path) -> Path:
    return Path(out).expanduser().resolve()


def _cores(jobs: int | None) -> int:
    from joblib import cpu_count

    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs {jobs}: give 1 or more, or leave it out to use every core")
    return jobs or cpu_count()
