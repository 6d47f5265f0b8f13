"""Puts together the saved model of a fold whose states are in the cache."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from merbench import __version__
from merbench.core.data.model_files import SavedModel
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.fold_data import FoldData, State
from merbench.core.engine.graph import features_of
from merbench.core.engine.model_code import fingerprint
from merbench.core.engine.nodes.per_clip import Load, Start
from merbench.core.engine.nodes.recognising import Recognise
from merbench.core.engine.workspace import Workspace
from merbench.core.evaluation.provenance import Provenance
from merbench.core.evaluation.selection import Selection
from merbench.core.experiment.folds import Split
from merbench.core.experiment.lineage import LEARNING_KINDS, Lineage, starting_weights
from merbench.core.experiment.pipeline import Input, Pipeline, Slots
from merbench.core.experiment.variants import Variant
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.workflows.session import Session

KEEP_MODELS = frozenset({"models"})


class ModelMaker:
    """A header describes its pipeline as an experiment file would: by `stages`, by `inputs`, or as an `ensemble`."""

    def __init__(self, session: Session, selection: Selection) -> None:
        self._session, self._selection, self._study = session, selection, session.study
        self._frame_size, self._extent = cache(self._measure_frames), cache(self._measure_clip)

    def model(self, variant: Variant, split: Split, seed: int) -> SavedModel:
        """Give the model of a variant that keeps its models, in one of its folds."""
        study, states, earlier = self._study, dict[str, State](), list[Lineage]()
        described = self._described(variant, split, seed, variant.keep, "", states, earlier)
        seen = np.concatenate([split.train, split.pretrain]).tolist()
        lineage = Lineage.of_samples((study.samples[i] for i in seen), (study.copies.marks[i] for i in seen))
        for weights in earlier:
            lineage |= weights
        header = {
            "merbench": __version__,
            "experiment": study.experiment.name,
            **study.target.describe(),
            "classes": list(self._session.planner.fold_rows(split).classes),
            "clips": len(split.train),
            "synthetic": study.synthetic,
            "form": study.samples[0].form,
            "longest": self._longest(split),
            "seed": seed,
            "trained_on": lineage.describe(),
        }
        return SavedModel(header | described, states)

    def _described(
        self,
        variant: Variant,
        split: Split,
        seed: int,
        keep: frozenset[str],
        prefix: str,
        states: dict[str, State],
        earlier: list[Lineage],
    ) -> dict[str, Any]:
        """Adds its `states`, and to `earlier` the lineage of the weights that it started from."""
        point, keep = self._selection.point(variant, split, seed), keep | variant.keep
        described: dict[str, Any] = {"pipeline": variant.pipeline, "tuned": point}
        if not isinstance(pipeline := variant.grid[point], Pipeline):
            members = (
                self._described(member, split, seed, keep, f"{prefix}member {i} ", states, earlier)
                for i, member in enumerate(pipeline.members)
            )
            return described | {"ensemble": list(members)}
        planner, store = self._session.planner, self._session.cache
        job = planner.fold_job(planner.graph(pipeline, keep), split, seed)
        data = FoldData.unpacked(job.fold, store.expect(job.key))
        states |= {prefix + place: state for place, state in data.states.items()}
        learners = {stage.name for stage in pipeline.stages() if stage.kind in LEARNING_KINDS}
        opened = Provenance.of(data.records.used, store, learners).weights
        earlier += (starting_weights(pipeline.stages()) | opened).values()
        prints, derive_strain = json.loads(str(data.outputs.get("fingerprints", {}))), bool(pipeline.augmenter)
        described["tuned"] = data.records.with_choices(point)
        if pipeline.spotting:
            described["spotting"] = self._spotting(pipeline.spotting, split, prints)
        if not pipeline.has_chain:
            return described
        inputs = {}
        for part in pipeline.inputs:
            node = features_of(part, derive_strain=derive_strain)
            events = job.node if isinstance(job.node, Recognise) else None
            first = planner.clip_plan(node, part.view, seed, events).jobs[0]
            inputs[part.name] = self._input(part, first, prints)
        stages = self._stages(replace(pipeline, augmenter=()).slots(), prints)
        described |= {"derive_strain": derive_strain, "threshold": pipeline.threshold}
        if plain := inputs.get(""):
            return described | plain | {"stages": plain["stages"] | stages}
        return described | {"inputs": inputs, "stages": stages}

    def _spotting(self, part: Input, split: Split, prints: Mapping[str, Any]) -> dict[str, Any]:
        filmed = self._study.views[part.view].samples[0].form == "clip"
        return {
            "frame_size": self._frame_size(part.view) if filmed else None,
            "rates": sorted({fps for i in split.train.tolist() if filmed and (fps := self._extent(i)[1])}),
            "stages": self._stages(part.slots(), prints),
        }

    def _input(self, part: Input, first: ClipJob, prints: Mapping[str, Any]) -> dict[str, Any]:
        """`first` is the job of one clip's features."""
        form, spotter = first.clip.form, part.spotter
        if form == "clip" and part.needs_apex and not spotter:  # A new clip has no annotated apex.
            spotter = self._session.resolver.default("spotter")
        with global_generators_kept():
            shape = np.shape(ClipWork(Workspace(self._session.cache, self._session.device)).value(first))
        return part.details() | {
            "form": form,
            "frame_size": self._frame_size(part.view) if form == "clip" else None,
            "feature_shape": shape,
            "stages": self._stages(replace(part, spotter=spotter, fallback_spotter=None).slots(), prints),
        }

    def _longest(self, split: Split) -> dict[str, float | None] | None:
        """The most frames that one training expression has, and the most seconds."""
        if self._study.samples[0].form != "clip":
            return None
        extents = list(map(self._extent, split.train.tolist()))
        seconds = [frames / fps for frames, fps in extents if fps]
        return {"frames": max(frames for frames, _ in extents), "seconds": max(seconds, default=None)}

    def _measure_clip(self, position: int) -> tuple[float, float | None]:
        sample = self._study.samples[position]
        if sample.length:
            return sample.length, sample.fps
        source = self._session.planner.source(position)
        with global_generators_kept():
            clip = ClipWork(Workspace(self._session.cache)).value(ClipJob.of(Load(clip=source), source))
        events = [float(last - first + 1) for first, last in sample.intervals]
        return max(events, default=0) if self._study.target.on_videos else len(clip), clip.fps or sample.fps

    def _measure_frames(self, view: str) -> tuple[int, ...]:
        first = self._session.planner.first_clip(Start(), view, self._study.experiment.seeds[0])
        with global_generators_kept():
            return ClipWork(Workspace(self._session.cache, self._session.device)).value(first).frames[0].shape[:2]

    def _stages(self, slots: Slots, prints: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
        """With every parameter, so that a later change of a default leaves the model alone."""
        return {
            slot: [
                {
                    "use": stage.name,
                    "provider": stage.provider.name,
                    "version": stage.provider.version,
                    "settings": {k: v for k, v in stage.settings.items() if k not in stage.traits.training_only},
                    "fingerprint": prints.get(stage.key) or fingerprint(stage, self._session.cache.began_ns),
                }
                for stage in stages
            ]
            for slot, stages in slots.items()
        }
