"""SMIC, and its extended release."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from merbench import InputError, Sample
from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import Event, Scheme
from merbench.plugins.dataset.databases.tree import Tree
from merbench.plugins.dataset.recordings import Span
from merbench.tables import Table, name_key

_CLASSES = {"ne": "negative", "po": "positive", "sur": "surprise"}
_CLIP = r"s(\d+)_(ne|po|sur)_(\d+)"


def _cameras(parts: list[str]) -> set[str]:
    """The one that a path names last."""
    named = ({word.upper() for word in re.split(r"[\W_]+", part)} & {"HS", "VIS", "NIR"} for part in reversed(parts))
    return next(filter(None, named), set())


@dataclass(frozen=True)
class SMIC(Database):
    """SMIC, as one of its three cameras filmed it. It has no sheet, no apex frames and no action units.

    The schemes "megc2019", "zhang", "cdmer" and "three-class" all keep its three classes.

    Parameters
    ----------
    sheet : Path, optional
        SMIC has no sheet, since its folders name the classes. So this option is refused.
    camera : "HS", "VIS" or "NIR"
        The camera whose clips are read: "HS" is the high-speed one at 100 fps. "VIS" (visible light) and "NIR" (near
        infrared) have 25 fps.
    units : list of int, optional
        SMIC has no action units, so this option is refused.
    """

    title = "SMIC"
    participants = "smic"
    emotions = tuple(_CLASSES.values())
    schemes: ClassVar[Mapping[str, Scheme]] = dict.fromkeys(
        ("megc2019", "zhang", "cdmer", "three-class"), Scheme({name: name for name in _CLASSES.values()}, {})
    )
    has_action_units = False
    filename = _CLIP
    subject_format = "s{:02}"

    camera: Literal["HS", "VIS", "NIR"] = "HS"

    @property
    def source(self) -> str:
        return self.title.lower() + ("" if self.camera == "HS" else f"-{self.camera.lower()}")

    @property
    def fps(self) -> float:
        return 100 if self.camera == "HS" else 25

    def published(self) -> Mapping[str, int]:
        subjects, classes = (16, (70, 51, 43)) if self.camera == "HS" else (8, (23, 28, 20))
        counts = {f"class {name}": count for name, count in zip(self.emotions, classes, strict=True)}
        return {} if isinstance(self.labels, dict) else {"clips": sum(classes), "subjects": subjects, **counts}

    def fits(self, event: Event, parts: list[str]) -> bool:
        return _cameras(parts) <= {self.camera} and not any(re.fullmatch(r"non\W?_?micro", part) for part in parts)

    def events(self, tree: Tree) -> list[Event]:
        if self.sheet:
            raise InputError("sheet: SMIC has none, since its folders name the classes. Remove this option.")
        events: dict[str, Event] = {}
        for path, event in self._named(tree):
            parts = tree.parts(path)
            # A video beside a folder of frames adds no clip, and its place says less about the class.
            if self.fits(event, parts) and (parts[-2] in self.emotions or event.clip not in events):
                events[event.clip] = replace(event, emotion=parts[-2]) if parts[-2] in self.emotions else event
        if not events:
            others = sorted(set().union(*(_cameras(tree.parts(path)) for path, _ in self._named(tree))))
            cure = f'It has {" and ".join(others)}, so set camera = "{others[0]}".' if others else "Give SMIC's folder."
            raise InputError(f"there are no {self.camera} clips, such as s1_ne_01, under {self.path}. {cure}")
        return [events[clip] for clip in sorted(events)]

    def _named(self, tree: Tree) -> Iterator[tuple[Path, Event]]:
        for path in tree.recordings:
            if match := re.fullmatch(_CLIP, name_key(tree.name(path))):
                subject = self.subject_format.format(int(match[1]))
                yield path, Event(subject, f"{subject}_{match[2]}_{match[3]}", _CLASSES[match[2]], Span())


@dataclass(frozen=True)
class SMICE(SMIC):
    """SMIC-E, whose clips last seconds. Under interval-spotting every expression counts, elsewhere each clip's first.

    Parameters
    ----------
    sheet : Path, optional
        The annotation sheet, which gives the onset and the offset in each clip. By default it is found in `path`.
    """

    title = "SMIC-E"
    required = ("subject", "clip", "onset", "offset", "emotion")
    usual_headings = ("subject", "filename", "onsetf")

    def published(self) -> Mapping[str, int]:
        return {} if isinstance(self.labels, dict) else {"clips": 157 if self.camera == "HS" else 71}

    def videos(self) -> Iterator[Sample]:
        tree = self.tree()
        events = [replace(event, span=span) for event in self.events(tree) for span in _spans(event)]
        found = {path: (e.subject, e.clip) for path, e in self._named(tree) if self.fits(e, tree.parts(path))}
        return self._videos(events, found, tree)

    def read_sheet(self, path: Path, sheet_name: str = "") -> Table:
        table = super().read_sheet(path, self.camera)
        if not _cameras([table.records[0].sheet.name]) <= {self.camera}:
            raise InputError(f"{path} has no sheet for the camera {self.camera}")
        return table

    def events(self, tree: Tree) -> list[Event]:
        events = [self.event(record) for record in self.records(tree)]
        names = [re.sub(r"^s\d+", event.subject, name_key(event.clip)) for event in events]
        return [replace(event, clip=name, folder=name) for event, name in zip(events, names, strict=True)]


def _spans(event: Event) -> list[Span]:
    """The third interval's columns mostly hold left-over numbers, so it counts only if it follows the second."""
    record, spans = event.record, [event.span]
    for n in (2, 3):
        if record and record.known(f"onset{n}f") and record.known(f"offset{n}f"):
            onset, offset = record.whole_number(f"onset{n}f"), record.whole_number(f"offset{n}f")
            if n == 2 or (spans[-1].offset or 0) < onset < offset:
                spans.append(Span(onset, None, offset))
    return spans
