"""Assembles the outcomes of a study into its tables and its ``run.json``."""

from __future__ import annotations

import platform
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from merbench import __version__
from merbench.core.cache.keys import make_key
from merbench.core.cache.libraries import version_of
from merbench.core.cache.origins import LIBRARIES
from merbench.core.data.devices import Device
from merbench.core.data.errors import MethodError
from merbench.core.data.identity import clips_digest
from merbench.core.data.storage import safe_name
from merbench.core.evaluation.outcomes import Outcome
from merbench.core.evaluation.ranking import ranked
from merbench.core.experiment.folds import Task
from merbench.core.experiment.study import Row, Study
from merbench.core.methods.parameters import defaults_of, plain
from merbench.core.results.files import FORMAT_VERSION, IDENTITY, MARKS, Results
from merbench.core.results.keeping import place_of

_CLIP = ["seed", "dataset", "subject", "clip", "label"]


def summarise(
    study: Study, outcomes: Sequence[Outcome], failures: Mapping[Row, MethodError], folder: Path, device: Device
) -> Results:
    columns = study.columns
    scores = [
        (*outcome.row.identity.values(), seed, *(("all", "", name) if isinstance(name, str) else name), value)
        for outcome in outcomes
        for seed, named in outcome.scores.items()
        for name, value in named.items()
    ]
    run = {
        "format_version": FORMAT_VERSION,
        "name": study.experiment.name,
        "synthetic": study.synthetic,
        **study.target.describe(),
        "columns": columns,
        "tasks": [task.name for task in study.tasks],
        "trained_only": {task.name: _trained_only(study, task) for task in study.tasks},
        "task_groups": _task_groups(study),
        "experiment": {"file": place_of(study.experiment, folder)} | _resolved(study),
        "data": _data(study),
        "left_out": study.left_out,
        "device": device.name,
        "precision": device.precision,
        "versions": {"merbench": __version__, "python": platform.python_version()}
        | {distribution: version_of(library) for library, distribution in LIBRARIES.items() if version_of(library)},
        "methods": {
            f"{stage.kind}/{stage.name}": {
                "provider": stage.provider.name,
                "version": stage.provider.version,
                "code": stage.code.digest,
                "defaults": defaults_of(stage.target),
            }
            for stage in study.stages
        },
        "pretrained": {model.name: model.record() for stage in study.stages for model in stage.models},
        "rows": [
            {
                **outcome.row.identity,
                "fingerprint": fingerprint(study, outcome),
                "random": outcome.basis.random,
                "notes": notes(outcome),
            }
            for outcome in outcomes
        ],
        "failures": [
            {**row.identity, "error": failures[row].message, "traceback": failures[row].details}
            for row in study.rows
            if row in failures
        ],
        "notes": study.notes,
    }
    return Results(
        folder,
        _leaderboard(study, outcomes, columns),
        _led_by(_predictions(study, outcomes), [*IDENTITY, *_CLIP, "prediction"]),
        pd.DataFrame(scores, columns=[*IDENTITY, "seed", "scope", "name", "metric", "value"]),
        pd.DataFrame(
            [(*outcome.row.identity.values(), *point) for outcome in outcomes for point in outcome.curves()],
            columns=[*IDENTITY, "name", "step", "value"],
        ),
        run,
    )


def row_folder(row: Row) -> str:
    """What the folders of a row's pictures and kept files are called."""
    variant = row.variant
    return safe_name(variant.pipeline if variant.name == "default" else f"{variant.pipeline} {variant.name}")


def notes(outcome: Outcome) -> list[str]:
    times = Counter(note for records in outcome.reports.values() for note in dict.fromkeys(records.notes))
    reported = [note if count == 1 else f"{note} ({count:,} times)" for note, count in times.items()]
    return [*dict.fromkeys(outcome.notes), *reported]


def fingerprint(study: Study, outcome: Outcome) -> str:
    """Equal for two rows only if their methods, data and predictions are. It keeps a rerun out of MLflow."""
    row = outcome.row
    stages = [[stage.key for stage in pipeline.stages()] for pipeline in row.variant.pipelines()]
    predictions = repr([column.tolist() for _, column in outcome.predictions.items()])
    parts = (study.experiment.name, row.identity, study.protocol.key, stages, outcome.keys, predictions)
    return make_key("row", *parts).partition("/")[2]


def _predictions(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    if not outcomes:
        return pd.DataFrame()
    table = pd.concat([outcome.predictions for outcome in outcomes], ignore_index=True)
    rows = pd.DataFrame([outcome.row.identity for outcome in outcomes])
    repeated = rows.loc[rows.index.repeat([len(outcome.predictions) for outcome in outcomes])].reset_index(drop=True)
    return table.assign(**repeated, synthetic=study.synthetic)


def _leaderboard(study: Study, outcomes: Sequence[Outcome], columns: dict[str, str]) -> pd.DataFrame:
    lines = [
        {
            **outcome.row.identity,
            **outcome.marks,
            "synthetic": study.synthetic,
            "clips": sum(len(split.test) for split in outcome.row.task.splits),
            "seeds": len(outcome.scores),
            **{name: value for name, value in outcome.mean_scores().items() if isinstance(name, str)},
            **outcome.uncertainty,
        }
        for outcome in outcomes
    ]
    board = _led_by(pd.DataFrame(lines), [*IDENTITY, "rank", *MARKS, "clips", "seeds", *columns])
    if not lines:
        return board
    tasks, tallies = [task.name for task in study.tasks], [outcome.tally for outcome in outcomes]
    return ranked(board, columns, tasks, tallies).reset_index(drop=True)


def _trained_only(study: Study, task: Task) -> str:
    """Stands for the clips that a task trains on and never tests, which its predictions don't show."""
    trained = {i for split in task.splits for i in (*split.train.tolist(), *split.pretrain.tolist())}
    tested = {i for split in task.splits for i in split.test.tolist()}
    samples = [study.samples[i] for i in trained - tested]
    clips = [(s.source or s.dataset, s.subject or "", s.clip, study.target.label_of(s)) for s in samples]
    return clips_digest(clips) if clips else ""


def _task_groups(study: Study) -> dict[str, list[str]]:
    groups, tasks = study.protocol.traits.task_groups, {task.name for task in study.tasks}
    return {name: list(own) for name, own in groups.items() if tasks.issuperset(own)}


def _led_by(table: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    return table.reindex(columns=[*first, *(column for column in table if column not in first)])


def _resolved(study: Study) -> dict[str, Any]:
    experiment = study.experiment
    return {
        "source": experiment.source,
        "description": experiment.description,
        "protocol": study.protocol.describe(),
        "seeds": list(experiment.seeds),
        "datasets": {name: stage.describe() for name, stage in study.data.sources.items()},
        "pipelines": [
            {
                "pipeline": variant.pipeline,
                "variant": variant.name,
                "selection": variant.selection,
                "sweep": variant.swept,
                "tune": plain(variant.tune or {}),
                "stages": variant.settings(),
            }
            for variant in study.variants
        ],
    } | ({"folder": str(experiment.folder), "written": plain(experiment.written)} if experiment.written else {})


def _data(study: Study) -> dict[str, Any]:
    members = defaultdict(list)
    contents = (
        " ".join(own.digest for own in views) for views in zip(*(v.contents for v in study.views.values()), strict=True)
    )
    for sample, content in zip(study.samples, contents, strict=True):
        members[sample.dataset].append((sample, content))
    return {
        dataset: {
            "source": pairs[0][0].source or dataset,
            "clips": len(pairs),
            "subjects": len({sample.subject for sample, _ in pairs} - {None}),
            "classes": dict(sorted(Counter(sample.label for sample, _ in pairs).items())),
            "fingerprint": make_key(
                "data", [(s.id, study.target.label_of(s), plain(s.apex), content) for s, content in pairs]
            ).partition("/")[2],
        }
        for dataset, pairs in members.items()
    }
