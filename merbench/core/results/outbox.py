"""Finished rows wait here until MLflow has them, so that a server that is down loses nothing."""

from __future__ import annotations

import base64
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from merbench import __version__
from merbench.core.data.storage import safe_name, write_whole
from merbench.core.evaluation.outcomes import Outcome
from merbench.core.experiment.study import Study
from merbench.core.methods.parameters import plain
from merbench.core.results import summary
from merbench.core.results.files import FORMAT_VERSION, check_version, to_csv


@dataclass
class PendingRun:
    """Everything that one MLflow run holds. `metrics` are (key, value, step); `figures` are PNG files in base 64."""

    experiment: str
    fingerprint: str
    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: list[tuple[str, float, int]]
    predictions: str
    figures: dict[str, str]
    report: str

    @classmethod
    def of(cls, study: Study, outcome: Outcome, fingerprint: str, report: str) -> PendingRun:
        row = outcome.row
        marks = summary.marks(study, outcome)
        labels = [row.variant.selection] * (row.variant.selection != "fixed") + [m for m in marks if marks[m]]
        parts = [row.variant.pipeline]
        parts += [row.variant.name] * bool(row.variant.swept)
        parts += [row.task.name] * (len(study.tasks) > 1)
        # MLflow's plots start with the first parameters that differ between runs, and an underscore sorts first.
        compared = {"pipeline": row.variant.pipeline, "task": row.task.name, **row.variant.swept}
        settings = {
            **{f"_{key}": value for key, value in compared.items()},
            **row.identity,
            "protocol": study.protocol.describe(),
            "seeds": list(study.experiment.seeds),
            "datasets": {name: stage.describe() for name, stage in study.data.sources.items()},
            **row.variant.settings(),
            "tune": plain(row.variant.tune or {}),
        }
        tags = {"merbench.version": __version__, "evaluates": study.target.name, "selection": row.variant.selection}
        tags |= {mark: str(value).lower() for mark, value in marks.items()}
        if notes := [*study.notes, *summary.notes(outcome)]:
            tags["notes"] = "\n".join(notes)
        # Adding columns one by one would take longer than a quick row's folds.
        predictions = pd.DataFrame({**row.identity, **outcome.predictions, "synthetic": study.synthetic}, copy=False)
        return cls(
            study.experiment.name,
            fingerprint,
            " · ".join(parts) + (f" ({', '.join(labels)})" if labels else "").replace("_", " "),
            tags,
            _distinct_keys(dict(_flattened(settings, ())), "."),
            _metrics(outcome),
            to_csv(predictions),
            {path: base64.b64encode(png).decode() for path, png in figures(outcome, private=False).items()},
            report,
        )


class Outbox:
    def __init__(self, out: Path) -> None:
        self.folder = out / ".outbox"

    def add(self, pending: PendingRun) -> None:
        content = json.dumps({"format_version": FORMAT_VERSION, **asdict(pending)})
        write_whole(self.folder / f"{pending.fingerprint}.json", content.encode())

    def waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)

    def discard(self, fingerprints: set[str]) -> None:
        for path in self.waiting():
            if path.stem in fingerprints:
                path.unlink()

    def hand_over(self, path: Path, deliver: Callable[[PendingRun], None]) -> None:
        """The run is removed only once `deliver` has returned."""
        try:
            content = json.loads(path.read_bytes())
        except ValueError:  # Cut short by a power failure. Running its experiment again writes it anew.
            path.rename(path.with_suffix(".damaged"))
            return
        check_version(content, path)
        del content["format_version"]
        deliver(PendingRun(**content))
        path.unlink()


def figures(outcome: Outcome, *, private: bool) -> dict[str, bytes]:
    """The stages' figures, by relative path."""
    found = {
        (name, place): png
        for place, records in outcome.reports.items()
        for name, png in (records.private_figures if private else records.figures).items()
    }
    return {f"{path}.png": png for path, png in _distinct_keys(found, "/").items()}


def _metrics(outcome: Outcome) -> list[tuple[str, float, int]]:
    points: dict[tuple[str, ...], dict[int, float]] = defaultdict(dict)
    for score, value in (*outcome.mean_scores().items(), *outcome.uncertainty.items()):
        if not math.isnan(value):
            points[(score,) if isinstance(score, str) else score][0] = value
    for name, step, value in outcome.curves():
        points["curve", name][step] = value
    return [(key, value, step) for key, curve in _distinct_keys(points, "/").items() for step, value in curve.items()]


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


def _distinct_keys(items: dict[Any, Any], separator: str) -> dict[str, Any]:
    """MLflow refuses most punctuation in a key, and names that differ only in that must not overwrite each other."""
    keyed: dict[str, Any] = {}
    for parts, value in items.items():
        key = separator.join(map(safe_name, parts))[:240].rstrip("./")
        while key in keyed:
            key += "_"
        keyed[key] = value
    return keyed
