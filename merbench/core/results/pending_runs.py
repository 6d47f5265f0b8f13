"""Makes MLflow's runs from `Results`, whether those are new or were read from a folder."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pandas as pd

from merbench.core.cache.keys import digest
from merbench.core.data.storage import safe_name
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.results.files import IDENTITY, MARKS, Results, to_csv
from merbench.core.results.outbox import PendingRun
from merbench.core.targets.known import stored_target

DATA_TAG = "data"
# Each of MLflow's runs holds its own copy of the report.
ROWS_WITH_REPORT = 50
_VARIANT = ["pipeline", "variant"]
_METHOD = [*_VARIANT, "selection"]
# merbench draws these itself, from flows and points. A stage's picture always has a dot in its folder's name.
_NEVER_A_FACE = ("flows/first_clip.png", "components/first_clip.png", "domains/first_fold.png")


def row_runs(
    results: Results, report: str, files: Mapping[str, bytes], only: Collection[str] | None = None
) -> Iterator[PendingRun]:
    """Yield a run for each row.

    Parameters
    ----------
    results : Results
    report : str
        The page of HTML.
    files : dict
        Pictures, by their paths in the results' folder. Only those that can't show a face are used.
    only : collection of str, optional
        The fingerprints of the rows that are wanted. By default, all are.
    """
    run, board = results.run, results.leaderboard
    lines = {_key(line, IDENTITY): line for line in board.to_dict("records")}
    best = set(board.sort_values("rank")[IDENTITY].head(ROWS_WITH_REPORT).itertuples(index=False, name=None))
    tables = (results.predictions, results.scores, results.curves)
    positions, variants = [table.groupby(IDENTITY).indices for table in tables], _variants(run)
    for row in run["rows"]:
        if only is not None and row["fingerprint"] not in only:
            continue
        key = _key(row, IDENTITY)
        predictions, scores, curves = (t.iloc[at.get(key, [])] for t, at in zip(tables, positions, strict=True))
        line, variant = lines[key], variants.get(_key(row, _VARIANT), {})
        settings = {
            **_compared({"pipeline": row["pipeline"], "task": row["task"], **variant.get("sweep", {})}),
            **{name: row[name] for name in IDENTITY},
            **{
                name: run["experiment"][name] for name in ("protocol", "seeds", "datasets") if name in run["experiment"]
            },
            **variant.get("stages", {}),
            "tune": variant.get("tune", {}),
        }
        tags = _tags(run, line)
        if notes := [*run["notes"], *(note for note in row["notes"] if note not in run["notes"])]:
            tags["notes"] = "\n".join(notes)
        yield PendingRun(
            run["name"],
            row["fingerprint"],
            _name(line, row["task"] if len(run["tasks"]) > 1 else ""),
            tags,
            distinct_keys(dict(_flattened(settings, ())), "."),
            _metrics(line, scores, curves),
            to_csv(predictions),
            {path.split("/", 2)[2]: base64.b64encode(files[path]).decode() for path in shared_figures(row, files)},
            report if key in best else "",
        )


def shared_figures(row: Mapping[str, Any], paths: Collection[str]) -> list[str]:
    """Of those `paths` in a results folder, give the pictures of that `row` of ``run.json`` that can't show a face."""
    if "shared_figures" in row:
        return [path for path in row["shared_figures"] if path in paths and path.startswith("figures/")]
    # Format version 1 doesn't say which pictures are private.
    endings = tuple(f"-{row['fingerprint'][:8]}/{name}" for name in _NEVER_A_FACE)
    return [path for path in paths if path.startswith("figures/") and path.count("/") == 3 and path.endswith(endings)]


def methods_experiment(name: str) -> str:
    """Name the MLflow experiment with a run for each method. No user's experiment has a colon in its name."""
    return f"{name}: methods by task"


def method_rows(run: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Give the first row of each method in a ``run.json`` with several tasks, by the method's fingerprint."""
    methods = defaultdict(list)
    for row in run["rows"] if len({row["task"] for row in run["rows"]}) > 1 else ():
        methods[_key(row, _METHOD)].append(row)
    return {
        digest(sorted(row["fingerprint"] for row in rows), run["tasks"], run["task_groups"]): rows[0]
        for rows in methods.values()
    }


def task_metrics(run: Mapping[str, Any], score: str) -> dict[str, str]:
    """Give the keys of a method's metrics for one `score`, the mean first, with their columns in ``by-task.csv``."""
    columns = ["mean", *run["tasks"], *(f"mean {group}" for group in run["task_groups"])]
    return distinct_keys({(score, column.replace("->", " to ")): column for column in columns}, "/")


def method_runs(results: Results) -> Iterator[PendingRun]:
    """Yield a run for each method of `results` with several tasks. It has a metric for each task and mean."""
    run, table, board = results.run, results.by_task(), results.leaderboard
    scores = table.groupby([*_METHOD, "score"]).first()
    marks, variants = board.groupby(_METHOD)[MARKS].any(), _variants(run)
    for fingerprint, row in method_rows(run).items():
        method = _key(row, _METHOD)
        line = row | marks.loc[method].to_dict()
        compared = _compared({"pipeline": row["pipeline"], **variants.get(_key(row, _VARIANT), {}).get("sweep", {})})
        # MLflow's table shows every digit. The exact scores are in the rows' own runs.
        metrics = [
            (key, round(float(value), 4), 0)
            for score in run["columns"]
            for key, column in task_metrics(run, score).items()
            if not math.isnan(value := scores.loc[(*method, score), column])
        ]
        params = distinct_keys(dict(_flattened(compared, ())), ".")
        experiment = methods_experiment(run["name"])
        yield PendingRun(experiment, fingerprint, _name(line, ""), _tags(run, line), params, metrics, "", {}, "")


def marked(name: str, selection: str) -> str:
    """Put † and the `selection` before the `name` of a row chosen on test data, since MLflow cuts names at the end."""
    if not is_oracle(selection) or name.startswith(mark := f"† {selection} · "):
        return name
    # Release 0.1.0 had the selection in the brackets at the end.
    return mark + name.removesuffix(f" ({selection})").replace(f" ({selection}, ", " (")


def distinct_keys(items: Mapping[Any, Any], separator: str) -> dict[str, Any]:
    """Join the parts of each key of `items` with the `separator`, to a key that MLflow takes.

    It refuses most punctuation, and names that differ only in that must not overwrite each other.
    """
    keyed: dict[str, Any] = {}
    for parts, value in items.items():
        key = separator.join(map(safe_name, parts))[:240].rstrip("./")
        while key in keyed:
            key += "_"
        keyed[key] = value
    return keyed


def _key(row: Mapping[str, Any], names: list[str]) -> tuple[str, ...]:
    return tuple(row[name] for name in names)


def _variants(run: Mapping[str, Any]) -> dict[tuple[str, ...], dict[str, Any]]:
    """The settings of each. Predictions that were only scored have none."""
    return {_key(variant, _VARIANT): variant for variant in run["experiment"]["pipelines"]}


def _compared(values: Mapping[str, str]) -> dict[str, str]:
    # MLflow's plots start with the first parameters that differ between runs, and an underscore sorts first.
    return {f"_{key}": value for key, value in values.items()}


def _name(line: Mapping[str, Any], task: str) -> str:
    selection = line["selection"]
    labels = [] if selection == "fixed" or is_oracle(selection) else [selection]
    labels += [mark.replace("_", " ") for mark in MARKS if line[mark]]
    parts = [line["pipeline"], "" if line["variant"] == "default" else line["variant"], task]
    return marked(" · ".join(filter(None, parts)) + (f" ({', '.join(labels)})" if labels else ""), selection)


def _tags(run: Mapping[str, Any], line: Mapping[str, Any]) -> dict[str, str]:
    tags = {"merbench.version": run["versions"]["merbench"], "evaluates": run["evaluates"], DATA_TAG: _data(run, line)}
    return tags | {"selection": line["selection"]} | {mark: str(line[mark]).lower() for mark in MARKS}


def _data(run: Mapping[str, Any], line: Mapping[str, Any]) -> str:
    """MLflow sorts all runs of an experiment together, so those that don't rank together must look different."""
    protocol = run["experiment"]["protocol"]
    contents = sorted(data.get("fingerprint", data["source"]) for data in run["data"].values())
    size = f"{len(run['tasks'])} tasks" if len(run["tasks"]) > 1 else f"n = {line['clips']}"
    return f"{protocol['use']}, {size}, #{digest(contents, protocol, stored_target(run).describe())[:4]}"


def _metrics(line: Mapping[str, Any], scores: pd.DataFrame, curves: pd.DataFrame) -> list[tuple[str, float, int]]:
    seeds: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for *_, scope, name, metric, value in scores.itertuples(index=False, name=None):
        seeds[(metric,) if scope == "all" else (scope, name, metric)].append(value)
    values = {key: math.fsum(own) / len(own) for key, own in seeds.items()}
    values |= {(name,): value for name, value in line.items() if name.endswith(("_low", "_high", "_std"))}
    points = defaultdict(dict, {key: {0: float(value)} for key, value in values.items() if not math.isnan(value)})
    for *_, name, step, value in curves.itertuples(index=False, name=None):
        points["curve", name][int(step)] = float(value)
    return [(key, value, step) for key, curve in distinct_keys(points, "/").items() for step, value in curve.items()]


def _flattened(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """``features = "bi-woof"`` and ``features.blocks = "5"``: the keys of a sweep."""
    if isinstance(value, list) and value and all(isinstance(step, dict) and "use" in step for step in value):
        names = [step["use"] for step in value]
        yield path, "+".join(names)
        for position, step in enumerate(value):
            name = step["use"] if names.count(step["use"]) == 1 else str(position)
            yield from _flattened({key: item for key, item in step.items() if key != "use"}, (*path, name))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, path if key == "use" else (*path, key))
    else:
        yield path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
