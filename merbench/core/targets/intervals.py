"""The targets of spotting in long videos: when each expression is and, for `NamedIntervals`, which it is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import InputError, some, suggest
from merbench.core.data.identity import name_key, natural_order
from merbench.core.data.intervals import KINDS, NO_INTERVALS, Interval, as_json, as_text, from_json, from_text
from merbench.core.data.samples import Sample
from merbench.core.targets.base import FoldTarget, MeasuredTarget, ScoreName
from merbench.core.targets.matching import matches

if TYPE_CHECKING:
    import pandas as pd


class MeasuredIntervals(MeasuredTarget):
    """The first and last frame of each event, for a protocol that scores them in its own way."""

    name = "intervals"
    ranks_by = "f1"
    on_videos = True
    stage = "spotter"
    scored = "the spotter's output"

    def output(self, value: Any) -> Array:
        return np.reshape(value.intervals, (-1, 2)).astype(float)

    def example(self) -> Array:
        return np.array([[1.0, 3.0]])


@dataclass(frozen=True)
class Intervals(FoldTarget):
    """A video's label is the text of its events. Counts are pooled over videos, also those without any event.

    Attributes
    ----------
    overlap : float
        The intersection over union at which a spotted interval is a hit.
    kinds : tuple of str
        Those that the true events have, if they say. An interval of another kind is not scored.
    """

    name = "intervals"
    noun = "intervals"
    item = "video"
    ranks_by = ranks_one_fold_by = "f1"
    on_videos = True
    titles: ClassVar[Mapping[str, str]] = {
        "f1": "F1", "micro_f1": "Micro F1", "macro_f1": "Macro F1", "precision": "Precision", "recall": "Recall",
    }  # fmt: skip

    overlap: float = 0.5
    kinds: tuple[str, ...] = ()

    @property
    def columns(self) -> dict[str, str]:  # type: ignore[override]
        return dict.fromkeys(["f1", *self._of_each_kind, "precision", "recall"], "high")

    @property
    def _of_each_kind(self) -> list[str]:
        return [f"{kind}_f1" for kind in self.kinds] if self.kinds[1:] else []

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"overlap": self.overlap, "kinds": list(self.kinds)}

    def for_events(self, events: Sequence[Interval]) -> Self:
        """Give the target of data that has those true events, or raise `InputError`."""
        kinds = {event.kind for event in events}
        if "" in kinds and len(kinds) > 2:
            raise InputError("only some events say whether they are micro or macro. Give the type of all, or of none.")
        return replace(self, kinds=() if "" in kinds else tuple(kind for kind in KINDS if kind in kinds))

    def true_events(self, events: Iterable[Interval]) -> list[Interval]:
        """Give a video's events with only the kinds and the classes that are scored."""
        return [own.replace(kind=own.kind if self.kinds else "", label=self._scored(own.label)) for own in events]

    def training_events(self, events: Iterable[Interval]) -> list[Interval]:
        """Give a video's events as methods learn from them. What the test videos hold has no bearing on that."""
        return [own.replace(label="") for own in events]

    def told_apart(self, spotted: Iterable[Interval], fps: float | None) -> list[Interval]:
        """Where both kinds are scored, give an interval without a kind that of its length."""
        return [
            own.replace(kind=own.kind or own.kind_by_length(fps)) if self.kinds[1:] and fps else own for own in spotted
        ]

    def scored_intervals(self, spotted: Iterable[Interval], fps: float | None = None) -> list[Interval]:
        """Give those that count. One without a kind has that of its length, or the only one that is scored."""
        if not self.kinds:
            return list(spotted)
        with_kinds = (own.replace(kind=own.kind or self.kinds[0]) for own in self.told_apart(spotted, fps))
        return [own for own in with_kinds if own.kind in self.kinds]

    def _scored(self, label: str) -> str:
        return ""

    def label_of(self, sample: Sample) -> str:
        return as_text(self.true_events(map(Interval.of, sample.intervals)))

    def encode_samples(self, samples: Sequence[Sample]) -> tuple[Array, tuple[str, ...]]:
        events = [self.training_events(map(Interval.of, sample.intervals)) for sample in samples]
        classes = {own.label for video in events for own in video} - {""}
        return np.array(list(map(as_json, events)), dtype=str), tuple(sorted(classes, key=_class_order))

    def decode(self, y: Array, classes: Sequence[str]) -> Array:
        return np.array([as_text(from_json(text)) for text in y.tolist()], dtype=str)

    def remarks(self, predictions: Array) -> list[str]:
        return ["it spots nothing in any video"] * bool((predictions == NO_INTERVALS).all())

    def counts(self, labels: Array, predictions: Array) -> Array:
        """Give (videos, 3, columns): the hits, the true events and the spotted intervals, of each kind."""
        return np.array([_counted(self, str(true), str(own)) for true, own in zip(labels, predictions, strict=True)])

    def video_counts(self, true: Sequence[Interval], spotted: Sequence[Interval]) -> Array:
        """Give the `counts` of one video."""
        spotted = self.scored_intervals(spotted)
        sides = ([true[i] for i, _ in matches(true, spotted, self.overlap)], true, spotted)
        if not self.kinds:
            return np.array([[len(side)] for side in sides])
        return np.array([[sum(own.kind == kind for own in side) for kind in self.kinds] for side in sides])

    def scores_of_counts(self, counts: Array) -> dict[str, Array]:
        by_kind = counts[..., : len(self.kinds) or 1]
        each = {name: _f1(by_kind[..., column]) for column, name in enumerate(self._of_each_kind)}
        return {"f1": _f1(by_kind.sum(axis=-1)), **each}

    def pooled(self, labels: Array, predictions: Array) -> dict[str, float]:
        return self.scores_of_total(self.counts(labels, predictions).sum(axis=0))

    def scores_of_total(self, total: Array) -> dict[str, float]:
        """Give every score of the whole, from the sum of `counts`."""
        hits, true, spotted = self._spotting(total).tolist()
        scores = {name: float(value) for name, value in self.scores_of_counts(total).items()}
        scores |= {"precision": hits / max(spotted, 1), "recall": hits / max(true, 1)}
        return scores | {"tp": hits, "fp": spotted - hits, "fn": true - hits}

    def _spotting(self, counts: Array) -> Array:
        return counts[..., : len(self.kinds) or 1].sum(axis=-1)

    def beside(self, labels: Array, predictions: Array) -> dict[str, Array]:
        hits, true, spotted = self._spotting(self.counts(labels, predictions)).T
        return {"hits": hits, "spotted": spotted, "events": true}

    def scores(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        counts = self.counts(predictions["label"].to_numpy(), predictions["prediction"].to_numpy())
        scores: dict[ScoreName, float] = {}
        scores.update(self.scores_of_total(counts.sum(axis=0)).items())
        for dataset in predictions["dataset"].unique():
            own = self.scores_of_total(counts[(predictions["dataset"] == dataset).to_numpy()].sum(axis=0))
            scores |= {("dataset", dataset, name): value for name, value in own.items()}
        for kind, (hits, true, spotted) in zip(self.kinds, counts.sum(axis=0).T.tolist(), strict=False):
            named = {"tp": hits, "fp": spotted - hits, "fn": true - hits, "f1": 2 * hits / max(true + spotted, 1)}
            scores |= {("kind", kind, name): value for name, value in named.items()}
        return scores


@dataclass(frozen=True)
class NamedIntervals(Intervals):
    """Each interval has a class too. STRS is the F1 of spotting times the F1 of analysis.

    Analysis takes the hits whose true class is among `classes`. Its F1 is the harmonic mean of the mean precision and
    the mean recall over all those classes, which is not UF1. If the user has named the classes, it
    `learns_only_these`.
    """

    name = "named-intervals"
    noun = "intervals with a class"
    ranks_by = ranks_one_fold_by = "strs"
    titles: ClassVar[Mapping[str, str]] = {"strs": "STRS", **Intervals.titles, "analysis_f1": "Analysis F1"}

    classes: tuple[str, ...] = ()
    learns_only_these: bool = field(default=False, compare=False)

    @property
    def columns(self) -> dict[str, str]:  # type: ignore[override]
        return dict.fromkeys(["strs", "f1", *self._of_each_kind, "analysis_f1"], "high")

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"scored_classes": list(self.classes)}

    def for_events(self, events: Sequence[Interval]) -> Self:
        found = {name_key(event.label): event.label for event in events if event.label}
        if not found:
            raise InputError(
                "no event has a class, so none can be recognised. See the dataset's options for its labels."
            )
        if unknown := [name for name in self.classes if name_key(name) not in found]:
            raise InputError(f'classes: no event is "{unknown[0]}". {suggest(unknown[0], found.values())}')
        classes = {found[name_key(name)] for name in self.classes} or {event.label for event in events} - {""}
        if len(classes) < 2:
            raise InputError(f"two classes are needed, and only {some(sorted(classes))} is scored")
        ordered = tuple(sorted(classes, key=_class_order))
        return replace(super().for_events(events), classes=ordered, learns_only_these=bool(self.classes))

    def training_events(self, events: Iterable[Interval]) -> list[Interval]:
        return [own.replace(label=self._scored(own.label)) if self.learns_only_these else own for own in events]

    def _scored(self, label: str) -> str:
        return label if label in self.classes else ""

    def analysed(self, true: Sequence[Interval], spotted: Sequence[Interval]) -> list[tuple[str, str]]:
        """Give the true and the predicted class of each of a video's hits that analysis takes."""
        pairs = matches(true, spotted := self.scored_intervals(spotted), self.overlap)
        return [(true[i].label, spotted[j].label) for i, j in pairs if true[i].label in self.classes]

    def video_counts(self, true: Sequence[Interval], spotted: Sequence[Interval]) -> Array:
        """After those of the kinds comes a column for each class, which counts among the hits."""
        pairs = np.array(self.analysed(true, spotted), dtype=str).reshape(-1, 2, 1)
        meant, named = np.moveaxis(pairs == np.array(self.classes), 1, 0)
        return np.hstack([super().video_counts(true, spotted), np.stack([meant & named, meant, named]).sum(axis=1)])

    def scores_of_counts(self, counts: Array) -> dict[str, Array]:
        spotting, (precision, recall) = super().scores_of_counts(counts), self._analysis(counts)
        analysis = _share(2 * precision * recall, precision + recall)
        return {"strs": spotting["f1"] * analysis, **spotting, "analysis_f1": analysis}

    def scores_of_total(self, total: Array) -> dict[str, float]:
        precision, recall = map(float, self._analysis(total))
        return super().scores_of_total(total) | {"analysis_precision": precision, "analysis_recall": recall}

    def _analysis(self, counts: Array) -> tuple[Array, Array]:
        right, true, predicted = np.moveaxis(counts[..., -len(self.classes) :], -2, 0)
        return _share(right, predicted).mean(axis=-1), _share(right, true).mean(axis=-1)


@lru_cache(maxsize=2**14)
def _counted(target: Intervals, label: str, prediction: str) -> Array:
    """Tuning meets the same answer for a video in nearly every fold."""
    return target.video_counts(from_text(label), from_text(prediction))


def _share(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.inf)


def _f1(counts: Array) -> Array:
    return _share(2 * counts[..., 0], counts[..., 1] + counts[..., 2])


def _class_order(label: str) -> tuple[Any, str]:
    return natural_order(label), label
