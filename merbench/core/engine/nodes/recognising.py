"""Names the class of each spotted interval, with the graph that does so for clips."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench.core.cache.keys import make_key
from merbench.core.data.clips import Array
from merbench.core.data.errors import MethodError
from merbench.core.data.intervals import Interval, as_json, from_json
from merbench.core.engine.clip_jobs import ClipJob
from merbench.core.engine.fold_data import FoldData, FoldRows
from merbench.core.engine.nodes.per_clip import ClipSource
from merbench.core.engine.nodes.per_fold import FoldNode, Gather
from merbench.core.engine.stacks import Stack
from merbench.core.engine.video_rows import VideoRows
from merbench.core.methods.seeds import derive_seed
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import PreprocessorTraits
from merbench.core.targets.classes import CLASSES

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork


@dataclass(frozen=True, eq=False, kw_only=True)
class Recognise(FoldNode):
    """Its inputs are a fold's intervals, and its videos.

    Which clips are tested is known only once the spotter has answered. So this node cuts them, and runs the `chain` in
    a fold of its own: the training videos' annotated events against the spotted intervals.

    Attributes
    ----------
    chain : FoldNode
        The graph that names a clip's class.
    steps : tuple of Stage
        What works on the whole video before it is cut.
    """

    label, stored, remembered = "recognised", True, False

    chain: FoldNode
    steps: tuple[Stage[PreprocessorTraits], ...]

    @property
    def saves(self) -> bool:
        return self.chain.saves

    def settings(self) -> list[Any]:
        return [self.chain.signature]

    def own_stages(self) -> list[Stage[Any]]:
        return self.chain.stages()

    def cut(self, video: ClipSource, event: Interval) -> ClipSource:
        """Give the clip of one event."""
        return replace(
            video,
            name=f"{video.name}, frames {event.onset:.10g} to {event.offset:.10g}",
            own_steps=(*video.own_steps, *self.steps),
            span=(float(event.onset), float(event.offset)),
            apex=event.apex if event.apex is not None and event.onset < event.apex <= event.offset else None,
        )

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        spotted, videos, fold = work.value(job.inputs[0]), job.inputs[1].stack, job.fold
        assert isinstance(videos, VideoRows)
        taught = [(row, event) for row, text in enumerate(fold.y) for event in from_json(text) if event.label]
        by_video = list(map(from_json, spotted.outputs["predictions"]))
        found = [(row, interval) for row, own in enumerate(by_video) for interval in own]
        order = np.random.default_rng(derive_seed(fold.name)).permutation(len(found))
        if not found and not self.saves:
            return spotted
        clips = [self.cut(videos.jobs[fold.train[row]].clip, event) for row, event in taught]
        events = _fold_of_events(fold, taught, order)
        shortest = min(event.offset - event.onset for _, event in taught)
        # Methods expect a row to answer for, even where nothing was spotted.
        clips += [self.cut(videos.jobs[fold.test[row]].clip, _widened(own, shortest)) for row, own in found] or clips[
            :1
        ]
        stacks = {
            node.signature: _stack(node, clips, work, job.seed, videos.salt)
            for node in self.chain.walk()
            if isinstance(node, Gather)
        }
        named = self.chain.compute(work, job.on(self.chain, events, stacks, job.seed, scope=job.key))
        named.records.extend(spotted.records)
        answers = iter(_with_classes([interval for _, interval in found], named, events.classes, order))
        texts = [as_json(next(answers) for _ in own) for own in by_video]
        return replace(named, states=spotted.states | named.states, outputs={"predictions": np.array(texts, dtype=str)})


def _fold_of_events(fold: FoldRows, taught: Sequence[tuple[int, Interval]], order: Array) -> FoldRows:
    """The spotted intervals follow the annotated events, and are tested in that `order`."""
    if reason := CLASSES.unlearnable([event.label for _, event in taught]) if taught else "no event has a class.":
        raise MethodError(f"on its training side, {reason}")
    (y, classes), rows = CLASSES.encode([event.label for _, event in taught]), [row for row, _ in taught]
    subjects, domains = (_renumbered(codes[rows]) for codes in (fold.subjects, fold.domains))
    extra = sum(row >= len(fold.train) - fold.extra for row in rows)
    train, test = np.arange(len(y)), len(y) + (order if order.size else np.arange(1))
    return FoldRows(fold.name, CLASSES, train, test, y, classes, subjects, domains, fold.illustrated, extra=extra)


def _widened(interval: Interval, length: float) -> Interval:
    """The chain is known to cope only with clips as long as those that it learns from."""
    more = math.ceil(max(length - (interval.offset - interval.onset), 0) / 2)
    return interval.replace(onset=interval.onset - more, offset=interval.offset + more)


def _renumbered(codes: Array) -> Array:
    """Someone without an event leaves no gap."""
    return np.where(codes < 0, -1, np.unique(codes[codes >= 0]).searchsorted(codes))


def _stack(node: Gather, clips: Sequence[ClipSource], work: FoldWork, seed: int, salt: str) -> Stack:
    """What another fold or row has computed for an interval is read from the cache."""
    jobs = [ClipJob.of(node.source, clip, seed, work.workspace.device, salt) for clip in clips]
    for _, of_one_video in groupby(jobs, lambda job: job.group):
        shared: dict[Any, Any] = {}
        for job in of_one_video:
            job.run(work.workspace, shared)
    members = tuple(job.key for job in jobs)
    return Stack(make_key("stack", members), members, tuple(clip.name for clip in clips), node.source.stage)


def _with_classes(
    intervals: Sequence[Interval], named: FoldData, classes: Sequence[str], order: Array
) -> list[Interval]:
    scores = named.outputs.get("scores")
    return [
        interval.replace(
            label=classes[named.outputs["predictions"][row]],
            scores={} if scores is None else dict(zip(classes, scores[row], strict=True)),
        )
        for row, interval in zip(np.argsort(order), intervals, strict=True)
    ]
