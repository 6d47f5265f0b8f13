"""A pipeline of configured stages: its inputs, and what learns from them together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from merbench.core.experiment.choices import SLOTS
from merbench.core.experiment.schema import Span
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import (
    AdapterTraits,
    AugmenterTraits,
    ClassifierTraits,
    ExtractorTraits,
    FlowTraits,
    PreprocessorTraits,
    SpotterTraits,
    Traits,
)

Slots = dict[str, tuple[Stage[Traits], ...]]
# The keys of a pipeline that are the defaults of its inputs.
INHERITED = ("preprocess", "spotter", "flow", "postflow", "features", "view", "span")
# Those of them that, for long videos, work on a whole video instead.
ON_WHOLE_VIDEOS = ("preprocess", "spotter")
_ALWAYS_LISTS = ("preprocess", "postflow", "adapter")


@dataclass(frozen=True)
class Input:
    """The stages that turn a clip into one array.

    Attributes
    ----------
    name : str
        It is empty in a pipeline that is a plain chain.
    view : str
        Which of the dataset's views it reads. Empty means the dataset's own content.
    fallback_spotter : Stage or None
        It serves the clips that have no annotated apex, where `spotter` is left out.
    inherited : set of str
        The keys that it has from its pipeline. Those that don't suit it are dropped, and its own are refused.
    exact_postflow : bool
        Whether it says postflow = "none", or a sweep compares whole lists there. A dataset then adds no step.
    """

    name: str = ""
    view: str = ""
    span: Span | None = None
    weight: float = 1.0
    preprocess: tuple[Stage[PreprocessorTraits], ...] = ()
    spotter: Stage[SpotterTraits] | None = None
    flow: Stage[FlowTraits] | None = None
    postflow: tuple[Stage[PreprocessorTraits], ...] = ()
    features: Stage[ExtractorTraits] | None = None
    adapter: tuple[Stage[AdapterTraits], ...] = ()
    fallback_spotter: Stage[SpotterTraits] | None = None
    inherited: frozenset[str] = field(default=frozenset(), compare=False)
    exact_postflow: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, stages: dict[str, tuple[Stage[Any], ...]], **details: Any) -> Input:
        """From the stages under each key."""
        slots: dict[str, Any] = {slot: own if slot in _ALWAYS_LISTS else own[0] for slot, own in stages.items() if own}
        return cls(**slots, **details)

    @property
    def key(self) -> str:
        """What a classifier that takes its inputs by name calls this one."""
        return self.name or (self.features.name if self.features else "features")

    @property
    def consumes(self) -> str:
        return self.features.traits.consumes if self.features else "flow"

    @property
    def needs_apex(self) -> bool:
        if self.span in ("onset-apex", "apex-offset"):
            return True
        if self.span and self.consumes == "flow":
            return False
        return self.features is None or self.features.traits.needs_apex

    def slots(self) -> Slots:
        """The stages that are there, by their keys, in order."""
        slots: Slots = {
            "preprocess": self.preprocess,
            "spotter": _listed(self.spotter),
            "flow": _listed(self.flow),
            "postflow": self.postflow,
            "features": _listed(self.features),
            "adapter": self.adapter,
            "fallback_spotter": _listed(self.fallback_spotter),
        }
        return {slot: stages for slot, stages in slots.items() if stages}

    @cached_property
    def stages(self) -> tuple[Stage[Traits], ...]:
        return tuple(stage for stages in self.slots().values() for stage in stages)

    def details(self) -> dict[str, Any]:
        """Its keys that name no method, unless they have their defaults."""
        given = {"view": self.view, "span": self.span, "weight": self.weight if self.weight != 1 else None}
        return {key: value for key, value in given.items() if value}


@dataclass(frozen=True)
class Pipeline:
    """Each input gets the augmenters' extra fields. The pipeline's own `adapter` works on the joined inputs.

    With a `threshold`, one of several labels is present where its score is above that. For long videos, `spotting` has
    the stages that work on a whole video, and the others work on each interval.
    """

    inputs: tuple[Input, ...] = (Input(),)
    augmenter: tuple[Stage[AugmenterTraits], ...] = ()
    adapter: tuple[Stage[AdapterTraits], ...] = ()
    classifier: Stage[ClassifierTraits] | None = None
    threshold: float | None = None
    spotting: Input | None = None

    @property
    def has_chain(self) -> bool:
        """Whether a classifier or an adapter names the classes."""
        return bool(self.classifier or self.adapter)

    def slots(self) -> Slots:
        """The stages that belong to no one input."""
        slots: Slots = {"augmenter": self.augmenter, "adapter": self.adapter, "classifier": _listed(self.classifier)}
        return {slot: stages for slot, stages in slots.items() if stages}

    def stages(self) -> list[Stage[Traits]]:
        of_inputs = [stage for part in (self.spotting, *self.inputs) if part for stage in part.stages]
        return [*of_inputs, *self.augmenter, *self.adapter, *_listed(self.classifier)]

    def pipelines(self) -> Iterator[Pipeline]:
        """Itself. An ensemble gives those of its members."""
        yield self

    @property
    def adapters(self) -> list[Stage[AdapterTraits]]:
        return [stage for part in self.inputs for stage in part.adapter] + list(self.adapter)

    @property
    def transductive(self) -> bool:
        return any(stage.traits.transductive for stage in self.adapters)

    def describe(self) -> dict[str, Any]:
        """With every parameter, in the form of the experiment file."""
        threshold = {} if self.threshold is None else {"threshold": self.threshold}
        whole = self.spotting.slots() if self.spotting else {}
        if self.inputs[0].name:
            inputs = {part.name: _described(part.slots()) | part.details() for part in self.inputs}
            return {"inputs": inputs} | _described(whole | self.slots()) | threshold
        return _described(whole | self.inputs[0].slots() | self.slots()) | self.inputs[0].details() | threshold


def _listed(stage: Stage[Traits] | None) -> tuple[Stage[Traits], ...]:
    return (stage,) if stage else ()


def _described(slots: Slots) -> dict[str, Any]:
    described = {slot: [stage.describe() for stage in slots.get(slot, ())] for slot in (*SLOTS, "fallback_spotter")}
    return {slot: own if slot in _ALWAYS_LISTS or own[1:] else own[0] for slot, own in described.items() if own}
