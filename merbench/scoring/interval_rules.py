"""Settles what is scored of two files of intervals: which kinds, and which classes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from merbench.core.data.errors import InputError, count, some
from merbench.core.data.identity import name_key
from merbench.core.data.intervals import KINDS, MICRO_SECONDS, Interval
from merbench.core.data.spellings import doubtful_names, one_spelling
from merbench.core.targets.intervals import Intervals, NamedIntervals
from merbench.scoring.joining import Pair
from merbench.tables import one_error

# The most frames that the baseline of MEGC 2020 takes for a micro-expression.
_LOG_LIMITS = {"samm-long": 105, "casme-sq": 16}


@dataclass(frozen=True)
class IntervalOptions:
    """The options of `merbench.score` that only intervals have. Each is None unless the user gives it.

    Parameters
    ----------
    overlap : float, optional
        The intersection over union at which an interval is a hit. By default, 0.5.
    kind : "micro" or "macro", optional
        Score only the expressions of that kind.
    fps : float, optional
        The frames in one second. A prediction without a type is then micro if it takes up to half a second.
    micro_frames : int, optional
        In place of `fps`: the most frames that such a prediction has if it is micro.
    """

    overlap: float | None = None
    kind: str | None = None
    fps: float | None = None
    micro_frames: int | None = None

    def __post_init__(self) -> None:
        if self.overlap is not None and not 0 < self.overlap <= 1:
            raise InputError(f"--overlap is {self.overlap}. It must be above 0, and at most 1.")
        if self.kind not in (None, *KINDS):
            raise InputError(f'--kind is "{self.kind}". Write micro or macro.')
        for name, value in (("--fps", self.fps), ("--micro-frames", self.micro_frames)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} is {value}. It must be above 0.")
        if self.fps and self.micro_frames:
            raise InputError("--fps and --micro-frames both say how long a micro-expression is. Give one.")

    def micro_limit(self, log_part: str) -> int | None:
        """Give the most frames of a micro-expression, or None if that isn't known.

        Parameters
        ----------
        log_part : str
            In an MEGC 2020 log, the database: "samm-long" or "casme-sq". It is empty for any other file.
        """
        if self.fps:
            return round(MICRO_SECONDS * self.fps) + 1
        return self.micro_frames or _LOG_LIMITS.get(log_part)


def settle_kinds(pairs: list[Pair], options: IntervalOptions, *, is_log: bool) -> list[str]:
    """Give the predictions their kinds, keep the true events that are scored, and return the notes."""
    kinds = {own.kind for pair in pairs for own in pair.video.intervals} - {""}
    if options.kind and options.kind not in kinds:
        cure = "Leave the option out." if kinds else "Give a --truth that has the column type."
        raise InputError(f"--kind: the truth calls no event {options.kind}. {cure}")
    untyped = [pair for pair in pairs if any(not own.kind for own in pair.spotted)]
    if not kinds:
        has_types = any(own.kind for pair in pairs for own in pair.spotted)
        note = "The truth doesn't say which events are micro and which macro, so any prediction may match any event"
        cure = ". For the challenge's scores, give its labels with --truth" * is_log
        return [note + cure] * bool(is_log or has_types or options.fps or options.micro_frames)
    limits = {pair.source: options.micro_limit(pair.source if is_log else "") for pair in untyped}
    notes = []
    if untyped and all(limits.values()):
        for pair in untyped:
            pair.spotted = [_by_length(own, limits[pair.source] or 0) for own in pair.spotted]
        if options.fps or options.micro_frames:
            rule = f"{options.micro_limit('')} frames" + (
                f" (half a second at {options.fps:g} fps)" if options.fps else ""
            )
        else:
            rule = " and ".join(f"{limit} frames in {name}" for name, limit in limits.items())
            rule += ", as in the baseline of MEGC 2020"
        notes.append(f"The predictions have no type, so one counts as micro up to {rule}")
    elif untyped and len(kinds) > 1:
        cure = "To tell them apart by length, give --fps or --micro-frames"
        if options.kind:
            notes.append(f"The predictions have no type, so all count as {options.kind}. {cure}")
        else:
            notes.append(f"The predictions have no type, so each may match a micro- or a macro-expression. {cure}")
            for pair in pairs:
                pair.video = replace(pair.video, intervals=[own.replace(kind="") for own in pair.video.intervals])
    for pair in pairs if options.kind else ():
        pair.video = replace(pair.video, intervals=[own for own in pair.video.intervals if own.kind == options.kind])
    if not options.kind and (others := [own for pair in pairs for own in pair.spotted if own.kind not in ("", *kinds)]):
        notes.append(
            f"The truth has no {others[0].kind}-expression, which leaves out {count(len(others), 'prediction')}"
        )
    return notes


def _by_length(interval: Interval, limit: int) -> Interval:
    return interval.replace(kind=interval.kind or ("micro" if interval.offset - interval.onset < limit else "macro"))


def settle_target(
    pairs: list[Pair], overlap: float, classes: Sequence[str], *, settled: bool
) -> tuple[Intervals, list[str]]:
    """Bring the classes to one spelling, and give the target and the notes. A run has `settled` its own names."""
    true = [own.label for pair in pairs for own in pair.video.intervals if own.label]
    predicted = [own.label for pair in pairs for own in pair.spotted if own.label]
    spelt = {name_key(label): name for labels in (predicted, true) for label, name in one_spelling(labels).items()}
    for pair in pairs:
        pair.video = replace(pair.video, intervals=_respelt(pair.video.intervals, spelt))
        pair.spotted = _respelt(pair.spotted, spelt)
    events = [own for pair in pairs for own in pair.video.intervals]
    if not events:
        raise InputError(f"{pairs[0].video.place}: the truth has no event in any video")
    known = {spelt[name_key(label)] for label in true}
    # A run that spots nothing has no predicted class, and its score is still STRS.
    has_predicted = bool(predicted) or (settled and not any(pair.spotted for pair in pairs))
    if classes and not (true and has_predicted):
        raise InputError(
            f"--classes needs emotions on both sides, and the {'predictions have' if true else 'truth has'} none"
        )
    if not classes and not (len(known) > 1 and has_predicted):
        reason = "The truth has fewer than two emotions" if predicted else "The predictions have no emotions"
        notes = [f"{reason}, so there is no STRS"] if predicted or len(known) > 1 else []
        return Intervals(overlap).for_events(events), notes
    if not classes and not settled:
        _refuse_doubtful_classes(pairs)
    target = NamedIntervals(overlap, classes=tuple(classes)).for_events(events)
    answered, notes = {spelt[name_key(label)] for label in predicted}, []
    if unknown := sorted(answered - known):
        listed = some(target.classes, 12)
        notes.append(f"No true event is {some(unknown)}, so that answer is always wrong. The classes are {listed}")
    times = Counter(own.label for own in events)
    if strays := [repr(name) for name in target.classes if times[name] == 1 and name not in answered]:
        notes.append(f"One true event is {some(strays)}, which is never predicted and lowers STRS. Is it misspelt?")
    return target, notes


def _respelt(intervals: list[Interval], spelt: dict[str, str]) -> list[Interval]:
    return [own.replace(label=spelt[name_key(own.label)]) if own.label else own for own in intervals]


def _refuse_doubtful_classes(pairs: list[Pair]) -> None:
    named = [own for pair in pairs for own in (*pair.video.intervals, *pair.spotted) if own.label]
    places = {own.label: f"a prediction for {pair.video.name}" for pair in reversed(pairs) for own in pair.spotted}
    places |= {own.label: f"an event of {pair.video.name}" for pair in reversed(pairs) for own in pair.video.intervals}
    if doubts := doubtful_names([own.label for own in named], "label").values():
        cure = " If it is right as it is, name the scored classes with --classes."
        raise one_error([doubt.message("label", places) + cure for doubt in doubts])
