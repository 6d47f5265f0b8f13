"""What the page shows of the mistakes. It has names and counts, and never a picture of a clip."""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from merbench.core.data.clips import Array
from merbench.core.data.errors import count, some
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.targets.units import ActionUnits
from merbench.report.comparisons import Comparison
from merbench.report.grids import Cell, Grid
from merbench.report.mistakes import RIGHT, Answers, Mistakes, mistakes_of
from merbench.report.shading import MAX_LABELLED_CLASSES

# The lines of a list that are shown at first. The reader can ask for all.
LISTED = 10
MAX_SUBJECTS = 100
# The rows that the reader can choose from hold up to so many answers, but are never fewer or more than this.
MAX_ANSWERS, FEWEST_CHOICES, MOST_CHOICES = 200_000, 12, 200

Lines = list[list[str]]


@dataclass
class Pair:
    """The two rows that are compared at first.

    Attributes
    ----------
    names : two strings
    both_right : int
        A number of items.
    lists : list of (int, lines)
        How many items only A gets right, only B, and neither, each with the first of them.
    """

    names: tuple[str, str]
    both_right: int
    lists: list[tuple[int, Lines]]


@dataclass
class MistakeView:
    """The section "Mistakes" of one comparison.

    Attributes
    ----------
    item : str
        "clip" or "event".
    notes : list of str
        What counts as wrong, and which rows count.
    hard : int
        How many items most rows get wrong.
    hardest : lines
        The first of those: the name, the label, the share of wrong rows and the commonest wrong answer.
    grids : list of Grid
    pair : Pair or None
    choices : int
        How many rows the reader can choose from, or 0 if from all.
    data : str
        What page.js needs for any pair and for whole lists: JSON, compressed with zlib, in base 64.
    """

    item: str
    notes: list[str]
    hard: int
    hardest: Lines
    grids: list[Grid]
    pair: Pair | None
    choices: int
    data: str


def mistake_view(comparison: Comparison) -> MistakeView | None:
    """Give None if the `comparison` has nothing that is right or wrong."""
    if not (found := mistakes_of(comparison)):
        return None
    item = "event" if found.target.on_videos else "clip"
    names, labels = found.items["name"].tolist(), found.items["label"].tolist()
    hardest = []
    for i in found.hardest().tolist() if found.counted else ():
        word, share = found.commonest_wrong(i)
        hardest.append((i, f"{found.wrong[i]:.0%}", f"{word} ({share:.0%})"))
    offered = _offered(found)
    verdicts = [row.verdicts() for row in offered]
    # Baselines and rows chosen on test data come last.
    defaults = sorted(range(len(offered)), key=lambda i: (not offered[i].counts, offered[i].blind))[:2]
    pair = None
    if len(offered) > 1:
        a, b = defaults
        pair = _pair(found, (offered[a].entry.name, offered[b].entry.name), verdicts[a], verdicts[b])
    data = {
        "names": names,
        "labels": labels,
        "words": found.words,
        "hardest": hardest,
        "rows": [row.entry.name for row in offered],
        "verdicts": [own.tolist() for own in verdicts],
        "defaults": defaults,
    }
    return MistakeView(
        item,
        _notes(found),
        len(hardest),
        [[names[i], labels[i], *texts] for i, *texts in hardest[:LISTED]],
        _by_subject_and_label(found, item) if found.counted else [],
        pair,
        len(offered) * (len(offered) < len(found.rows)),
        base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode())).decode(),
    )


def _offered(found: Mistakes) -> list[Answers]:
    """The best rows. A quarter of the places are kept for those that were chosen on test data."""
    places = min(max(MAX_ANSWERS // len(found.items), FEWEST_CHOICES), MOST_CHOICES)
    honest, peeked = (
        [r for r in found.rows if is_oracle(r.entry.line["selection"]) == is_so] for is_so in (False, True)
    )
    peeked = peeked[: max(places // 4, places - len(honest))]
    return honest[: places - len(peeked)] + peeked


def _pair(found: Mistakes, names: tuple[str, str], a: Array, b: Array) -> Pair:
    items = found.items[["name", "label"]].to_numpy()
    a_right, b_right, lists = a == RIGHT, b == RIGHT, []
    for chosen in (a_right & ~b_right, ~a_right & b_right, ~a_right & ~b_right):
        lines = [[*items[i], found.words[a[i]], found.words[b[i]]] for i in np.flatnonzero(chosen)[:LISTED]]
        lists.append((int(chosen.sum()), lines))
    return Pair(names, int((a_right & b_right).sum()), lists)


def _notes(found: Mistakes) -> list[str]:
    notes = []
    if found.counted:
        seeds = ", which its seeds share" * any(len(row.codes) > 1 for row in found.counted)
        notes.append(f"Over {count(len(found.counted), 'row')}. Each has one vote{seeds}.")
    else:
        notes.append("No row is left to say what most rows get wrong.")
    blind = [row.entry.name for row in found.rows if row.blind]
    if peeked := [row.entry.name for row in found.rows if not row.counts and not row.blind]:
        notes.append(f"Left out, since chosen on test data: {some(peeked, 3)}.")
    if blind:
        reason = "spotting nothing" if found.target.on_videos else "giving one answer to all clips of a fold"
        notes.append(f"Left out for {reason}: {some(blind, 3)}.")
    if found.target.on_videos:
        notes.append(
            "An event is wrong if it is no hit, or if its class is scored and misnamed. In a near miss, an interval "
            "overlaps it and is no hit. False alarms are under “By subject”."
        )
    elif found.target.name == ActionUnits.name:
        notes.append("A clip is wrong if any unit is. Among equals, the clips with more wrong units come first.")
    return notes


def _by_subject_and_label(found: Mistakes, item: str) -> list[Grid]:
    labels, has, wrong = found.by_label()
    shown = np.sort(np.argsort(-has.sum(axis=0), kind="stable")[:MAX_LABELLED_CLASSES])
    columns, has, wrong = ["All", *(labels[i] for i in shown)], has[:, shown], wrong[:, shown]

    def cell(shares: Array) -> Cell:
        return Cell(f"{shares.mean():.0%} of {len(shares)}", shares.mean()) if len(shares) else Cell("")

    def cells(own: Array) -> list[Cell]:
        return [cell(found.wrong[own]), *(cell(wrong[own, i][has[own, i]]) for i in range(len(shown)))]

    whole = [("Wrong", cells(np.arange(len(has))))]
    part, note = "class", f"The share of wrong answers, and the number of {item}s."
    if found.target.name == ActionUnits.name:
        part, note = "unit", "The share of answers that miss a unit, of the clips that have it. “All” is any mistake."
        whole.append(("Found where absent", [Cell(""), *(cell(wrong[~has[:, i], i]) for i in range(len(shown)))]))
    note += f" These are the {len(shown)} largest." * (len(shown) < len(labels))
    grids = [Grid(f"Mistakes by {part}", note, "", columns, whole)]
    if (found.items["subject"] != "").all():
        subjects = pd.Series(found.wrong).groupby(found.items["subject"])
        worst = subjects.sum().round(9).sort_values(ascending=False, kind="stable").index[:MAX_SUBJECTS]
        rows = [(subject, cells(subjects.indices[subject])) for subject in worst]
        folded = f"{len(rows)} of " * (len(rows) < len(subjects)) + count(len(subjects), "subject")
        note = "The subjects with the most mistakes come first."
        grids.append(Grid(f"Mistakes by subject and {part}", note, "Subject", columns, rows, folded))
    return grids
