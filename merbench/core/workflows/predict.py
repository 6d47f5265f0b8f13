"""A trained pipeline, applied to new clips."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.context import Context
from merbench.core.data.devices import Device
from merbench.core.data.errors import InputError, located
from merbench.core.data.model_files import SavedModel
from merbench.core.data.samples import Sample
from merbench.core.engine.clip_steps import Chain, Step
from merbench.core.engine.clip_work import ClipWork
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.model_code import difference
from merbench.core.engine.workspace import Workspace
from merbench.core.experiment.contents import Content
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.experiment.schema import SLOTS
from merbench.core.methods import contracts
from merbench.core.methods.registry import BUILT_IN, Registry
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage
from merbench.core.workflows.inspect import Preview, preview

_FORMS = {"clip": "frames", "flow": "a flow field", "features": "features"}


@dataclass(frozen=True)
class Prediction:
    """`scores` rank the classes, and are no calibrated probabilities. `apex` is on the scale of the clip's `times`."""

    label: str
    scores: dict[str, float]
    apex: float | None
    preview: Preview | None = None


class Model:
    """What `merbench.fit` and `merbench.load_model` return. `header` says what it was trained on."""

    def __init__(self, saved: SavedModel, registry: Registry, *, allow_changed_code: bool = False) -> None:
        self.header = saved.header
        self._saved, self._registry, self._allow_changed_code = saved, registry, allow_changed_code
        self._cache = Cache(Path(os.devnull), read_only=True)
        stages = {
            slot: tuple(self._stage(SLOTS[slot], **stage) for stage in own)
            for slot, own in self.header["stages"].items()
        }
        self._pipeline = pipeline = Pipeline.of(stages)
        learners = {"features": pipeline.features} if pipeline.features and pipeline.features.traits.learns else {}
        places = learners | {f"adapter {i}": stage for i, stage in enumerate(pipeline.adapter)}
        self._fitted = []
        for place, stage in (places | {"classifier": stages["classifier"][0]}).items():
            self._fitted.append((stage, instance := stage.build()))
            stage.call(instance, "load_state", saved.states.get(place, {}), context=Context())

    def save(self, path: str | Path) -> None:
        self._saved.write(Path(path).expanduser())

    def predict(self, content: Clip | Flow | Array, *, cropped: bool = False, picture: bool = False) -> Prediction:
        """Finds the face in a clip, unless it is `cropped` to one already, and then its apex and its class."""
        sample = Sample(None, "clip", "?", content, synthetic=self.header["synthetic"])
        if sample.form != self.header["form"]:
            raise InputError(
                f"the model was trained on {_FORMS[self.header['form']]}, and this is {_FORMS[sample.form]}"
            )
        work, chain = ClipWork(Workspace(self._cache)), Chain(self._pipeline, self.header["seed"], Device())
        start = Step.first(sample, Content.unkeyed("clip"), "", self._framing(cropped=cropped))
        with one_thread(), global_generators_kept():
            features = work.result(chain.features(start, None, derive_strain=self.header["derive_strain"])).value
            label, scores = self._classify(features)
            spotted = work.result(chain.spotted(start, None)).value if self._pipeline.spotter else None
            seen = (
                self._preview(work, start, replace(sample, label=label))
                if picture and sample.form != "features"
                else None
            )
        return Prediction(label, scores, None if spotted is None else float(spotted.times[spotted.apex]), seen)

    def _classify(self, features: Array) -> tuple[str, dict[str, float]]:
        if list(features.shape) != list(self.header["feature_shape"]):
            raise InputError(
                f"its features have the shape {features.shape}, and the model's {tuple(self.header['feature_shape'])}"
            )
        X, classes, (*steps, (classifier, fitted)) = features[None], self.header["classes"], self._fitted
        for stage, instance in steps:
            output = stage.call(
                instance, "transform", X.reshape(1, -1) if stage.kind == "adapter" else X, context=Context()
            )
            X = (
                np.reshape(output, X.shape)
                if stage.kind == "adapter" and np.size(output) == X.size
                else np.asarray(output)
            )
        X = X if classifier.traits.consumes == "stacks" else X.reshape(1, -1)
        code, scores = (
            classifier.call(fitted, call, X.copy(), context=Context())[0] for call in ("predict", "predict_scores")
        )
        with classifier.blamed():
            return classes[int(code)], dict(
                zip(classes, contracts.finite_array(scores, "the scores").tolist(), strict=True)
            )

    def _framing(self, *, cropped: bool) -> tuple[Stage, ...]:
        """The step that makes a new video look like the training clips, unless the pipeline finds faces itself."""
        if not self.header["frame_size"] or any("face" in stage.traits.provides for stage in self._pipeline.preprocess):
            return ()
        size = dict(zip(("height", "width"), self.header["frame_size"], strict=True))
        return (self._default("preprocess", "resize" if cropped else "face", size),)

    def _preview(self, work: ClipWork, start: Step, sample: Sample) -> Preview:
        own = self._pipeline
        if sample.form == "clip":
            own = Pipeline(
                own.preprocess,
                own.spotter or self._default("spotter", "spotter"),
                own.flow or self._default("flow", "flow"),
            )
        return preview(work, start, sample, Chain(own, self.header["seed"], Device()))

    def _default(self, kind: str, role: str, settings: dict[str, Any] | None = None) -> Stage:
        return self._stage(kind, self._registry.defaults[role].partition("/")[2], BUILT_IN.name, "", settings or {})

    def _stage(
        self,
        kind: str,
        use: str,
        provider: str,
        version: str,
        settings: dict[str, Any],
        fingerprint: dict[str, Any] | None = None,
    ) -> Stage:
        entries = [entry for entry in self._registry.of_kind(kind) if entry.full_name == f"{provider}/{use}"]
        if not entries:
            cure = f"Add --plugin {provider}." if provider.endswith(".py") else f"Install {provider} {version}."
            raise InputError(f'the model needs the {kind} "{use}", which is not installed. {cure}')
        with located(kind):
            stage = Stage.configure(entries[0], settings, Path.cwd(), Fingerprinter(self._cache))
        if fingerprint and not self._allow_changed_code and (changed := difference(stage, fingerprint)):
            raise InputError(
                f"{changed} has changed since the model was trained, so its answers could be wrong. Train it again "
                "or, if the change is harmless, add --allow-changed-code (in Python: allow_changed_code=True)."
            )
        return stage
