"""Adds pictures to the rows: the flows of one clip, and the two domains before and after adaptation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from merbench.core.cache.code import code_of
from merbench.core.cache.keys import make_key
from merbench.core.cache.store import Cache, Stored
from merbench.core.data.clips import Array, Flow
from merbench.core.data.context import Records
from merbench.core.engine.clip_jobs import ClipJob
from merbench.core.engine.graph import features_of
from merbench.core.engine.nodes.per_clip import EstimateFlow
from merbench.core.engine.packing import unpack
from merbench.core.engine.planner import Planner
from merbench.core.evaluation.outcomes import Outcome
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.targets.base import MeasuredTarget

if TYPE_CHECKING:
    from merbench.core.results.files import Results
    from merbench.core.results.outbox import PendingRun

MAX_FLOWS = 8


class Illustrator(Protocol):
    """Draws PNG files, and writes the report. The runner knows nothing of how things look."""

    def report(self, results: Results) -> str:
        """A page of HTML."""

    def title(self, row: Mapping[str, Any], details: str) -> str:
        """The name and the marks of a `row`, which is given as the leaderboard has it, and then the `details`."""

    def row(self, pending: PendingRun) -> dict[str, bytes]: ...

    def flows(self, flows: Mapping[str, Flow], clip: str) -> bytes: ...

    def components(self, flow: Flow, title: str) -> bytes: ...

    def domains(self, views: Mapping[str, Array], source: Array, target: Array, title: str) -> bytes: ...


def add_domain_pictures(outcomes: Sequence[Outcome], labels: Array, illustrator: Illustrator) -> None:
    for outcome in outcomes:
        if outcome.points:
            split, row = outcome.row.task.splits[0], outcome.row
            title = illustrator.title({**row.identity, **outcome.marks}, split.name)
            picture = illustrator.domains(outcome.points, labels[split.train], labels[split.test], title)
            outcome.reports["first fold"] = Records(figures={"domains": picture})


def add_flow_pictures(outcomes: Sequence[Outcome], planner: Planner, cache: Cache, illustrator: Illustrator) -> None:
    """The clip is the first. Only flows that the run has cached are shown, so no estimator is called for a picture."""
    jobs: dict[Outcome, ClipJob] = {}
    for outcome in outcomes:
        if not outcome.row.variant.members and (job := _first_flow(next(outcome.row.variant.pipelines()), planner)):
            jobs[outcome] = job
    distinct = list({job.key: job for job in jobs.values()}.values())[:MAX_FLOWS]
    stored = {job.key: entry for job in distinct if (entry := cache.get(job.key))}
    if not stored:
        return
    sample, names = planner.study.samples[0], _names([job for job in distinct if job.key in stored])
    clip = f"{sample.id} ({sample.label}{', synthetic' * sample.synthetic})"
    flows, code = {key: unpack(entry) for key, entry in stored.items()}, code_of(type(illustrator)).digest

    def drawn(draw: Callable[[], bytes], *parts: object) -> bytes:
        key = make_key("pictures", code, clip, parts)
        if (entry := cache.get(key)) is None:
            cache.put(key, entry := Stored({}, Records(figures={"picture": draw()})))
        return entry.records.figures["picture"]

    together = {"flows": drawn(partial(illustrator.flows, {names[key]: flows[key] for key in flows}, clip), names)}
    own = {
        key: drawn(partial(illustrator.components, flows[key], f"{names[key]} on {clip}"), key, names[key])
        for key in flows
    }
    for outcome, job in jobs.items():
        if job.key in own:
            outcome.reports["first clip"] = Records(figures=together | {"components": own[job.key]})


def _first_flow(pipeline: Pipeline, planner: Planner) -> ClipJob | None:
    """The first flow that is estimated on the first clip."""
    target, seed = planner.study.target, planner.study.experiment.seeds[0]
    for part in () if target.on_videos else pipeline.inputs:
        node = planner.measured(pipeline)[0] if isinstance(target, MeasuredTarget) else features_of(part)
        for flow in (own for own in node.walk() if isinstance(own, EstimateFlow)):
            return planner.first_clip(flow, part.view, seed)
    return None


def _names(jobs: list[ClipJob]) -> dict[str, str]:
    names = [job.stages()[-1].name for job in jobs]
    return {
        job.key: name if names.count(name) == 1 else f"{name} ({names[: i + 1].count(name)})"
        for i, (job, name) in enumerate(zip(jobs, names, strict=True))
    }
