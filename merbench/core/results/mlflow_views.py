"""The tables and charts that MLflow opens with, and the links to them.

MLflow takes columns and charts only from a saved view, which is a tag of the experiment. No user's text goes into
a filter.
"""

import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from merbench.core.data.storage import safe_name
from merbench.core.results.files import MARKS
from merbench.core.results.logged_runs import LoggedExperiment, LoggedRun
from merbench.core.results.pending_runs import DATA_TAG, task_metrics

STATUS_TAG, FOLDER_TAG = "merbench.status", "merbench.folder"
CURRENT, TEST_PICKED, SUPERSEDED = "current", "chosen on test data", "superseded"
MAX_COMPARED = 20
_MAIN, _ALL = "merbench", "merbench-all"
# With more columns than this, a view could be longer than the 20,000 characters of a tag.
_MAX_TASKS = 40
# In pixels. The room is what a window of 1,440 pixels has for columns.
_ROOM, _MIN_NAME_WIDTH, _SCORE_WIDTH, _DOT_WIDTH = 1110, 200, 100, 20


def store_row_views(experiment: LoggedExperiment, run: Mapping[str, Any]) -> dict[str, str]:
    """Store the views of an `experiment` whose runs are the rows of that ``run.json``, and give the links by title."""
    scores = [safe_name(score) for score in run["columns"]]
    ascending = next(iter(run["columns"].values())) == "low"
    experiment.set_tags(
        _view(_MAIN, "Current runs", experiment.runs, scores, [], ascending=ascending)
        | _view(_ALL, "All runs", experiment.runs, scores, [], ascending=ascending)
    )
    return _links(experiment, scores[0], ascending=ascending)


def store_method_views(experiment: LoggedExperiment, run: Mapping[str, Any]) -> dict[str, str]:
    """Store a table of methods by tasks for each score of that ``run.json``, and give the links to the first."""
    links: dict[str, str] = {}
    for score, better in run["columns"].items():
        mean, *tasks = list(task_metrics(run, score))[:_MAX_TASKS]
        keys = {f"{_MAIN}-{safe_name(score)}": score} if links else {_MAIN: score, _ALL: f"{score}, all runs"}
        for key, title in keys.items():
            experiment.set_tags(_view(key, title, experiment.runs, [mean], tasks, ascending=better == "low"))
        links = links or _links(experiment, mean, ascending=better == "low")
    return links


def _shown(runs: Sequence[LoggedRun]) -> tuple[str, list[LoggedRun]]:
    """Give the status that the main view shows, and its runs. If all were chosen on test data, it shows those."""
    statuses = {run.tags.get(STATUS_TAG) for run in runs}
    status = TEST_PICKED if TEST_PICKED in statuses and CURRENT not in statuses else CURRENT
    return status, [run for run in runs if run.tags.get(STATUS_TAG) == status]


def _view(
    key: str, title: str, runs: Sequence[LoggedRun], scores: list[str], tasks: list[str], *, ascending: bool
) -> dict[str, str]:
    status, shown = ("", list(runs)) if key == _ALL else _shown(runs)
    widths = _columns(shown, scores, tasks, with_status=key == _ALL)
    chart = {"type": "BAR", "metricSectionId": "main", "isGenerated": False, "deleted": False}
    state = {
        "searchFilter": f"tags.`{STATUS_TAG}` = '{status}'" if status else "",
        "orderByKey": f"metrics.`{scores[0]}`",
        "orderByAsc": ascending,
        "selectedColumns": [column for column in widths if column.startswith(("metrics.", "params.", "tags."))],
        "columnOrder": list(widths),
        "columnWidths": widths,
        "runsHiddenMode": "FIRST_20_RUNS",
        "isAccordionReordered": True,
        "compareRunSections": [{"uuid": "main", "name": "Main scores", "display": True, "isReordered": True}],
        "compareRunCharts": [chart | {"uuid": f"main-{i}", "metricKey": name} for i, name in enumerate(scores + tasks)],
    }
    # In this wrapping, the view is listed in the UI's menu. Older servers read the keys beside it.
    wrapping = {"name": title, "createdAt": min((run.start_time for run in runs), default=0), "state": _json(state)}
    plain = {name: state[name] for name in ("searchFilter", "orderByKey", "orderByAsc", "selectedColumns")}
    return {f"mlflow.sharedViewState.{key}": _json(wrapping | plain)}


def _columns(runs: Sequence[LoggedRun], scores: list[str], tasks: list[str], *, with_status: bool) -> dict[str, int]:
    """Give the columns in order, with their widths in pixels."""

    def metrics(names: list[str]) -> dict[str, int]:
        logged = [name for name in names if any(name in run.metrics for run in runs)]
        return {f"metrics.`{name}`": max(_SCORE_WIDTH, _width([name]) + 22 * (name == scores[0])) for name in logged}

    def texts(kind: str, names: Iterable[str], *, always: bool) -> dict[str, int]:
        values = {name: {getattr(run, kind).get(name, "") for run in runs} for name in names}
        return {f"{kind}.`{name}`": _width([name, *own]) for name, own in values.items() if always or len(own) > 1}

    swept = sorted({key for run in runs for key in run.params if key.startswith("_")} - {"_pipeline", "_task"})
    # The runs of release 0.1.0 don't have this tag.
    data = {run.tags[DATA_TAG] for run in runs if DATA_TAG in run.tags}
    first = {
        "runDateAndNestInfo": 150,  # MLflow keeps it beside the name, wherever a view puts it.
        **texts("tags", [STATUS_TAG] if with_status else [], always=True),
        **metrics(scores),
        **texts("tags", [DATA_TAG] if len(data) > 1 else [], always=True),
        **texts("params", swept, always=True),
        **texts("params", ["_task"], always=False),
        **texts("tags", [FOLDER_TAG], always=False),
    }
    # The names stay in place while the other columns scroll, so they get only the room that is left. What is cut from
    # the end of a name is in a column too.
    wanted = _width(["Run Name", *(run.name for run in runs)]) + _DOT_WIDTH
    name_width = min(wanted, max(_ROOM - sum((first | metrics(tasks)).values()), _MIN_NAME_WIDTH))
    return {
        "attributes.`Run Name`": name_width,
        **first,
        **metrics([*tasks, f"{scores[0]}_low", f"{scores[0]}_high"]),
        **texts("tags", ["selection"], always=True),
        **texts("tags", MARKS, always=False),
        **texts("params", ["_pipeline"] if wanted > name_width else [], always=True),
        "duration": 100,
    }


def _width(texts: Iterable[str]) -> int:
    """Enough pixels for the longest text in a wide font, with the cell's margins."""

    def of(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW%@":
            return 13
        return 10 if letter.isupper() or letter in "=+<>&#" else 5 if letter in " .,:'()-/·fijlrt" else 8

    return round(max(sum(map(of, text)) for text in texts)) + 30


def _links(experiment: LoggedExperiment, score: str, *, ascending: bool) -> dict[str, str]:
    view = f"/#/experiments/{experiment.id}/runs?workflowType=machine_learning&viewStateShareKey="
    links = {"Runs": view + _MAIN, "Charts": f"{view}{_MAIN}&compareRunsMode=CHART"}
    scored = [run for run in _shown(experiment.runs)[1] if score in run.metrics]
    if best := sorted(scored, key=lambda run: run.metrics[score], reverse=not ascending)[:MAX_COMPARED]:
        compared, experiments = (quote(_json(ids)) for ids in ([run.id for run in best], [experiment.id]))
        links["Compare"] = f"/#/compare-runs?runs={compared}&experiments={experiments}"
    return links | {"All runs": view + _ALL}


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
