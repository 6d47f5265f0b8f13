"""Counts which clips, or which events of long videos, the rows of a comparison get wrong. Both are items here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from merbench.core.data.action_units import NO_UNITS, units_in
from merbench.core.data.clips import Array
from merbench.core.data.intervals import NO_INTERVALS, from_text
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.targets.base import Target
from merbench.core.targets.intervals import Intervals
from merbench.core.targets.matching import matches, overlaps
from merbench.core.targets.units import ActionUnits
from merbench.report.comparisons import Comparison, Entry

RIGHT = 0
# A sign and not a word, since a class may be called "right".
CORRECT = "✓"
MISSED, NEAR_MISS = "missed", "near miss"


@dataclass
class Answers:
    """What one row said.

    Attributes
    ----------
    entry : Entry
    codes : (seeds, items) array
        `RIGHT`, or the position of a wrong answer in `Mistakes.words`.
    blind : bool
        Whether it answers without regard to the clip, as a baseline does.
    """

    entry: Entry
    codes: Array
    blind: bool

    @property
    def counts(self) -> bool:
        """Whether it has a say in what "most rows" get wrong."""
        return not self.blind and not is_oracle(self.entry.line["selection"])

    def verdicts(self) -> Array:
        """Give for each item `RIGHT` if more than half of the seeds are, and otherwise the commonest wrong answer."""
        wrong = self.codes != RIGHT
        votes = np.array([(self.codes == own).sum(axis=0) for own in self.codes]) * wrong
        commonest = np.take_along_axis(self.codes, votes.argmax(axis=0)[None], axis=0)[0]
        return np.where(2 * wrong.sum(axis=0) < len(wrong), RIGHT, commonest)


@dataclass
class Mistakes:
    """The answers of all rows of a comparison.

    Attributes
    ----------
    target : Target
    items : DataFrame
        The ``name``, ``subject`` and ``label`` of each. The subject is empty if it isn't known.
    words : list of str
        The answer that each code stands for.
    rows : list of Answers
        In the order of the leaderboard.
    """

    target: Target
    items: pd.DataFrame
    words: list[str]
    rows: list[Answers]

    @cached_property
    def counted(self) -> list[Answers]:
        """The rows that have a say."""
        return [row for row in self.rows if row.counts]

    @cached_property
    def _votes(self) -> tuple[Array, Array]:
        """The codes of all counted rows and seeds, and their weights. The seeds of a row share its one vote."""
        weights = [1 / len(row.codes) for row in self.counted for _ in row.codes]
        return np.vstack([row.codes for row in self.counted]), np.array(weights)

    def _mean(self, of_codes: Callable[[Array], Array]) -> Array:
        """Over seeds, and then over the counted rows. Rounded, so that equal shares are equal."""
        return np.round(np.sum([of_codes(row.codes).mean(axis=0) for row in self.counted], 0) / len(self.counted), 12)

    @cached_property
    def wrong(self) -> Array:
        """For each item, the share of the counted rows that get it wrong."""
        return self._mean(lambda codes: codes != RIGHT)

    def hardest(self) -> Array:
        """Give the positions of the items that more than half of the rows get wrong, from the worst on.

        Many clips have some action unit wrong in every row. Among those, more wrong units come first.
        """
        units = self.by_label()[2].sum(axis=1) if self.target.name == ActionUnits.name else np.zeros(len(self.wrong))
        order = np.lexsort((-units.round(9), -self.wrong))
        return order[self.wrong[order] > 0.5]

    def commonest_wrong(self, item: int) -> tuple[str, float]:
        """Give the commonest wrong answer to the `item` at that position, and the share of the rows that give it."""
        codes, weights = self._votes
        votes = np.bincount(codes[:, item], weights).round(9)
        votes[RIGHT] = 0
        return self.words[votes.argmax()], votes.max() / len(self.counted)

    def by_label(self) -> tuple[list[str], Array, Array]:
        """Give the classes or action units, and two (items, labels) arrays.

        The first says whether an item has a label. The second is the share of the rows that are wrong about that: for
        an action unit, also where the clip lacks it.
        """
        labels = self.items["label"].to_numpy(dtype=str)
        if not isinstance(target := self.target, ActionUnits):
            has = labels[:, None] == (classes := np.unique(labels))
            return classes.tolist(), has, has * self.wrong[:, None]

        def units(texts: Sequence[str]) -> Array:
            return np.array([[unit in own for unit in target.units] for own in map(units_in, texts)], dtype=bool)

        has, said = units(labels.tolist()), units([NO_UNITS, *self.words[1:]])
        wrong = self._mean(lambda codes: (said[codes] != has) & (codes != RIGHT)[..., None])
        return list(target.label_names), has, wrong


def mistakes_of(comparison: Comparison) -> Mistakes | None:
    """Give None if the `comparison` has nothing that is right or wrong, such as the error of a flow."""
    entries, target = [entry for entry in comparison.entries if entry.tally], comparison.target
    if not entries:
        return None
    first = entries[0].everything.iloc[_by_seed(entries[0])[0]]
    parts = zip(first["dataset"], first["subject"], first["clip"], strict=True)
    items = pd.DataFrame(
        {
            "name": ["/".join(filter(None, own)) for own in parts],
            "subject": (first["dataset"] + "/" + first["subject"]).where(first["subject"] != "", "").tolist(),
            "label": first["label"].tolist(),
        }
    )
    words = _Words()
    if isinstance(target, Intervals):
        items, judge = _events(items), _event_judge(target, words)
    else:
        judge = _clip_judge(words)
    if items.empty:
        return None
    rows = []
    for entry in entries:
        seeds = _by_seed(entry)
        codes = np.array([judge(entry, positions) for positions in seeds], dtype=np.int32)
        rows.append(Answers(entry, codes, all(_is_blind(entry, positions) for positions in seeds)))
    return Mistakes(target, items, words.shown, rows)


class _Words:
    """Gives each wrong answer a code. Runs may spell one class in different ways, and the first spelling is shown."""

    def __init__(self) -> None:
        self.shown = [CORRECT]
        self._codes: dict[str, int] = {}

    def code(self, key: str, spelling: str) -> int:
        if key not in self._codes:
            self._codes[key] = len(self.shown)
            self.shown.append(spelling)
        return self._codes[key]


def _by_seed(entry: Entry) -> list[Array]:
    """The positions of each seed's predictions. A scored file's seed with other clips than the first is left out."""
    seeds, clips = entry.arrays["seed"][entry.positions], entry.arrays["item"]
    parts = np.split(entry.positions, np.flatnonzero(np.diff(seeds)) + 1)
    return [part for part in parts if np.array_equal(clips[part], clips[parts[0]])]


def _is_blind(entry: Entry, positions: Array) -> bool:
    """The commonest class may change with the fold, so one answer in each fold is blind too, unless it is the truth."""
    answers, labels, folds = (entry.arrays[name][positions] for name in ("loose prediction", "loose label", "fold"))
    if entry.results.target.on_videos:
        return bool((answers == NO_INTERVALS).all())
    _, starts, fold_of = np.unique(pd.factorize(folds)[0], return_index=True, return_inverse=True)
    return any(
        (answers == answers[first]).all() and (labels != labels[first]).any()
        for first in (np.zeros_like(fold_of), starts[fold_of])
    )


def _clip_judge(words: _Words) -> Callable[[Entry, Array], Array]:
    def judge(entry: Entry, positions: Array) -> Array:
        answers, labels = (entry.arrays[name][positions] for name in ("loose prediction", "loose label"))
        _, firsts, kinds = np.unique(pd.factorize(answers)[0], return_index=True, return_inverse=True)
        codes = np.array([words.code(answers[i], entry.arrays["prediction"][positions[i]]) for i in firsts])
        return np.where(answers == labels, RIGHT, codes[kinds])

    return judge


def _events(videos: pd.DataFrame) -> pd.DataFrame:
    lines = [
        (f"{name} {event.onset:.10g}–{event.offset:.10g}", subject, event.label or event.kind or "event")
        for name, subject, label in videos.itertuples(index=False)
        for event in from_text(label)
    ]
    return pd.DataFrame(lines, columns=videos.columns)


def _event_judge(target: Intervals, words: _Words) -> Callable[[Entry, Array], Array]:
    """An event is right if it is a hit and, where its class is scored, has that class."""

    @cache
    def of_video(label: str, prediction: str) -> list[int]:
        true, spotted = from_text(label), from_text(prediction)
        hits, closeness = dict(matches(true, spotted, target.overlap)), overlaps(true, spotted)
        codes = []
        for i, event in enumerate(true):
            if i not in hits:
                word = NEAR_MISS if closeness[i].any() else MISSED
                codes.append(words.code(word, word))
            elif event.label in getattr(target, "classes", ()) and (named := spotted[hits[i]].label) != event.label:
                codes.append(words.code(f"class {named}", named or "no class"))
            else:
                codes.append(RIGHT)
        return codes

    def judge(entry: Entry, positions: Array) -> Array:
        videos = zip(entry.arrays["loose label"][positions], entry.arrays["prediction"][positions], strict=True)
        return np.array([code for video in videos for code in of_video(*video)])

    return judge
