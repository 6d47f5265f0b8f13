"""Carries out a clip's steps, from the last cached one onwards."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache

from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array, Clip, Flow, LazyFrames, to_grey
from merbench.core.data.context import Records
from merbench.core.data.errors import DataError, InputError, MethodError, describe
from merbench.core.data.samples import loaded
from merbench.core.engine.clip_steps import Step
from merbench.core.engine.workspace import Running, Workspace
from merbench.core.methods import contracts
from merbench.core.methods.isolation.memory import StateKept
from merbench.core.methods.isolation.watching import Watched, Watcher

FRAME_MEMORY_BYTES = 256 * 2**20
MAX_SEQUENCE_BYTES = 2**29
_FLOW_PARTS = ("field", "strain", "landmarks", "mask")
_WORTH_STORING = ("flow", "sequence", "features", "intervals")


@dataclass(frozen=True)
class ClipJob:
    """Makes sure that the result of one step is in the cache. `clip` is a name for messages; no stage sees it."""

    step: Step
    clip: str

    @property
    def key(self) -> str:
        return self.step.key

    @property
    def group(self) -> str:
        return self.step.root

    @property
    def divisible(self) -> bool:
        return False

    @property
    def title(self) -> str:
        return f"{' → '.join(stage.title for stage in self.step.stages()) or 'loading'} on clip {self.clip}"

    def run(self, workspace: Workspace, shared: dict[Any, Any]) -> None:
        work: ClipWork = shared.setdefault(self.group, ClipWork(workspace))
        try:
            work.result(self.step, store=True)
        except DataError as error:
            raise DataError(f"{self.clip}: {error}") from None
        except MethodError as error:
            raise MethodError(f"{error} (on clip {self.clip})", error.details) from None


@dataclass
class Result:
    """`reports` are kept apart until they are stored, since a lazy step may report as its frames are read."""

    value: Any
    reports: list[Records]
    seconds: float = 0.0


class ClipWork:
    """The steps of one clip. Pipelines that begin alike share those results, and the decoded frames."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._results: dict[Step, Result] = {}
        self._in_cache: set[Step] = set()
        self._frames: LRUCache[tuple[str, int], Array] = LRUCache(FRAME_MEMORY_BYTES, lambda frame: frame.nbytes)

    def result(self, step: Step, *, store: bool = False) -> Result:
        store = store or step.operation in _WORTH_STORING
        if step not in self._results:
            if store and step.operation != "spot" and (stored := self._workspace.cache.get(step.key)):
                self._results[step] = Result(unpack(stored), [stored.records], float(stored.arrays["seconds"]))
                self._in_cache.add(step)
            else:
                try:
                    self._results[step] = self._computed(step)
                except StateKept:
                    self._results[step] = self._computed(step)
        if store:
            self._store(step, self._results[step])
        # A sequence of flows is large, so the next step gets the only copy, and another step reads the cache again.
        return self._results.pop(step) if isinstance(self._results[step].value, list) else self._results[step]

    def _computed(self, step: Step) -> Result:
        parent = self.result(step.parent) if step.parent else Result(None, [])
        result = Result(None, [*parent.reports, Records()], parent.seconds)
        result.value = getattr(self, f"_{step.operation}")(step, parent.value, result)
        return result

    def _store(self, step: Step, result: Result) -> None:
        if step not in self._in_cache:
            records = Records()
            for report in result.reports:
                records.extend(report)
            arrays = _pack(result.value) | {"seconds": np.array(result.seconds)}
            self._workspace.cache.put(step.key, Stored(arrays, records))
            self._in_cache.add(step)

    def _load(self, step: Step, _: None, result: Result) -> Any:
        form, content, loader = step.argument
        reading = partial(_reading, self._workspace.watcher, loader, result.reports[-1], _blamed_on_data)
        with reading():
            value = loaded(content)
            if form == "clip":
                return self._guarded(contracts.clip(value), step, reading)
            return contracts.flow(value) if form == "flow" else contracts.features(value)

    def _preprocess(self, step: Step, clip: Clip, result: Result) -> Clip:
        with self._running(step, result) as run:
            reading = partial(
                _reading, self._workspace.watcher, run.stage.watched, result.reports[-1], run.stage.blamed
            )
            return self._guarded(contracts.clip(run("process", _copy(clip))), step, reading)

    def _annotate(self, step: Step, clip: Clip, result: Result) -> Clip:
        # After a step that shortens the clip, the nearest frame may be the onset, which shows no motion.
        return clip.replace(apex=1 + int(np.abs(clip.times[1:] - step.argument).argmin()))

    def _spot(self, step: Step, clip: Clip, result: Result) -> Clip:
        if stored := self._workspace.cache.get(step.key):
            result.reports = [stored.records]
            self._in_cache.add(step)
            return clip.replace(apex=int(stored.arrays["apex"]))
        with self._running(step, result) as run:
            result.value = clip.replace(apex=contracts.apex(run("spot", _as_seen_by(run, clip)), len(clip)))
        self._store(step, result)
        return result.value

    def _intervals(self, step: Step, clip: Clip, result: Result) -> Array:
        with self._running(step, result) as run:
            return clip.times[contracts.intervals(run("intervals", _as_seen_by(run, clip)), len(clip))]

    def _beside(self, step: Step, clip: Clip, result: Result) -> Clip:
        return clip.replace(apex=int(np.clip(clip.apex + step.argument, 1, len(clip) - 1)))

    def _flow(self, step: Step, clip: Clip, result: Result) -> Flow:
        assert clip.apex is not None
        with self._running(step, result) as run:
            if step.argument and run.stage not in self._workspace.warmed_up:
                # The first call imports and compiles, which would swamp the time of the estimate.
                with self._running(step, Result(None, [Records()])) as rehearsal:
                    _estimate(rehearsal, clip, 0, clip.apex)
                self._workspace.warmed_up.add(run.stage)
            flow, result.seconds = _estimate(run, clip, 0, clip.apex)
        return flow

    def _sequence(self, step: Step, clip: Clip, result: Result) -> list[Flow]:
        with self._running(step, result) as run:
            height, width = clip.frames[0].shape[:2]
            if (size := (len(clip) - 1) * height * width * 8) > MAX_SEQUENCE_BYTES:
                raise InputError(
                    f"{len(clip) - 1} flows of {width}×{height} would take {size >> 20:,} MiB, and the limit is "
                    f'{MAX_SEQUENCE_BYTES >> 20} MiB. Put "face-crop", "resize" or "tim" under preprocess.'
                )
            clip = _copy(clip)
            return [_estimate(run, clip, 0 if step.argument else t - 1, t)[0] for t in range(1, len(clip))]

    def _postflow(self, step: Step, flow: Flow | list[Flow], result: Result) -> Flow | list[Flow]:
        with self._running(step, result) as run:
            if isinstance(flow, list):
                for t in range(len(flow)):
                    flow[t] = contracts.flow(run("process", copy.deepcopy(flow[t])))
                return flow
            return contracts.flow(run("process", copy.deepcopy(flow)))

    def _features(self, step: Step, source: Clip | Flow | list[Flow], result: Result) -> Array:
        if step.argument and isinstance(source, Flow):
            source = source.replace(strain=None)
        with self._running(step, result) as run:
            given = _as_seen_by(run, source) if isinstance(source, Clip) else source
            given = copy.deepcopy(given) if isinstance(given, Flow) else given
            options = {"clip": _as_seen_by(run, self._filmed(step))} if run.stage.traits.takes_clip else {}
            return contracts.features(run("extract", given, **options))

    def _filmed(self, step: Step) -> Clip:
        """The clip that a sequence of flows was made from."""
        assert step.parent
        return self.result(step.parent).value if step.operation == "sequence" else self._filmed(step.parent)

    def _running(self, step: Step, result: Result) -> AbstractContextManager[Running]:
        assert step.stage
        return self._workspace.running(
            step.stage, step.seed, step.root, result.reports[-1], in_fold=False, private=True
        )

    def _guarded(self, clip: Clip, step: Step, blamed: Callable[[], AbstractContextManager[None]]) -> Clip:
        """Check each frame as it is read, remember it, and hand out copies, so that no stage can spoil another's."""
        size: tuple[int, ...] | None = None
        # Through `self` this would be a cycle, and every clip's frames would stay until the next full collection.
        remembered = self._frames

        def read(t: int) -> Array:
            nonlocal size
            frame = remembered.get((step.key, t))
            if frame is None:
                with blamed():
                    frame = contracts.frame(clip.frames[t], size)
                size = frame.shape[:2]
                if frame.nbytes < FRAME_MEMORY_BYTES:
                    remembered[step.key, t] = frame = frame.copy()
            return frame.copy()

        return clip.replace(frames=LazyFrames(len(clip), read), apex=None)


def unpack(stored: Stored) -> Any:
    """Features, a flow, a list of flows, or a spotted apex on the scale of the clip's `times`."""
    arrays = stored.arrays
    if "features" in arrays:
        return arrays["features"]
    if "apex" in arrays:
        return float(arrays["time"])

    def flow(prefix: str) -> Flow:
        return Flow(**{part: arrays[prefix + part] for part in _FLOW_PARTS if prefix + part in arrays})

    return [flow(f"{t} ") for t in range(int(arrays["length"]))] if "length" in arrays else flow("")


def _pack(value: Clip | Flow | Sequence[Flow] | Array) -> dict[str, Array]:
    if isinstance(value, np.ndarray):
        return {"features": value}
    if isinstance(value, Clip):
        return {"apex": np.array(value.apex), "time": np.array(value.times[value.apex])}
    if isinstance(value, Flow):
        return {part: np.asarray(array) for part in _FLOW_PARTS if (array := getattr(value, part)) is not None}
    flows = {f"{t} {part}": array for t, flow in enumerate(value) for part, array in _pack(flow).items()}
    return flows | {"length": np.array(len(value))}


def _estimate(run: Running, clip: Clip, start: int, end: int) -> tuple[Flow, float]:
    first, second = clip.frames[start], clip.frames[end]
    if not run.stage.traits.colour:
        first, second = to_grey(first), to_grey(second)
    began = time.perf_counter()
    field = run("estimate", first, second)
    seconds = time.perf_counter() - began
    return Flow(contracts.field(field, first.shape[:2]), landmarks=clip.landmarks, mask=clip.mask), seconds


def _copy(clip: Clip) -> Clip:
    return clip.replace(**{part: copy.copy(getattr(clip, part)) for part in ("landmarks", "mask", "times")})


def _as_seen_by(run: Running, clip: Clip) -> Clip:
    return _copy(clip if run.stage.traits.colour else clip.grey())


@contextmanager
def _reading(
    watcher: Watcher, watched: Watched, records: Records, blamed: Callable[[], AbstractContextManager[None]]
) -> Iterator[None]:
    """Frames are made as they are read, so the code that makes them runs long after its own call."""
    with blamed(), watcher.recording(watched, records):
        yield


@contextmanager
def _blamed_on_data() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DataError(describe(error)) from None
