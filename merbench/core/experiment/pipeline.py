"""A chain of configured stages, and the check that they fit the data and each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from merbench.core.data.errors import InputError
from merbench.core.experiment.schema import LIST_SLOTS, SLOTS
from merbench.core.methods.stage import Stage


@dataclass(frozen=True)
class Pipeline:
    """`fallback_spotter` serves the clips that have no annotated apex, where `spotter` is left out."""

    preprocess: tuple[Stage, ...] = ()
    spotter: Stage | None = None
    flow: Stage | None = None
    postflow: tuple[Stage, ...] = ()
    augmenter: Stage | None = None
    features: Stage | None = None
    adapter: tuple[Stage, ...] = ()
    classifier: Stage | None = None
    fallback_spotter: Stage | None = None

    @classmethod
    def of(cls, stages: dict[str, tuple[Stage, ...]]) -> Pipeline:
        slots: dict[str, Any] = {slot: s if slot in LIST_SLOTS else s[0] for slot, s in stages.items() if s}
        return cls(**slots)

    def slots(self) -> Iterator[tuple[str, tuple[Stage, ...]]]:
        for slot in (*SLOTS, "fallback_spotter"):
            if value := getattr(self, slot):
                yield slot, value if slot in LIST_SLOTS else (value,)

    def stages(self) -> list[Stage]:
        return [stage for _, stages in self.slots() for stage in stages]

    def per_clip(self) -> Pipeline:
        """Without the stages that have no bearing on what is computed once for each clip."""
        return replace(self, augmenter=None, adapter=(), classifier=None)

    @property
    def needs_apex(self) -> bool:
        return self.features is None or self.features.traits.needs_apex

    @property
    def transductive(self) -> bool:
        return any(stage.traits.transductive for stage in self.adapter)

    def describe(self) -> dict[str, Any]:
        return {
            slot: [stage.describe() for stage in stages] if slot in LIST_SLOTS else stages[0].describe()
            for slot, stages in self.slots()
        }

    def check_fit(self, form: str, evaluates: str) -> None:
        """Raise an `InputError` that starts with the key at fault. `form` is where the data enters."""
        for slot, wanted, other in (("preprocess", "clip", "postflow"), ("postflow", "flow", "preprocess")):
            for stage in getattr(self, slot):
                if stage.traits.consumes != wanted:
                    raise InputError(
                        f'{slot}: "{stage.name}" works on a {stage.traits.consumes}. List it under {other}.'
                    )
        if evaluates == "intervals" and self.spotter and not hasattr(self.spotter.target, "intervals"):
            raise InputError(f'spotter: "{self.spotter.name}" finds an apex, and this protocol needs intervals()')
        if self.augmenter and self.augmenter.traits.apex_offsets and form != "clip":
            raise InputError(f'augmenter: "{self.augmenter.name}" needs frames, and the data holds none')
        if evaluates in ("spotter", "intervals"):
            self._require("spotter", "this protocol scores spotters")
            self._refuse(tuple(SLOTS)[2:], "this protocol scores the spotter's output")
        elif evaluates == "flow":
            self._require("flow", "this protocol scores flow estimators")
            self._refuse(("spotter", *tuple(SLOTS)[4:]), "this protocol scores the flow to the annotated apex")
        if form == "flow":
            self._refuse(("preprocess", "spotter", "flow"), "the data holds flow, and no frames")
        elif form == "features":
            self._refuse(tuple(SLOTS)[:6], "the data holds features already")
        if evaluates == "classifier":
            if not self.adapter:
                self._require("classifier", "nothing predicts")
            if form != "features":
                self._require("features", f"the data holds {'frames' if form == 'clip' else 'flow'}")
                self._check_extractor(form)

    def _check_extractor(self, form: str) -> None:
        assert self.features
        name, consumes = self.features.name, self.features.traits.consumes
        if form == "flow" and consumes != "flow":
            raise InputError(f'features: "{name}" needs frames, and the data holds flow. Choose one that takes a flow.')
        if consumes == "clip":
            self._refuse(("flow", "postflow", "augmenter"), f'"{name}" reads frames, not flow')
        elif form == "clip":
            self._require("flow", f'"{name}" reads flow, and the data holds frames')
        if consumes == "flow-sequence":
            self._refuse(("augmenter",), f'"{name}" reads a sequence of flows, and an augmenter makes single ones')
        if not self.needs_apex:
            self._refuse(("spotter",), f'"{name}" makes no use of an apex')

    def _require(self, slot: str, reason: str) -> None:
        if not getattr(self, slot):
            raise InputError(f'{slot}: {reason}. Add {slot} = "NAME" (merbench list {SLOTS[slot]}).')

    def _refuse(self, slots: tuple[str, ...], reason: str) -> None:
        for slot in slots:
            if getattr(self, slot):
                raise InputError(f"{slot}: {reason}. Remove this stage.")
