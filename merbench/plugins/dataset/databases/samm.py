"""SAMM and SAMM Long Videos."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from merbench import Sample
from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import (
    Event,
    Scheme,
    objective_schemes,
    with_objective_class,
    with_unique_names,
)
from merbench.plugins.dataset.databases.tree import Tree
from merbench.tables import Record, name_key

_NEGATIVE = ("anger", "contempt", "disgust", "fear", "sadness")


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
    """SAMM Long Videos, for interval-spotting: its "micro" or "macro" `expressions`, or "all".

    Its sheet has no emotions, so under other protocols the label is "micro" or "macro".

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
    """

    title = "SAMM Long Videos"
    emotions = ("macro", "micro")
    schemes: ClassVar[Mapping[str, Scheme]] = {}
    required = ("subject", "clip", "onset", "apex", "offset", "type")
    usual_headings = ("subject", "filename", "type")

    expressions: Literal["micro", "macro", "all"] = "micro"

    def published(self) -> Mapping[str, int]:
        return {} if self.labels else {"clips": {"micro": 159, "macro": 343, "all": 502}[self.expressions]}

    def videos(self) -> Iterator[Sample]:
        tree = self.tree()
        names = {path: name for path in tree.recordings if re.fullmatch(r"\d{3}_\d+", name := tree.name(path))}
        return self._videos(self.events(tree), {path: (name[:3], name) for path, name in names.items()}, tree)

    def events(self, tree: Tree) -> list[Event]:
        events = []
        for record in self.records(tree):
            event, kind = self.event(record), name_key(record.get("type"))[:5]
            if kind not in self.emotions:
                problem = f'{record.place}: its type is "{record.get("type")}", which is neither micro nor macro'
                event = replace(event, problem=problem)
            if self.expressions in (kind, "all") or kind not in self.emotions:
                events.append(replace(event, emotion=kind, folder=event.clip.rpartition("_")[0]))
        return with_unique_names(events)
