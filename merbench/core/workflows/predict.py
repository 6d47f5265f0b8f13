"""A trained pipeline, applied to new clips."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.errors import InputError, MethodError, located, suggest
from merbench.core.data.model_files import SavedModel
from merbench.core.data.samples import Sample
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.fold_data import FoldRows
from merbench.core.engine.fold_jobs import FoldJob, FoldWork, gathers
from merbench.core.engine.graph import Compiler, apex_of, features_of
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.model_code import difference, with_exact_models
from merbench.core.engine.nodes.per_clip import ClipNode, ClipSource
from merbench.core.engine.nodes.per_fold import FoldNode
from merbench.core.engine.nodes.predicting import MeanScores
from merbench.core.engine.stacks import GivenRows
from merbench.core.engine.workspace import Workspace
from merbench.core.experiment.choices import SLOTS
from merbench.core.experiment.contents import Content
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.methods.registry import BUILT_IN, Registry
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import earlier_defaults
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.known import stored_target
from merbench.core.workflows.inspect import Preview, preview

_FORMS = {"clip": "frames", "flow": "a flow field", "features": "features"}

NewContent = Clip | Flow | Array


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one clip.

    Attributes
    ----------
    label : str
    scores : dict
        They rank the classes, and are no calibrated probabilities.
    apex : float or None
        On the scale of the clip's `times`.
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
    """What `merbench.fit` and `merbench.load_model` return.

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
        self._saved, self._registry, self._allow_changed_code = saved, registry, allow_changed_code
        self._cache = Cache(Path(os.devnull), read_only=True)
        self._prints = Fingerprinter(self._cache)
        target = stored_target(self.header)
        assert isinstance(target, TrainedTarget)
        self._target = target
        self._inputs: list[_SavedInput] = []
        self._framings: dict[tuple[Any, ...], Stage[Any]] = {}
        self._graph = self._compiled(self.header, "")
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
        """
        samples = self._samples({"": content, **(views or {})})
        workspace, rows, classes = Workspace(self._cache), {}, tuple(self.header["classes"])
        work = ClipWork(workspace)
        sources = [self._source(own, samples[own.part.view], cropped=cropped) for own in self._inputs]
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
        steps: tuple[Stage[Any], ...] = ()
        if isinstance(sample.content, Clip) and sample.content.landmarks is None and _needs_landmarks(own.part):
            raise InputError(
                "the model was trained with its dataset's landmarks. Give this clip's with --landmarks FILE (in "
                "Python: Clip(frames, landmarks=...))."
            )
        if own.frame_size and not any("face" in stage.traits.provides for stage in own.part.preprocess):
            if (memo := (cropped, *own.frame_size)) not in self._framings:
                size = dict(zip(("height", "width"), own.frame_size, strict=True))
                self._framings[memo] = self._default("preprocess", "resize" if cropped else "face", size)
            steps = (self._framings[memo],)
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
                part.spotter or self._default("spotter", "spotter"),
                part.flow or self._default("flow", "flow"),
            )
            part = Input(preprocess=part.preprocess, spotter=spotter, flow=flow)
        return preview(work, source, sample, part, self.header["seed"])

    def _compiled(self, described: Mapping[str, Any], prefix: str) -> FoldNode:
        if members := described.get("ensemble"):
            nodes = tuple(self._compiled(member, f"{prefix}member {i} ") for i, member in enumerate(members))
            return MeanScores(nodes, names=tuple(member["pipeline"] for member in members))
        stages, inputs = self._stages(described), []
        adapter, (classifier,) = stages.pop("adapter", ()), stages.pop("classifier")
        for name, own in described.get("inputs", {"": described}).items():
            details = {key: own[key] for key in ("view", "span", "weight") if key in own}
            inputs.append(part := Input.of(self._stages(own) if name else stages, name=name, **details))
            features = features_of(part, derive_strain=described["derive_strain"])
            self._inputs.append(
                _SavedInput(part, features, own["form"], own["frame_size"], tuple(own["feature_shape"]))
            )
        compiler = Compiler(self._target, saved_as=prefix, derive_strain=described["derive_strain"], trains=False)
        return compiler.predictions(Pipeline(tuple(inputs), (), adapter, classifier, described.get("threshold")))

    def _stages(self, described: Mapping[str, Any]) -> dict[str, tuple[Stage[Any], ...]]:
        return {
            slot: tuple(self._stage(SLOTS[slot], **one) for one in own) for slot, own in described["stages"].items()
        }

    def _default(self, kind: str, role: str, settings: dict[str, Any] | None = None) -> Stage[Any]:
        return self._stage(kind, self._registry.defaults[role].partition("/")[2], BUILT_IN.name, "", settings or {})

    def _stage(
        self,
        kind: str,
        use: str,
        provider: str,
        version: str,
        settings: dict[str, Any],
        fingerprint: dict[str, Any] | None = None,
    ) -> Stage[Any]:
        entries = [entry for entry in self._registry.of_kind(kind) if entry.full_name == f"{provider}/{use}"]
        if not entries:
            cure = f"Add --plugin {provider}." if provider.endswith(".py") else f"Install {provider} {version}."
            raise InputError(f'the model needs the {kind} "{use}", which is not installed. {cure}')
        settings = with_exact_models(settings, fingerprint or {})
        with located(kind):
            stage = Stage.configure(
                entries[0], earlier_defaults(entries[0].load()) | settings, Path.cwd(), self._prints
            )
        if fingerprint and not self._allow_changed_code and (changed := difference(stage, fingerprint)):
            raise InputError(
                f"{changed} has changed since the model was trained, so its answers could be wrong. Train it again "
                "or, if the change is harmless, add --allow-changed-code (in Python: allow_changed_code=True)."
            )
        return stage


def _needs_landmarks(part: Input) -> bool:
    """Whether a stage needs them before any finds them."""
    stages = (stage.traits for own in part.slots().values() for stage in own)
    return next(("landmarks" in own.needs for own in stages if "landmarks" in own.needs | own.provides), False)
