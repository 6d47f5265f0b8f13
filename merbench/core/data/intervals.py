"""One expression within a long video, and the two ways in which a video's expressions are written as text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

KINDS = ("micro", "macro")
# By the usual definition, a micro-expression takes no longer from its onset to its offset.
MICRO_SECONDS = 0.5
NO_INTERVALS = "none"


class Interval(tuple[float, float]):
    """The first and the last frame of one expression. It unpacks and compares as that pair.

    A dataset gives frames on the scale of the video's `times`. A spotter gets and gives indices into its frames.

    Parameters
    ----------
    onset, offset : number
        The numbers of the first and the last frame. Both belong to the interval.
    kind : "micro", "macro" or ""
        Whether it is a micro- or a macro-expression. It is empty if that isn't known.
    label : str
        Its class, if that is known.
    apex : number, optional
        The frame at which the expression is strongest.
    strength : float, optional
        How clearly a spotter saw it, on the spotter's own scale.
    scores : dict, optional
        A score for each class.

    Examples
    --------
    >>> event = Interval(10, 22, label="surprise")
    >>> first, last = event
    >>> last, event.kind_by_length(fps=30)
    (22, 'micro')
    """

    kind: str
    label: str
    apex: float | None
    strength: float | None
    scores: dict[str, float]

    def __new__(
        cls,
        onset: float,
        offset: float,
        *,
        kind: str = "",
        label: str = "",
        apex: float | None = None,
        strength: float | None = None,
        scores: Mapping[str, float] | None = None,
    ) -> Self:
        if kind not in ("", *KINDS):
            raise ValueError(f'the kind of an interval is "micro" or "macro", not {kind!r}')
        interval = super().__new__(cls, (onset, offset))
        interval.kind, interval.label, interval.apex = kind, str(label), apex
        interval.strength = None if strength is None else float(strength)
        interval.scores = {str(name): float(score) for name, score in (scores or {}).items()}
        return interval

    def __getnewargs__(self) -> tuple[float, float]:
        return self.onset, self.offset

    def __repr__(self) -> str:
        details = "".join(f", {name}={value!r}" for name, value in _details(self).items())
        return f"Interval({self.onset}, {self.offset}{details})"

    @classmethod
    def of(cls, pair: Iterable[float]) -> Interval:
        """Accept a plain pair in place of an `Interval`.

        Parameters
        ----------
        pair : Interval, or two numbers
            The onset and the offset. An `Interval` is returned as it is.
        """
        return pair if isinstance(pair, Interval) else cls(*pair)

    @property
    def onset(self) -> float:
        """The first frame."""
        return self[0]

    @property
    def offset(self) -> float:
        """The last frame."""
        return self[1]

    def replace(self, **changes: Any) -> Interval:
        """Give a copy with some fields changed.

        Parameters
        ----------
        **changes
            Any of the parameters of `Interval`.
        """
        fields: dict[str, Any] = {"onset": self.onset, "offset": self.offset, **vars(self), **changes}
        return Interval(**fields)

    def kind_by_length(self, fps: float) -> str:
        """Give "micro" if it takes up to half a second, and otherwise "macro".

        Parameters
        ----------
        fps : float
            The frames in one second.
        """
        # Rounded, since at 29.97 frames a second, 15 frames take a little longer.
        return "micro" if self.offset - self.onset <= round(MICRO_SECONDS * fps) else "macro"


def in_order(intervals: Iterable[Interval]) -> list[Interval]:
    """Sort them by time, and then by kind and class, so that no score depends on how they were listed."""
    return sorted(intervals, key=lambda own: (*own, own.kind, own.label))


def as_text(intervals: Iterable[Interval]) -> str:
    """Write what is scored of them, as result files do: ``[3, 9] [20, 31, "micro", "surprise"]``, or ``none``."""
    texts = []
    for interval in in_order(intervals):
        words = [interval.kind, interval.label][: 2 if interval.label else bool(interval.kind)]
        parts = [*(f"{end:.10g}" for end in interval), *(json.dumps(word, ensure_ascii=False) for word in words)]
        texts.append(f"[{', '.join(parts)}]")
    return " ".join(texts) or NO_INTERVALS


def from_text(text: str) -> list[Interval]:
    """Undo `as_text`, or raise `ValueError`."""
    listed = re.findall(r'\[(?:[^"\]]|"(?:[^"\\]|\\.)*")*\]', text)
    if (" ".join(listed) or NO_INTERVALS) != text:
        raise ValueError(f"{text[:60]!r} is no list of intervals")
    return [
        Interval(onset, offset, **dict(zip(("kind", "label"), words, strict=False)))
        for onset, offset, *words in map(json.loads, listed)
    ]


def as_json(intervals: Iterable[Interval]) -> str:
    """Write all that is known of them, for the cache."""
    return json.dumps([[*own, _details(own)] for own in intervals], default=lambda number: number.item())


def from_json(text: str) -> list[Interval]:
    """Undo `as_json`."""
    return [Interval(onset, offset, **details) for onset, offset, details in json.loads(text)]


def _details(interval: Interval) -> dict[str, Any]:
    return {name: value for name, value in vars(interval).items() if value not in (None, "", {})}
