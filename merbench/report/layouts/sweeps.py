"""The points of a run's sweeps, with their scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from merbench.core.results.files import Results
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Value, marks_of
from merbench.report.terminal import row_name

# No swept key has this name, since those start with a stage.
PIPELINE = "pipeline"
_NOT_SET = "not set"


@dataclass(frozen=True)
class Point:
    """One point of a sweep.

    Attributes
    ----------
    settings : dict
        The text of each key's value, and the pipeline's name under `PIPELINE`.
    selection : str
        The rule that chose its other parameters.
    lines : list of dict
        Its line of the leaderboard for each task. There is none if it failed on any.
    scores : DataFrame
        Its lines of ``scores`` that are about all clips.
    """

    settings: dict[str, str]
    selection: str
    lines: list[dict[str, Any]]
    scores: pd.DataFrame

    def value(self, score: str) -> Value:
        """Give a `score`, as the mean over the tasks, with the marks that it has on any of them."""
        if not self.lines:
            return Value(failed=True)
        by_seed = self.scores[self.scores["metric"] == score].groupby("seed")["value"].mean()
        marks = "".join(dict.fromkeys("".join(map(marks_of, self.lines))))
        return replace(Value.of(by_seed, self.lines[0] if len(self.lines) == 1 else {}, score), marks=marks)


def swept_keys(results: Results) -> dict[str, list[str]]:
    """Give the keys of each pipeline in `results` that has a sweep with a finished point."""
    keys: dict[str, dict[str, str]] = defaultdict(dict)
    finished = set(results.leaderboard["pipeline"])
    for variant in results.run["experiment"]["pipelines"]:
        if variant.get("sweep") and variant["pipeline"] in finished:
            keys[variant["pipeline"]] |= variant["sweep"]
    return {pipeline: list(own) for pipeline, own in keys.items()}


def sweeps(results: Results, options: Options) -> Iterator[list[Point]]:
    """Give the points in `results` that the `options` choose. Pipelines that sweep the same keys come together."""
    keys, lines = swept_keys(results), defaultdict(list)
    for line in results.leaderboard.to_dict("records"):
        lines[line["pipeline"], line["variant"]].append(line)
    scores = results.scores[results.scores["scope"] == "all"]
    indices = scores.groupby(["pipeline", "variant"]).indices
    variants = [own for own in results.run["experiment"]["pipelines"] if own["pipeline"] in keys]
    positions = [options.position(own["pipeline"], row_name(own)) for own in variants]
    alike: dict[frozenset[str], list[Point]] = defaultdict(list)
    for _, i in sorted((position, i) for i, position in enumerate(positions) if position is not None):
        pipeline, sweep = variants[i]["pipeline"], variants[i]["sweep"]
        name = (pipeline, variants[i]["variant"])
        settings = {key: sweep.get(key, _NOT_SET) for key in keys[pipeline]} | {PIPELINE: pipeline}
        finished = lines[name] if len(lines[name]) == len(results.run["tasks"]) else []
        point = Point(settings, variants[i]["selection"], finished, scores.iloc[indices.get(name, [])])
        alike[frozenset(settings)].append(point)
    yield from alike.values()
