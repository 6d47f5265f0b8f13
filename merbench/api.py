"""The Python face of the commands. Each function imports what it needs when it is called."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merbench.core.data.devices import JOBS_PER_GPU
from merbench.core.data.errors import InputError, located
from merbench.core.methods.registry import Registry

if TYPE_CHECKING:
    import pandas as pd

    from merbench.core.experiment.reading import Experiment
    from merbench.core.results.files import Results
    from merbench.core.workflows.dry_run import Plan
    from merbench.core.workflows.export import Exported
    from merbench.core.workflows.predict import Model
    from merbench.core.workflows.prepare import Prepared
    from merbench.core.workflows.session import Options

ExperimentLike = str | Path | Mapping[str, Any]


def run(
    experiment: ExperimentLike = "demo",
    out: str | Path = "merbench-runs",
    *,
    data: Mapping[str, str | Path] | None = None,
    jobs: int | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
    jobs_per_gpu: int = JOBS_PER_GPU,
    cluster: str | None = None,
    recompute: Iterable[str] = (),
    timeout: float | None = None,
    progress: bool = True,
) -> Results:
    """Run an experiment, store its results under `out`, and mirror them into MLflow.

    Parameters
    ----------
    experiment : path, bundled name or dict
        The experiment: a TOML file, the name of a bundled one, or a dictionary with the same content. A stored
        ``run.json`` is repeated, and the new results say what differs, in ``run["repeats"]``.
    out : path
        The folder for results, the cache and MLflow's database.
    data : dict, optional
        The ``path`` of each named dataset. The key ``"NAME.VIEW"`` gives that of a view.
    jobs : int, optional
        The number of cores to use; all by default. With 1 the stages run in this process, where a debugger works.
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps", for networks.
    plugins : paths
        Python files whose hooks offer further methods.
    jobs_per_gpu : int
        How many workers may use one GPU. Lower it if the GPU's memory runs out.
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

    Examples
    --------
    >>> import merbench
    >>> experiment = {
    ...     "name": "small",
    ...     "datasets": {"faces": {"use": "synthetic", "subjects": 2, "clips": 4, "height": 40, "width": 40}},
    ...     "pipelines": {"mine": {"flow": "farneback", "features": "bi-woof", "classifier": "knn"}},
    ... }
    >>> results = merbench.run(experiment, out="runs", jobs=1, progress=False)
    >>> results.leaderboard["pipeline"].tolist()
    ['mine']
    >>> len(merbench.load("runs/small").predictions)
    8
    """
    from merbench.core.workflows import run as workflow
    from merbench.core.workflows.rerun import StoredRun
    from merbench.report.plots import Illustrator

    if jobs_per_gpu < 1:
        raise InputError(f"--jobs-per-gpu {jobs_per_gpu}: give 1 or more")
    options = _options(out, plugins, jobs, device, progress)
    options = replace(options, jobs_per_gpu=jobs_per_gpu, cluster=cluster, recompute=recompute)
    earlier = StoredRun.at(experiment)
    parsed = (
        earlier.experiment(data or {}, options.registry, options.out) if earlier else _read(experiment, data, options)
    )
    return workflow.run(_with_timeout(parsed, timeout), options, Illustrator(), earlier)


def dry_run(
    experiment: ExperimentLike = "demo",
    out: str | Path = "merbench-runs",
    *,
    data: Mapping[str, str | Path] | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
    cluster: str | None = None,
    recompute: Iterable[str] = (),
    timeout: float | None = None,
) -> Plan:
    """Make every check that `run` makes, count its rows and fits, and estimate its time. Nothing is written.

    Parameters
    ----------
    experiment, out, data, device, plugins, cluster, recompute, timeout
        As for `run`. No cluster is contacted.

    Returns
    -------
    Plan
        The counts of the work, and the estimated time.
    """
    from merbench.core.workflows.dry_run import plan

    options = replace(_options(out, plugins, 1, device), cluster=cluster, recompute=recompute)
    return plan(_with_timeout(_read(experiment, data, options), timeout), options)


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
    """Train one pipeline on all of an experiment's clips. `Model.save` writes the model.

    Parameters
    ----------
    experiment, out, data, jobs, device, plugins
        As for `run`. Only the cache is written to `out`.
    pipeline : str, optional
        Which one, if there are several.
    variant : str, optional
        Which point of its sweep, as the leaderboard names it.

    Returns
    -------
    Model
        The trained pipeline, which can predict the class of a new clip.
    """
    from merbench.core.workflows import fit as workflow
    from merbench.core.workflows.predict import Model

    options = _options(out, plugins, jobs, device)
    saved = workflow.fit(_read(experiment, data, options), pipeline, variant, options)
    return Model(saved, options.registry, allow_changed_code=True)


def prepare(
    experiment: ExperimentLike,
    pipeline: str | None = None,
    variant: str | None = None,
    *,
    out: str | Path = "merbench-runs",
    data: Mapping[str, str | Path] | None = None,
    jobs: int | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
    progress: bool = True,
) -> Prepared:
    """Give the folds of an experiment to a training loop of your own.

    Parameters
    ----------
    experiment, out, data, jobs, device, plugins, progress
        As for `run`.
    pipeline, variant : str, optional
        As for `fit`. All the pipeline's stages run but its classifier, which it need not have.

    Returns
    -------
    Prepared
        Its `folds` hold the data, and its `finish` scores what you submit.

    Examples
    --------
    >>> data = prepare("experiment.toml", pipeline="mine")  # doctest: +SKIP
    >>> for fold in data.folds:  # doctest: +SKIP
    ...     fold.submit(my_model(fold.X_train, fold.y_train).predict(fold.X_test))
    >>> data.finish("my-loop").leaderboard  # doctest: +SKIP
    """
    from merbench.core.workflows.choosing import without_classifier
    from merbench.core.workflows.prepare import Prepared
    from merbench.report.plots import Illustrator

    options = _options(out, plugins, jobs, device, progress)
    return Prepared(without_classifier(_read(experiment, data, options), pipeline, variant), options, Illustrator())


def export(
    experiment: ExperimentLike,
    stage: str,
    to: str | Path,
    *,
    pipeline: str | None = None,
    variant: str | None = None,
    input: str | None = None,
    out: str | Path = "merbench-runs",
    data: Mapping[str, str | Path] | None = None,
    jobs: int | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
    progress: bool = True,
) -> Exported:
    """Write what a pipeline makes of each clip, with a table, so that a dataset can read it back.

    Parameters
    ----------
    experiment, out, data, jobs, device, plugins, progress
        As for `run`. Only the cache is written to `out`.
    stage : "apex", "frames", "flow" or "features"
        What to write: each clip's apex frame number, its frames after preprocessing, its flow, or its features.
    to : path
        A new or empty folder. For apexes it may be a ``.csv`` file, and for features an ``.npz`` or a ``.csv``.
    pipeline, variant : str, optional
        As for `fit`.
    input : str, optional
        Which of the pipeline's inputs, if it has several.

    Returns
    -------
    Exported
        Where the table is, and how to read the files back.
    """
    from merbench.core.workflows import export as workflow

    options = _options(out, plugins, jobs, device, progress)
    return workflow.export(_read(experiment, data, options), stage, _folder(to), (pipeline, variant, input), options)


def score(
    predictions: pd.DataFrame | str | Path,
    classes: Sequence[str] = (),
    units: Sequence[int] = (),
    *,
    truth: pd.DataFrame | str | Path | None = None,
    overlap: float | None = None,
    kind: str | None = None,
    fps: float | None = None,
    micro_frames: int | None = None,
) -> dict[str, Any] | list[dict[str, Any]]:
    """Score anyone's predictions, and give what ``merbench score --json`` prints.

    Parameters
    ----------
    predictions : DataFrame or path
        With the columns label and prediction, and optionally dataset, subject and clip. A file may be an MEGC log.
        Intervals have the columns video, onset and offset, and optionally subject, type and emotion.
    classes : sequence of str, optional
        The labels that may occur or, for intervals, those that the analysis scores. By default, the true ones.
    units : sequence of int, optional
        The action units to score, if the labels are sets such as "4+7". By default, the true ones.
    truth : DataFrame or path, optional
        The true events, for predicted intervals. An MEGC 2020 log and a run's predictions hold their own.
    overlap : float, optional
        The intersection over union at which an interval is a hit. By default, 0.5.
    kind : "micro" or "macro", optional
        Score only the expressions of that kind.
    fps : float, optional
        The frames in one second. A prediction without a type is then micro if it takes up to half a second.
    micro_frames : int, optional
        In place of `fps`: the most frames that such a prediction has if it is micro.

    Returns
    -------
    dict
        The scores, their intervals, and what the usual wrong formulas would claim. If the predictions are those of
        several methods, a list with one for each.

    Examples
    --------
    >>> import pandas as pd
    >>> import merbench
    >>> labels = ["negative", "negative", "positive", "positive"]
    >>> guesses = ["negative", "positive", "positive", "positive"]
    >>> merbench.score(pd.DataFrame({"label": labels, "prediction": guesses}))["uar"]
    0.75
    """
    from merbench import scoring

    options = scoring.IntervalOptions(overlap, kind, fps, micro_frames)
    summaries = [row.summary() for row in scoring.score(predictions, classes, units, truth, options)]
    return summaries if len(summaries) > 1 else summaries[0]


def table(
    results: Results | str | Path | Iterable[Results | str | Path] = "merbench-runs",
    layout: str | None = None,
    format: str = "latex",
    *,
    pipelines: str | Sequence[str] = (),
    scores: str | Sequence[str] = (),
    rows: str | None = None,
    columns: str | None = None,
    intervals: bool = False,
    spread: bool = True,
    published: bool = True,
    percent: bool | None = None,
    decimals: int | None = None,
    rename: Mapping[str, str] | None = None,
    width: float | None = None,
) -> str:
    """Give a table to paste into a paper, as ``merbench table`` prints it.

    Rows that were not scored on the same clips, labels and folds get tables of their own.

    Parameters
    ----------
    results : Results, path, or several of those
        A path is one experiment's folder, or an ``out`` folder. Results that the layout doesn't fit are left out.
    layout : "megc", "tasks", "ablation", "units" or "spotting", optional
        By default, the only one that fits.
    format : "latex", "markdown" or "csv"
        The language in which the table is written.
    pipelines : names, optional
        The pipelines to show, in this order. ``"NAME [VARIANT]"`` is one point of a sweep. By default all, best first.
    scores : names, optional
        The scores to show, as ``leaderboard.csv`` names them. By default, the layout's.
    rows, columns : str, optional
        For "ablation": the swept keys that run down and across. Either may be "pipeline", and `columns` may be "none".
    intervals : bool
        Add the 95% intervals.
    spread : bool
        Add the standard deviation over seeds, where they differ.
    published : bool
        Add the published rows that are known for the same clips, with their citations.
    percent : bool, optional
        Print scores from 0 to 100. By default, "tasks" and "units" do. CSV never does.
    decimals : int, optional
        The digits after the point. By default, the layout's. CSV has them all.
    rename : dict, optional
        The new name of each row or heading that is to have one.
    width : float, optional
        For LaTeX: the width of the text of a one-column paper, in millimetres. By default the paper has two columns.

    Returns
    -------
    str
        The text of the table.

    Raises
    ------
    InputError
        If the layout doesn't fit the results. The message names those that do.

    Examples
    --------
    >>> print(table("merbench-runs/demo", "megc", "markdown", intervals=True))  # doctest: +SKIP
    """
    from merbench.core.results.files import Results
    from merbench.report.comparisons import load_all
    from merbench.report.layouts.fragments import fragment
    from merbench.report.layouts.options import Options

    given = [results] if isinstance(results, Results | str | Path) else results
    loaded = [own for item in given for own in ([item] if isinstance(item, Results) else load_all([Path(item)]))]
    options = Options(
        pipelines=(pipelines,) if isinstance(pipelines, str) else tuple(pipelines),
        scores=(scores,) if isinstance(scores, str) else tuple(scores),
        rows=rows,
        columns=columns,
        intervals=intervals,
        spread=spread,
        published=published,
        percent=percent,
        decimals=decimals,
        rename=rename or {},
        width=width,
    )
    printed = fragment(loaded, layout, format, options)
    for remark in printed.remarks:
        print(f"Note: {remark}", file=sys.stderr)
    return printed.text


def load_model(path: str | Path, *, plugins: Iterable[str | Path] = (), allow_changed_code: bool = False) -> Model:
    """Read a model that `Model.save` or ``merbench fit`` wrote.

    Parameters
    ----------
    path : path
        The model's file, which usually ends in ``.merbench``.
    plugins : paths
        The Python files that offer its methods, unless they are installed.
    allow_changed_code : bool
        Go on although a plugin's code, or a file that it uses, has changed since the training.

    Returns
    -------
    Model
        The trained pipeline.
    """
    from merbench.core.data.model_files import SavedModel
    from merbench.core.workflows.predict import Model

    saved = SavedModel.read(Path(path).expanduser())
    with located(str(path)):
        return Model(saved, Registry(plugins), allow_changed_code=allow_changed_code)


def create(kind: str, name: str, /, *, plugins: Iterable[str | Path] = (), **parameters: Any) -> Any:
    """Build one method, with its parameters checked as in an experiment file.

    Parameters
    ----------
    kind, name : str
        As ``merbench list`` shows them.
    plugins : paths
        Python files whose hooks offer further methods. A method that calls `create` need not name the files of its run.
    **parameters
        The method's own. A dataset also takes ``exclude``, ``skip_missing``, ``people`` and ``distinct``.

    Returns
    -------
    object
        An instance of the method's class. For a dataset, an object whose ``samples()`` and ``videos()`` list what a run
        uses, whose ``left_out()`` names the rest, and whose ``reader`` is that instance.

    Examples
    --------
    >>> import numpy as np
    >>> import merbench
    >>> onset = np.random.default_rng(0).integers(256, size=(48, 40), dtype=np.uint8)
    >>> apex = np.roll(onset, 1, axis=1)
    >>> flow = merbench.create("flow", "farneback", window=9).estimate(onset, apex)
    >>> flow.shape, round(float(np.median(flow[..., 0])))
    ((48, 40, 2), 1)
    """
    from merbench.core.workflows import create as creating

    return creating.create(kind, name, plugins, parameters)


def _folder(out: str | Path) -> Path:
    return Path(out).expanduser().resolve()


def _options(
    out: str | Path, plugins: Iterable[str | Path], jobs: int | None, device: str, progress: bool = True
) -> Options:
    from joblib import cpu_count

    from merbench.core.workflows.session import Options
    from merbench.report.progress import TerminalProgress

    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs {jobs}: give 1 or more, or leave it out to use every core")
    return Options(Registry(plugins), _folder(out), jobs or cpu_count(), device, progress=TerminalProgress(progress))


def _with_timeout(experiment: Experiment, timeout: float | None) -> Experiment:
    from merbench.core.experiment.schema import seconds

    with located("--timeout"):
        return experiment if timeout is None else replace(experiment, timeout=seconds(timeout))


def _read(experiment: ExperimentLike, data: Mapping[str, str | Path] | None, options: Options) -> Experiment:
    from merbench.core.experiment.reading import read_experiment
    from merbench.core.workflows.rerun import StoredRun

    if stored := StoredRun.at(experiment):
        return stored.experiment(data or {}, options.registry, options.out)
    return read_experiment(experiment, data)
