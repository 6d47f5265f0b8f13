"""From a file of predictions to its scores, and to what the usual wrong formulas would claim."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from merbench.core.data.errors import InputError, some
from merbench.core.data.identity import clips_digest, loose, name_key
from merbench.core.data.spellings import doubtful_names, one_spelling
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.results.files import IDENTITY
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.classes import CLASSES
from merbench.report.published import official_lists
from merbench.scoring.files import read_predictions, sheets_of
from merbench.scoring.interval_files import holds_intervals
from merbench.scoring.interval_rules import IntervalOptions
from merbench.scoring.intervals import score_intervals
from merbench.scoring.scored import Scored, over_seeds
from merbench.scoring.units import holds_units, settle_units
from merbench.tables import one_error


def score(
    file: pd.DataFrame | str | Path,
    classes: Sequence[str] = (),
    units: Sequence[int | str] = (),
    truth: pd.DataFrame | str | Path | None = None,
    options: IntervalOptions | None = None,
) -> list[Scored]:
    """Score the predictions of each method in a file. `merbench.score` gives the same as plain dictionaries.

    Parameters
    ----------
    file : DataFrame or path
        The predictions, in any form that `merbench.score` takes.
    classes : sequence of str, optional
        The labels that may occur. By default, the true ones.
    units : sequence of int, optional
        The action units to score. By default, the true ones.
    truth : DataFrame or path, optional
        The true events, for predicted intervals.
    options : IntervalOptions, optional
        How predicted intervals are scored.

    Returns
    -------
    list of Scored
        One for each method.
    """
    if isinstance(units, str):
        raise InputError(f'units: give a list such as [4, 12], not the text "{units}"')
    if len(classes) and len(units):
        raise InputError("--classes and --units both say what the labels are. Give one.")
    sheets, options = sheets_of(file, "predictions"), options or IntervalOptions()
    if truth is not None or options != IntervalOptions() or (not len(units) and holds_intervals(sheets)):
        if len(units):
            raise InputError("--units is for clips, and --truth and its options are for intervals. Leave one out.")
        true = None if truth is None else sheets_of(truth, "truth")
        return score_intervals(sheets, true, [str(label) for label in classes], options)
    path, table = sheets[0].path, read_predictions(sheets)
    classes, units = [str(label) for label in classes], list(units)
    scored_by_the_run = table.attrs.get("units", [])
    defaults = {"pipeline": path.stem, "variant": "default", "selection": "unknown", "seed": "0"}
    table = table.assign(**{column: table[column].replace("", value) for column, value in defaults.items()})
    table["seed"] = table["seed"].map(name_key)
    if not (whole := table["seed"].str.fullmatch("[0-9]{1,9}")).all():
        raise one_error([f"{place}: a seed is a whole number" for place in table["place"][~whole]])
    ours = bool((table["task"] != "").all() and (table["fold"] != "").all())
    target: TrainedTarget = CLASSES
    notes: list[str] = []
    if units or (not classes and (scored_by_the_run or holds_units(table))):
        target, notes = settle_units(table, units or scored_by_the_run)
    rows = table.assign(seed=table["seed"].astype(int)).groupby(IDENTITY, sort=False)
    scored = (_scored(own.sort_values("seed", kind="stable").copy(), target, classes, ours=ours) for _, own in rows)
    return [replace(row, notes=[*notes, *row.notes]) for row in scored]


def _scored(table: pd.DataFrame, target: TrainedTarget, classes: Sequence[str], *, ours: bool) -> Scored:
    official = official_lists()["megc2019"]
    composite = target is CLASSES and set(table["dataset"].map(loose)) <= official["databases"].keys()
    numbered = official["classes"] if composite and not classes else ()
    problems = _settle_labels(table, classes, numbered, ours=ours) if target is CLASSES else []
    if problems := problems + _settle_clips(table, ours=ours):
        raise one_error(problems)
    table = table.sort_values(["seed", "order"])
    by_seed = {int(seed): target.scores(own) | target.common_mistakes(own) for seed, own in table.groupby("seed")}
    scores = over_seeds(by_seed, target)
    missing, notes = _coverage(table[table["seed"] == next(iter(by_seed))], official) if composite else (None, [])
    clips = table["label"].value_counts() // len(by_seed)
    strays = [label for label in clips.index[clips == 1] if label not in set(table["prediction"])]
    if strays and target is CLASSES:
        notes.append(
            f"One clip has the label {some([repr(label) for label in strays])}, which is never predicted. Is it "
            "misspelt?"
        )
    identity = {key: table[key].iloc[0] for key in IDENTITY}
    return Scored(
        identity,
        table.drop(columns=["place", "order"]),
        by_seed,
        scores | Tally.of(table, target).intervals(),
        missing,
        notes,
        target,
    )


def _settle_labels(table: pd.DataFrame, classes: Sequence[str], numbered: Sequence[str], *, ours: bool) -> list[str]:
    """Brings the labels to one spelling, and returns the problems. `numbered` are the names of MEGC's 0, 1 and 2."""
    names = {name_key(label): spelt for label, spelt in one_spelling(classes or table["label"]).items()}
    official = {key: name for code, name in enumerate(numbered) for key in (str(code), name)}
    if table["label"].map(name_key).isin(official).mean() > (0.999 if ours else 0.9):
        names = official
    elif ours and not classes:  # A run may predict a class that its test side lacks.
        names = {name_key(label): label for label in table["prediction"]} | names
    problems, known = [], some(sorted(set(names.values())), 12)
    for column in ("label", "prediction"):
        keys = table[column].map(name_key)
        problems += [
            f'{place}: the {column} "{name}" is unknown. The classes are {known}. Mend it, or name all classes with '
            "--classes."
            for place, name in table[~keys.isin(names)].drop_duplicates(column)[["place", column]].to_numpy()
        ]
        table[column] = keys.map(names).fillna(table[column])
    # A run has settled its own names, perhaps with the user's word that two similar ones are distinct.
    if not ours and not classes:
        problems += _doubts(table, "label", "If they are two, name all classes with --classes.")
    return problems


def _doubts(table: pd.DataFrame, column: str, otherwise: str) -> list[str]:
    places = dict(table.drop_duplicates(column)[[column, "place"]].to_numpy())
    doubts = doubtful_names(table[column], column).values()
    return [doubt.message(column, places) + f" {otherwise}" * bool(doubt.other) for doubt in doubts]


def _settle_clips(table: pd.DataFrame, *, ours: bool) -> list[str]:
    """Fills in what the file doesn't say, brings names to one spelling, and returns the problems."""
    table["dataset"] = table["dataset"].replace("", "data")
    table["clip"] = table["clip"].where(table["clip"] != "", (table.groupby("seed").cumcount() + 1).astype(str))
    for column in ("dataset", "subject", "person", "fold"):
        table[column] = table[column].map(one_spelling(table[column]))
    problems = []
    if not ours:
        groups = [(table, "dataset"), *((own, "subject") for _, own in table.groupby("dataset"))]
        problems = [line for own, column in groups for line in _doubts(own, column, "If they are two, rename one.")]
    named = (table["dataset"] + "/" + table["subject"]).where(table["subject"] != "", "")
    table["person"] = table["person"].where(table["person"] != "", named)
    table["fold"] = table["fold"].where(table["fold"] != "", table["person"])
    table["task"] = table["task"].replace("", "loso" if (table["person"] != "").all() else "scored")
    dataset, subject, clip = (table[c].map(name_key if ours else loose) for c in ("dataset", "subject", "clip"))
    ids = dataset + "/" + subject + "/" + clip
    repeated = pd.concat([table["seed"], ids], axis=1).duplicated()
    names = table["dataset"] + "/" + table["subject"].groupby(ids).transform("first") + "/" + table["clip"]
    problems += [
        f"{place}: {name.replace('//', '/')} is listed more than once. Keep one line for each clip."
        for place, name in zip(table["place"][repeated], names[repeated], strict=True)
    ]
    if len({frozenset(own) for _, own in (ids + table["label"]).groupby(table["seed"])}) > 1:
        problems.append(f"{table['place'].iloc[0]}: its seeds don't all have the same clips and labels")
    table["order"] = pd.factorize(ids)[0]
    return problems


def _coverage(table: pd.DataFrame, official: dict[str, Any]) -> tuple[int | None, list[str]]:
    """The list itself may not be shipped, so a part of it is known by its counts, and the whole by its digest."""
    if not set(table["label"]) <= set(official["classes"]):
        return None, []
    if clips_digest(table[["dataset", "subject", "clip", "label"]].to_numpy()) == official["digest"]:
        return 0, []
    found = table["dataset"].map(loose).value_counts()
    lacking = {name: size - int(found.get(name, 0)) for name, size in official["databases"].items()}
    if min(lacking.values()) < 0 or not any(lacking.values()):
        return None, [
            f"Its clips or labels are not those of the {official['title']}, so it doesn't rank with rows on that"
        ]
    parts = ", ".join(f"{number} of {name}" for name, number in lacking.items() if number)
    total, missing = sum(official["databases"].values()), sum(lacking.values())
    return missing, [
        f"It lacks {missing} of the {total} clips of the {official['title']} ({parts}), so it doesn't rank with full "
        "results"
    ]
