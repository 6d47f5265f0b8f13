"""Part C of CAS(ME)³, which was filmed during a mock crime."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import ClassVar

from merbench import InputError, Sample
from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import Event, Scheme, keeping
from merbench.plugins.dataset.databases.long_videos import only_clips
from merbench.plugins.dataset.databases.tree import Tree, subject_number
from merbench.tables import Record, name_key

_CLASSES = {"negative": 99, "positive": 16, "surprise": 30, "others": 20}


@dataclass(frozen=True)
class CASME3C(Database):
    """The micro-expressions of CAS(ME)³ part C, at 30 fps, from a folder for each clip or from whole recordings.

    It has no apex. Its schemes for `labels` are "three-class" and "four-class". Spotting needs the whole recordings.

    Parameters
    ----------
    skip_events : bool
        Keep a long video without its impossible events, such as one that ends past the last frame.
    """

    title = "CAS(ME)³ part C"
    participants = "casme3-c"
    emotions = tuple(_CLASSES)
    counts: ClassVar[Mapping[str, int]] = {"clips": sum(_CLASSES.values())}
    schemes: ClassVar[Mapping[str, Scheme]] = {
        "three-class": keeping(_CLASSES, "negative", "positive", "surprise"),
        "four-class": keeping(_CLASSES, *sorted(_CLASSES)),
    }
    required = ("subject", "clip", "onset", "offset", "emotion")
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {"clip": ("count",)}
    usual_headings = ("sub", "count")
    filename = r"\d+"
    subject_format = "{:02}"
    frame_rate = 30
    first_frame = 0

    _: KW_ONLY
    skip_events: bool = False

    def videos(self) -> Iterator[Sample]:
        """Each subject's whole recording, also one without any event."""
        tree = self.tree()
        numbers = {path: int(name) for path, name in self.recording_names(tree).items() if name.isdigit()}
        if not numbers:
            raise InputError(only_clips(self.title, self.path, "01/color"))
        found = {path: (subject := self.subject_format.format(number), subject) for path, number in numbers.items()}
        return self._videos(self.events(tree), found, tree)

    @property
    def _skips_events(self) -> bool:
        return self.skip_events

    def event(self, record: Record) -> Event:
        """The expression in a `record`. It is named after its subject and its number, as in 01_2."""
        event = super().event(record)
        return replace(event, clip=f"{event.subject}_{name_key(event.clip)}", folder=event.subject)

    def recording_names(self, tree: Tree) -> dict[Path, str]:
        """For each recording of the `tree`: 1_2 for the clip in 01/2/color, and 1 for the recording in 01/color."""
        return {path: _name(tree.parts(path)[1:]) for path in tree.recordings}


def _name(parts: list[str]) -> str:
    *_, above, last = ["", "", *(parts[:-1] if parts[-1] == "color" else parts)]
    if last.isdigit() and (subject := subject_number(above)) is not None:
        return f"{subject}_{last}"
    if (subject := subject_number(last)) is not None:
        return str(subject)
    return last if re.fullmatch(r"\d+_\d+", last) else ""
