"""The expressions that a database's sheet lists, and the schemes that sort them into classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from merbench.plugins.dataset.recordings import Span
from merbench.tables import Record, loose, name_key

ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII")


@dataclass(frozen=True)
class Event:
    """One expression. `folder` names the recording that holds it, if that isn't a folder of its own.

    `units` are its action units, as the sheet writes them. `kind` is "micro" or "macro". `may_overrun` marks a row of
    an official sheet that is known to end past its video.
    """

    subject: str
    clip: str
    emotion: str
    span: Span
    record: Record | None = None
    folder: str = ""
    note: str = ""
    problem: str = ""
    units: str = ""
    kind: str = "micro"
    may_overrun: bool = False


@dataclass(frozen=True)
class Scheme:
    """Emotions that `classes` lacks are left out, and so are the clips, SUBJECT/CLIP, that it is `without`."""

    classes: Mapping[str, str]
    published: Mapping[str, int]
    subjects: int | None = None
    without: tuple[str, ...] = ()


def objective_schemes() -> dict[str, Scheme]:
    """Classes I to VII follow from the action units. MEGC 2018 kept the first five."""
    return {"objective": Scheme({c: c for c in ROMAN}, {}), "megc2018": Scheme({c: c for c in ROMAN[:5]}, {})}


def keeping(published: Mapping[str, int], *emotions: str) -> Scheme:
    """The scheme that keeps those `emotions` as they are. `published` has the clips of each emotion."""
    return Scheme({name: name for name in emotions}, {name: published[name] for name in emotions})


def frame_number(record: Record, column: str) -> int:
    """The frame in that `column` of a `record`. SAMM's long videos have fractions, from averaging over coders."""
    text = record.get(column)
    return round(record.number(column)) if re.fullmatch(r"\d+[.,](\d|\d{4,})", text) else record.whole_number(column)


def with_unique_names(events: list[Event]) -> list[Event]:
    """The `events`, of which those whose name a sheet uses twice get their onset added to it."""
    times = Counter((event.subject, event.clip) for event in events)
    return [replace(e, clip=f"{e.clip}_{e.span.onset}") if times[e.subject, e.clip] > 1 else e for e in events]


def with_emotions_of(events: list[Event], others: Iterable[Event]) -> list[Event]:
    """The `events`, whose micro-expressions get the emotion of the clip of the same name among the `others`."""
    emotions = {loose(other.clip): other.emotion for other in others}
    named = []
    for event in events:
        # SAMM Long Videos uses the name 037_4_1 for a macro-expression too.
        emotion = emotions.get(loose(event.clip), "") if event.kind == "micro" else ""
        lacking = event.kind == "micro" and not emotion
        note = "A micro-expression has no row in the sheet of emotions, and so no class" if lacking else event.note
        named.append(replace(event, emotion=emotion, note=note))
    return named


def with_objective_class(event: Event, record: Record | None) -> Event:
    """The `event` with the objective class in that `record` as its emotion."""
    text = name_key(record.get("objective class")).upper() if record else ""
    name = dict(zip("1234567", ROMAN, strict=True)).get(text, text)
    return replace(event, emotion=name, problem=event.problem or ("" if name in ROMAN else "it has no objective class"))
