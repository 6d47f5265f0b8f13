"""A trained pipeline, applied to new clips."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from merbench.core.cache.store import Cache
from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.errors import InputError, MethodError, suggest
from merbench.core.data.intervals import Interval
from merbench.core.data.model_files import SavedModel
from merbench.core.data.progress import Progress
from merbench.core.data.samples import Sample
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.fold_data import FoldRows
from merbench.core.engine.fold_jobs import FoldJob, FoldWork, gathers
from merbench.core.engine.graph import Compiler, apex_of, features_of
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.nodes.per_clip import ClipNode, ClipSource
from merbench.core.engine.nodes.per_fold import FoldNode
from merbench.core.engine.nodes.predicting import MeanScores
from merbench.core.engine.stacks import GivenRows
from merbench.core.engine.videos import frames_between, part_of
from merbench.core.engine.workspace import Workspace
from merbench.core.experiment.clip_lengths import check_is_one_expression
from merbench.core.experiment.contents import Content
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.methods.registry import Registry
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.classes import CLASSES
from merbench.core.targets.known import stored_target
from merbench.core.workflows.inspect import Preview, preview
from merbench.core.workflows.saved_stages import SavedStages
from merbench.core.workflows.spot import (
    FRAME_BYTES,
    Recording,
    Timeline,
    finds_faces,
    following,
    large_enough,
    spotter_of,
)

_FORMS = {"clip": "frames", "flow": "a flow field", "features": "features"}

NewContent = Clip | Flow | Array


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one clip.

    Attributes
    ----------
    label : str
        The predicted class, or action units such as ``4+7``.
    scores : dict
        A score for each class. They rank the classes, and are no calibrated probabilities.
    apex : float or None
        The apex frame that was used, on the scale of the clip's `times`.
    preview : Preview or None
        What a picture of the clip shows, if one was asked for.
    """

    label: str
    scores: dict[str, float]
    apex: float | None
    preview: Preview | None = None


@dataclass(frozen=True)
class _SavedInput:
    """An input with the node of its features, and what its training clips looked like."""

    part: Input
    features: ClipNode
    form: str
    frame_size: list[int] | None
    shape: tuple[int, ...]


class Model:
    """A trained pipeline, which can be saved and used on new clips. `merbench.fit` and `merbench.load_model` give one.

    Attributes
    ----------
    header : dict
        What it was trained on.
    forms : dict
        For each view that it reads, whether that holds a "clip", a "flow" or "features". The clip's own content has
        an empty name.
    """

    def __init__(self, saved: SavedModel, registry: Registry, *, allow_changed_code: bool = False) -> None:
        self.header = saved.header
        self._saved, self._cache = saved, Cache(Path(os.devnull), read_only=True)
        self._stages = SavedStages(registry, self._cache, allow_changed_code=allow_changed_code)
        target, whole = stored_target(self.header), self.header.get("spotting")
        self._target = target if isinstance(target, TrainedTarget) else CLASSES
        self._spotting = Input.of(self._stages.of(whole)) if whole else Input()
        self._inputs: list[_SavedInput] = []
        self._graph = self._compiled(self.header, "") if {"stages", "ensemble"} & self.header.keys() else None
        self.forms = {own.part.view: own.form for own in self._inputs}

    def save(self, path: str | Path) -> None:
        """Write the model to a file.

        Parameters
        ----------
        path : path
            A file that is there is replaced only if it is a model too.
        """
        self._saved.write(Path(path).expanduser())

    def predict(
        self,
        content: NewContent,
        *,
        views: Mapping[str, NewContent] | None = None,
        cropped: bool = False,
        picture: bool = False,
    ) -> Prediction:
        """Find the face in a clip, and then its apex and its class.

        Parameters
        ----------
        content : Clip, Flow or array
            In the form that the model was trained on.
        views : dict, optional
            The clip's content in each other view that the model reads.
        cropped : bool
            The frames show just a face, so none is looked for.
        picture : bool
            Also give a `preview`.

        Returns
        -------
        Prediction

        Raises
        ------
        InputError
            If the clip is far longer than the expressions that the model was trained on. `spot` takes such a video.
        """
        if self._graph is None:
            raise InputError("the model finds expressions in long videos. Add --spot (in Python: model.spot).")
        samples = self._samples({"": content, **(views or {})})
        if isinstance(content, Clip):
            check_is_one_expression(content, self.header.get("longest"))
        sources = [self._source(own, samples[own.part.view], cropped=cropped) for own in self._inputs]
        return self._predicted(samples, sources, picture=picture)

    def spot(
        self,
        video: Clip,
        *,
        cropped: bool = False,
        spotter: str | None = None,
        settings: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
    ) -> Timeline:
        """Follow the face through a whole recording, find its expressions, and name the class of each.

        Parameters
        ----------
        video : Clip
            It needs its `fps`. Lazy frames are never all in memory.
        cropped : bool
            The frames show just a face, so none is looked for.
        spotter : str, optional
            One that learns nothing. By default, the model's own or, for a model of clips, region-flow.
        settings : dict, optional
            Parameters of the spotter, such as its threshold.
        progress : Progress, optional
            What shows the progress bars.

        Returns
        -------
        Timeline
        """
        self._check_takes_video(video)
        if spotter and self._graph is None and self.header["classes"]:
            raise InputError("the model's own spotter names its classes, so no other can take its place")
        finder = spotter_of(self._stages, self._spotting.spotter, spotter, settings or {})
        whole = self.header.get("spotting")
        size = whole["frame_size"] if whole else large_enough(self._size_of_faces())
        workspace = Workspace(self._cache, frame_bytes=FRAME_BYTES)
        recording = Recording(video, workspace, self.header["seed"], progress := progress or Progress())
        if whole and spotter is None:
            recording.check_rate(whole["rates"])
        try:
            with one_thread(), global_generators_kept():
                face = recording.followed(following(self._stages, self._spotting.preprocess, size, cropped=cropped))
                events = recording.spotted(face, finder, tuple(self.header["classes"]), self._saved.states)
        finally:
            workspace.watcher.release()
        with progress.phase("Naming", len(events)) as advance:
            for position, event in enumerate(events if self._graph else ()):
                try:
                    events[position] = self._named(event, video, face, cropped=cropped)
                except MethodError as error:
                    recording.notes.append(f"The event from frame {event.onset:.10g} has no class, since {error}")
                advance()
        return recording.timeline(face, events)

    def _check_takes_video(self, video: Clip) -> None:
        form = next((form for form in self.forms.values() if form != "clip"), self.header["form"])
        if form != "clip" or not isinstance(video, Clip):
            raise InputError(f"spotting needs frames, and a model that was trained on frames, not on {_FORMS[form]}")
        if views := sorted(self.forms.keys() - {""}):
            raise InputError(f'the model also reads the view "{views[0]}", which a recording does not have')
        if not video.fps:
            raise InputError("spotting needs the frame rate. Add --fps NUMBER (in Python: Clip(frames, fps=...)).")
        for own in self._inputs:
            _check_landmarks(video, (*self._spotting.preprocess, *_stages_of(own.part)))

    def _size_of_faces(self) -> list[int] | None:
        return next((own.frame_size for own in self._inputs if not finds_faces(own.part.preprocess)), None)

    def _named(self, event: Interval, video: Clip, face: Clip, *, cropped: bool) -> Interval:
        """An input that finds faces itself gets the recording's own frames, as it did in its training."""
        sources, span = [], (event.onset, event.offset)
        for own in self._inputs:
            searches = not self._spotting.spotter and finds_faces(own.part.preprocess)
            frames = video if searches and video.landmarks is None and not cropped else face
            sample = Sample(None, "clip", "?", part_of(frames, frames_between(frames.times, *span)))
            if self._spotting.spotter:  # The whole video has been through the steps that make it fit.
                sources.append(ClipSource("clip", "clip", sample.content, Content.unkeyed("clip"), apex=event.apex))
            else:
                known = Content.unkeyed("recording" if frames is video else "clip")
                sources.append(replace(self._source(own, sample, cropped=True), known=known))
        answer = self._predicted({"": sample}, sources)
        return event.replace(label=answer.label, scores=answer.scores, apex=event.apex or answer.apex)

    def _predicted(
        self, samples: Mapping[str, Sample], sources: list[ClipSource], *, picture: bool = False
    ) -> Prediction:
        assert self._graph
        workspace, rows, classes = Workspace(self._cache), {}, tuple(self.header["classes"])
        work = ClipWork(workspace)
        try:
            with one_thread(), global_generators_kept():
                for own, source in zip(self._inputs, sources, strict=True):
                    features = work.value(ClipJob.of(own.features, source, self.header["seed"]))
                    if features.shape != own.shape:
                        raise InputError(f"its features have the shape {features.shape}, and the model's {own.shape}")
                    rows[own.features.signature, own.part.view] = GivenRows(features[None])
                given = {node.signature: rows[node.source.signature, node.view] for node in gathers(self._graph)}
                none = np.arange(0)
                fold = FoldRows("new", self._target, none, np.arange(1), np.arange(len(classes)), classes, none, none)
                job = FoldJob.on(self._graph, fold, given, self.header["seed"])
                answer = FoldWork(workspace, self._saved.states).value(job)
                label = str(self._target.decode(answer.outputs["predictions"], classes)[0])
                apex = self._apex(work, sources)
                first = replace(samples[self._inputs[0].part.view], label=label)
                seen = self._preview(work, sources[0], first) if picture and first.form != "features" else None
        finally:
            workspace.watcher.release()
        if "scores" not in answer.outputs:
            raise MethodError(answer.records.notes[-1])
        return Prediction(label, dict(zip(classes, answer.outputs["scores"][0].tolist(), strict=True)), apex, seen)

    def _samples(self, contents: Mapping[str, NewContent]) -> dict[str, Sample]:
        if unknown := contents.keys() - {"", *self.forms}:
            raise InputError(
                f'the model reads no view "{min(unknown)}". {suggest(min(unknown), filter(None, self.forms))}'
            )
        samples = {}
        for view, form in self.forms.items():
            if view not in contents:
                raise InputError(f'the model also reads the view "{view}". Add --view {view}=PATH (in Python: views=).')
            samples[view] = sample = Sample(None, "clip", "?", contents[view], synthetic=self.header["synthetic"])
            if sample.form != form:
                raise InputError(f"the model was trained on {_FORMS[form]}, and this is {_FORMS[sample.form]}")
        return samples

    def _source(self, own: _SavedInput, sample: Sample, *, cropped: bool) -> ClipSource:
        """A first step makes a new video look like the training clips, unless the input finds faces itself."""
        steps: tuple[Stage[Any], ...] = self._spotting.preprocess
        if isinstance(sample.content, Clip):
            _check_landmarks(sample.content, (*steps, *_stages_of(own.part)))
        if own.frame_size and not finds_faces((*steps, *own.part.preprocess)):
            size = dict(zip(("height", "width"), own.frame_size, strict=True))
            steps = (self._stages.default("preprocess", "resize" if cropped else "face", **size), *steps)
        return ClipSource("clip", sample.form, sample.content, Content.unkeyed(own.part.view or "clip"), steps)

    def _apex(self, work: ClipWork, sources: list[ClipSource]) -> float | None:
        for own, source in zip(self._inputs, sources, strict=True):
            if own.part.spotter:
                return float(work.value(ClipJob.of(apex_of(own.part), source, self.header["seed"])).time)
        return None

    def _preview(self, work: ClipWork, source: ClipSource, sample: Sample) -> Preview:
        part = self._inputs[0].part
        if sample.form == "clip":
            spotter, flow = (
                part.spotter or self._stages.default("spotter", "spotter"),
                part.flow or self._stages.default("flow", "flow"),
            )
            part = Input(preprocess=part.preprocess, spotter=spotter, flow=flow)
        return preview(work, source, sample, part, self.header["seed"])

    def _compiled(self, described: Mapping[str, Any], prefix: str) -> FoldNode:
        if members := described.get("ensemble"):
            nodes = tuple(self._compiled(member, f"{prefix}member {i} ") for i, member in enumerate(members))
            return MeanScores(nodes, names=tuple(member["pipeline"] for member in members))
        stages, inputs = self._stages.of(described), []
        adapter, (classifier,) = stages.pop("adapter", ()), stages.pop("classifier")
        for name, own in described.get("inputs", {"": described}).items():
            details = {key: own[key] for key in ("view", "span", "weight") if key in own}
            inputs.append(part := Input.of(self._stages.of(own) if name else stages, name=name, **details))
            features = features_of(part, derive_strain=described["derive_strain"])
            self._inputs.append(
                _SavedInput(part, features, own["form"], own["frame_size"], tuple(own["feature_shape"]))
            )
        compiler = Compiler(self._target, saved_as=prefix, derive_strain=described["derive_strain"], trains=False)
        return compiler.predictions(Pipeline(tuple(inputs), (), adapter, classifier, described.get("threshold")))


def _stages_of(part: Input) -> list[Stage[Any]]:
    return [stage for own in part.slots().values() for stage in own]


def _check_landmarks(clip: Clip, stages: Iterable[Stage[Any]]) -> None:
    """Refuse a clip without any, if a stage needs them before any finds them."""
    traits = (stage.traits for stage in stages if "landmarks" in stage.traits.needs | stage.traits.provides)
    if clip.landmarks is None and next(("landmarks" in own.needs for own in traits), False):
        raise InputError(
            "the model was trained with its dataset's landmarks. Give this clip's with --landmarks FILE (in Python: "
            "Clip(frames, landmarks=...))."
        )
