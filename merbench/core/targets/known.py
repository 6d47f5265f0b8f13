"""Every target, and how one is found from a protocol, from the data, or from a stored file."""

from collections.abc import Mapping, Sequence
from typing import Any

from merbench.core.data.action_units import label_of
from merbench.core.data.errors import InputError
from merbench.core.data.samples import Sample
from merbench.core.methods.traits import ProtocolTraits
from merbench.core.targets.apex import Apex
from merbench.core.targets.base import Target, TrainedTarget
from merbench.core.targets.classes import CLASSES
from merbench.core.targets.flow import FlowField
from merbench.core.targets.intervals import Intervals, MeasuredIntervals, NamedIntervals
from merbench.core.targets.units import ActionUnits

# By the name that a protocol gives as ``evaluates``.
TARGETS: dict[str, Target] = {
    target.name: target for target in (CLASSES, Apex(), FlowField(), MeasuredIntervals(), NamedIntervals())
}


def target_of_protocol(traits: ProtocolTraits) -> Target:
    """Give what a protocol evaluates, before the data is known."""
    if traits.overlap is None:
        return TARGETS[traits.evaluates]
    named = traits.evaluates == NamedIntervals.name
    return NamedIntervals(traits.overlap, classes=traits.classes) if named else Intervals(traits.overlap)


def target_of_labels(samples: Sequence[Sample]) -> TrainedTarget:
    """Give what a classifier learns from those samples, or raise `InputError` if they disagree about that."""
    kinds = {sample.units: sample.domain or sample.dataset for sample in reversed(samples)}
    if len(kinds) > 1:
        found = " and ".join(
            f"{name} has {f'the action units {label_of(units)}' if units else 'classes'}"
            for units, name in reversed(kinds.items())
        )
        raise InputError(f"{found}. Give them the same `labels` and `units`.")
    return ActionUnits(samples[0].units) if samples[0].units else CLASSES


def stored_target(record: Mapping[str, Any]) -> Target:
    """Undo `Target.describe`, whose keys are among those of a run's or a model's `record`."""
    if record["evaluates"] == ActionUnits.name:
        return ActionUnits(tuple(record["units"]))
    if record["evaluates"] == NamedIntervals.name:
        return NamedIntervals(record["overlap"], tuple(record["kinds"]), tuple(record["scored_classes"]))
    if record["evaluates"] == Intervals.name and "overlap" in record:
        return Intervals(record["overlap"], tuple(record["kinds"]))
    return TARGETS[record["evaluates"]]
