"""SAMM and SAMM Long Videos."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from merbench import InputError, Sample
from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import (
    Event,
    Scheme,
    objective_schemes,
    with_emotions_of,
    with_objective_class,
    with_unique_names,
)
from merbench.plugins.dataset.databases.tree import Tree
from merbench.plugins.dataset.unit_labels import ACTION_UNITS
from merbench.tables import Record, kind_named, name_key

_NEGATIVE = ("anger", "contempt", "disgust", "fear", "sadness")
_KINDS = ("macro", "micro")
# The video and the offset of three macro-expressions that end past their videos. MEGC counts them among its 343.
_OVERRUNS = (("012_4", 1525), ("020_6", 5476), ("036_7", 8298))


@dataclass(frozen=True)
class SAMM(Database):
    """SAMM, at 200 fps. Its frames show more than the face, so put "face-crop" under preprocess.

    Its schemes for `labels` are "megc2019", "five-class", "objective" and "megc2018".
    """

    title = "SAMM"
    participants = "samm"
    emotions: ClassVar[tuple[str, ...]] = (*_NEGATIVE, "happiness", "other", "surprise")
    counts: ClassVar[Mapping[str, int]] = {"clips": 159, "subjects": 29}
    schemes: ClassVar[Mapping[str, Scheme]] = {
        "megc2019": Scheme(
            dict.fromkeys(_NEGATIVE, "negative") | {"happiness": "positive", "surprise": "surprise"},
            {"negative": 92, "positive": 26, "surprise": 15},
            subjects=28,
        ),
        "five-class": Scheme({name: name for name in ("anger", "contempt", "happiness", "other", "surprise")}, {}),
        **objective_schemes(),
    }
    # The coders named alternatives, and the authors of CD6ME chose among them by the optical flow.
    corrections: ClassVar[Mapping[tuple[str, str], str]] = {
        ("007_6_1", "(R6 or R12)+R15"): "12+15",
        ("007_6_5", "(R6 or R12)+R15"): "12+15",
        ("011_4_2", "L12 or L14"): "14",
        ("014_5_2", "R12 or R14"): "14",
        ("035_7_2", "R14A or 17A or 24A"): "14",
    }
    filename = r"\d{3}_\d+_\d+"
    subject_format = "{:03}"
    frame_rate = 200

    def event(self, record: Record) -> Event:
        event = super().event(record)
        return with_objective_class(event, record) if self.labels in ("objective", "megc2018") else event


@dataclass(frozen=True)
class SAMMLong(SAMM):
    """SAMM Long Videos, at 200 fps, for spotting.

    Its sheet has no emotions. In long videos, the micro-expressions get theirs from SAMM's own sheet, and `labels` may
    name a scheme of SAMM. The label of a clip is "micro" or "macro", unless `labels` asks for emotions.

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
        The kind of expression to take from the sheet.
    emotion_sheet : Path, optional
        SAMM's own sheet. By default it is used if it lies in `path`.
    """

    title = "SAMM Long Videos"
    emotions = (*SAMM.emotions, *_KINDS)
    required = ("subject", "clip", "onset", "apex", "offset", "type")
    usual_headings = ("subject", "filename", "type")

    expressions: Literal["micro", "macro", "all"] = "micro"
    _: KW_ONLY
    emotion_sheet: Path | None = None

    def published(self) -> Mapping[str, int]:
        return {} if self.labels else {"clips": {"micro": 159, "macro": 343, "all": 502}[self.expressions]}

    def videos(self) -> Iterator[Sample]:
        tree = self.tree()
        names = {path: name for path in tree.recordings if re.fullmatch(r"\d{3}_\d+", name := tree.name(path))}
        events = self._rows(tree)
        if self.labels is None or self._asks_for_emotions:
            events = self._with_emotions(events, tree)
        events = [replace(event, may_overrun=(event.folder, event.span.offset) in _OVERRUNS) for event in events]
        return self._videos(events, {path: (name[:3], name) for path, name in names.items()}, tree)

    def events(self, tree: Tree) -> list[Event]:
        events = self._rows(tree)
        if self._asks_for_emotions:
            events = [replace(own, emotion=own.emotion or own.kind) for own in self._with_emotions(events, tree)]
        return with_unique_names(events)

    @property
    def _asks_for_emotions(self) -> bool:
        if isinstance(self.labels, dict):
            return not set(map(name_key, self.labels)) <= set(_KINDS)
        return self.labels not in (None, ACTION_UNITS)

    def _rows(self, tree: Tree) -> list[Event]:
        """Give the expressions of its own sheet, each with its kind in place of an emotion."""
        events = []
        for record in self.records(tree):
            # Not SAMM's `event`, which may look for an objective class.
            event, kind = Database.event(self, record), kind_named(record.get("type"))
            if not kind:
                problem = f'{record.place}: its type is "{record.get("type")}", which is neither micro nor macro'
                event = replace(event, problem=problem)
            if self.expressions in (kind, "all") or not kind:
                events.append(replace(event, emotion=kind, kind=kind, folder=event.clip.rpartition("_")[0]))
        return events

    def _with_emotions(self, events: list[Event], tree: Tree) -> list[Event]:
        """Match by the clip's name, since the two sheets count frames differently."""
        scheme = self.labels if isinstance(self.labels, str) else None
        samm = SAMM(self.path, labels=scheme, encoding=self.encoding)
        if self.emotion_sheet:
            table = samm.read_sheet(self.emotion_sheet)
        else:
            try:
                table = tree.only_sheet(samm.read_sheet, "SAMM's own sheet", "emotion_sheet", samm.usual_headings)
            except InputError as error:
                if self._asks_for_emotions:
                    raise InputError(f"labels: the sheet of {self.title} has no emotions, and {error}") from None
                return [replace(event, emotion="") for event in events]
        return with_emotions_of(events, map(samm.event, table.records))
