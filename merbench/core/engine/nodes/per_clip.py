"""The nodes that run once for each clip. Nothing before them learns, and none of them sees a label."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from merbench.core.data.clips import Array, Clip, Flow, to_grey
from merbench.core.data.errors import InputError, MethodError
from merbench.core.data.samples import Form, loaded
from merbench.core.engine.nodes.base import Caller, Node
from merbench.core.engine.videos import frames_between, part_of
from merbench.core.experiment.contents import Content
from merbench.core.experiment.schema import Span
from merbench.core.methods import contracts
from merbench.core.methods.isolation.watching import Watched
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ExtractorTraits, FlowTraits, PreprocessorTraits, SpotterTraits, Traits

MAX_SEQUENCE_BYTES = 2**29


@dataclass(frozen=True, eq=False)
class ClipSource:
    """What a graph starts from for one clip. `name` is for messages, and no stage sees it.

    `own_steps` are those of its dataset, and `apex` is the annotated one. With a `span`, the clip is that part of a
    long video.
    """

    name: str
    form: Form
    content: object
    known: Content
    own_steps: tuple[Stage[PreprocessorTraits], ...] = ()
    apex: float | None = None
    fps: float | None = None
    span: tuple[float, float] | None = None

    @property
    def loader(self) -> Watched:
        return self.known.loader


class ApexFrame(NamedTuple):
    """An apex as an index into a clip's frames, and on the scale of its `times`."""

    frame: int
    time: float


@dataclass(frozen=True, eq=False)
class ClipNode(Node):
    """`noun` is what a dry run calls its results."""

    noun: ClassVar[str] = ""

    inputs: tuple[ClipNode, ...] = ()

    def for_clip(self, clip: ClipSource) -> ClipNode:
        """Give the node that does this one's work for that clip."""
        return self

    def compute(self, run: Caller, *values: Any) -> Any:
        """Make its result from those of its inputs. `run` calls its stage, if it has one."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Start(ClipNode):
    """A clip's content after its dataset's own steps."""

    label = "start"

    def for_clip(self, clip: ClipSource) -> ClipNode:
        node: ClipNode = Load(clip=clip)
        for stage in clip.own_steps:
            node = Preprocess((node,), stage)
        return Segment((node,), times=clip.span) if clip.span else node


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(ClipNode):
    label = "data"

    clip: ClipSource

    def settings(self) -> list[Any]:
        return [self.clip.known.digest, self.clip.loader.code.digest]

    def compute(self, run: Caller, *values: Any) -> Any:
        return contracts.content(self.clip.form, loaded(self.clip.content))


@dataclass(frozen=True, eq=False)
class Preprocess(ClipNode):
    label = "preprocess"

    def compute(self, run: Caller, *values: Any) -> Clip:
        clip = contracts.clip(run("process", *values))
        return clip if clip.stretches is not None else clip.replace(stretches=values[0].stretches)


@dataclass(frozen=True, eq=False)
class Spot(ClipNode):
    """With `unless_annotated`, its stage serves only the clips that have no annotated apex."""

    label, noun, stored = "spot", "apexes", True

    stage: Stage[SpotterTraits] | None = None
    unless_annotated: bool = False

    def settings(self) -> list[Any]:
        return [self.unless_annotated]

    def for_clip(self, clip: ClipSource) -> ClipNode:
        if self.unless_annotated and clip.apex is not None:
            return Annotated(self.inputs, time=float(clip.apex))
        return Spot(self.inputs, self.stage)

    def compute(self, run: Caller, *values: Any) -> ApexFrame:
        assert self.stage
        (clip,) = values
        frame = contracts.apex(run("spot", _as_seen(clip, colour=self.stage.traits.colour)), len(clip))
        return ApexFrame(frame, float(clip.times[frame]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotated(ClipNode):
    label = "annotated"

    time: float

    def settings(self) -> list[Any]:
        return [self.time]

    def compute(self, run: Caller, *values: Any) -> ApexFrame:
        # After a step that shortens the clip, the nearest frame may be the onset, which shows no motion.
        frame = 1 + int(np.abs(values[0].times[1:] - self.time).argmin())
        return ApexFrame(frame, float(values[0].times[frame]))


@dataclass(frozen=True, eq=False)
class WithApex(ClipNode):
    """A clip with its apex set, or with the frame so far `beside` that."""

    label = "with-apex"

    beside: int = 0

    def settings(self) -> list[Any]:
        return [self.beside]

    def compute(self, run: Caller, *values: Any) -> Clip:
        clip, apex = values
        return clip.replace(
            apex=int(np.clip(apex.frame + self.beside, 1, len(clip) - 1)) if self.beside else apex.frame
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Cut(ClipNode):
    """The frames of a span. One that has a single frame shows it twice, and so no motion."""

    label = "cut"

    span: Span

    def settings(self) -> list[Any]:
        return [self.span]

    def compute(self, run: Caller, *values: Any) -> Clip:
        (clip,) = values
        first, last = _ends(clip, self.span)
        kept = [*range(first, last + 1)] if last > first else [first, last]
        return part_of(clip, kept).replace(apex=None if clip.apex is None else clip.apex - first)


@dataclass(frozen=True, eq=False, kw_only=True)
class Segment(ClipNode):
    """The frames of a long video within `times`. As in `Cut`, a single frame is shown twice."""

    label = "segment"

    times: tuple[float, float]

    def settings(self) -> list[Any]:
        return list(self.times)

    def compute(self, run: Caller, *values: Any) -> Clip:
        (video,) = values
        if not (kept := frames_between(video.times, *self.times)):
            raise MethodError(
                "none of the interval's frames is left. A pipeline's preprocess works on the whole video, so list a "
                "step that changes the time axis under inputs.NAME.preprocess."
            )
        return part_of(video, kept if len(kept) > 1 else [kept[0]] * 2)


@dataclass(frozen=True, eq=False)
class EstimateFlow(ClipNode):
    """If it is `timed`, the executor calls the estimator once before, so that importing and compiling don't count."""

    label, noun, stored = "flow", "flows", True

    stage: Stage[FlowTraits] | None = None
    span: Span = "onset-apex"
    timed: bool = False

    def settings(self) -> list[Any]:
        return [self.span, self.timed]

    def compute(self, run: Caller, *values: Any) -> Flow:
        assert self.stage
        return _estimate(run, self.stage.traits, values[0], *_ends(values[0], self.span))


@dataclass(frozen=True, eq=False)
class EstimateSequence(ClipNode):
    """A flow to each frame, from the one before it or `from_onset`."""

    label, noun, stored = "sequence", "flow sequences", True

    stage: Stage[FlowTraits] | None = None
    from_onset: bool = False

    def settings(self) -> list[Any]:
        return [self.from_onset]

    def compute(self, run: Caller, *values: Any) -> list[Flow]:
        assert self.stage
        clip = values[0].copy()
        height, width = clip.frames[0].shape[:2]
        if (size := (len(clip) - 1) * height * width * 8) > MAX_SEQUENCE_BYTES:
            raise InputError(
                f"{len(clip) - 1} flows of {width}×{height} would take {size >> 20:,} MiB, and the limit is "
                f'{MAX_SEQUENCE_BYTES >> 20} MiB. Put "face-crop", "resize" or "tim" under preprocess.'
            )
        return [
            _estimate(run, self.stage.traits, clip, 0 if self.from_onset else t - 1, t) for t in range(1, len(clip))
        ]


@dataclass(frozen=True, eq=False)
class Postflow(ClipNode):
    label = "postflow"

    def compute(self, run: Caller, *values: Any) -> Flow | list[Flow]:
        (flows,) = values
        if not isinstance(flows, list):
            return contracts.flow(run("process", flows))
        for t in range(len(flows)):  # In place, since a sequence is large and no other node has this one.
            flows[t] = contracts.flow(run("process", flows[t]))
        return flows


@dataclass(frozen=True, eq=False)
class Extract(ClipNode):
    """A second input is the clip that a sequence of flows was made from.

    Extra fields have no stored strain, and a classifier could tell them from real ones by that alone. So beside them,
    the real ones' is dropped too: `derive_strain`.

    If it is `mirrored`, the extractor gets the mirror image. So whatever it computes is mirrored in the right way.
    """

    label, noun, stored = "features", "features", True

    stage: Stage[ExtractorTraits] | None = None
    derive_strain: bool = False
    mirrored: bool = False

    def settings(self) -> list[Any]:
        return [self.derive_strain, self.mirrored]

    def compute(self, run: Caller, *values: Any) -> Array:
        assert self.stage
        if self.mirrored:
            values = tuple(mirror_image(value, self.stage.traits) for value in values)
        (source, *filmed), colour = values, self.stage.traits.colour
        if isinstance(source, Clip):
            source = _as_seen(source, colour=colour)
        elif isinstance(source, Flow) and self.derive_strain:
            source = source.replace(strain=None)
        options = {"clip": _as_seen(filmed[0], colour=colour).copy()} if filmed else {}
        return contracts.features(run("extract", source, **options))


def mirror_image(value: Any, reader: Traits) -> Any:
    """Mirror a clip, a flow or a list of flows for the stage that reads it."""
    if isinstance(value, list):
        return [mirror_image(flow, reader) for flow in value]
    image = value.mirrored()
    if "landmarks" in reader.needs and value.landmarks is not None and image.landmarks is None:
        raise InputError(
            f"mirror: it isn't known which of {len(value.landmarks)} landmarks are left and right. Give 68 or 5."
        )
    return image


def _ends(clip: Clip, span: Span) -> tuple[int, int]:
    frames = {"onset": 0, "apex": clip.apex or 0, "offset": len(clip) - 1}
    first, last = span.split("-")
    return frames[first], frames[last]


def _estimate(run: Caller, traits: FlowTraits, clip: Clip, start: int, end: int) -> Flow:
    first, second = clip.frames[start], clip.frames[end]
    if not traits.colour:
        first, second = to_grey(first), to_grey(second)
    field = contracts.field(run("estimate", first, second), first.shape[:2])
    return Flow(field, landmarks=clip.landmarks, mask=clip.mask)


def _as_seen(clip: Clip, *, colour: bool) -> Clip:
    return clip if colour else clip.grey()
