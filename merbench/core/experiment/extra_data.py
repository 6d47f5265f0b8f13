"""Adds the clips of datasets that are only trained on to a fold, but never those of a person whom it tests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import InputError, some
from merbench.core.data.identity import loose
from merbench.core.data.samples import Sample
from merbench.core.experiment.folds import Split
from merbench.core.targets.base import TrainedTarget


def with_extra_data(split: Split, extra: Array, samples: Sequence[Sample]) -> Split:
    """Give the split with those of the `extra` positions that it may use, each according to its role."""
    if not extra.size:
        return split
    tested = {_person(samples[i]) for i in split.test}
    groups = {group for group, _ in tested}
    allowed = []
    for i in extra.tolist():
        group, subject = person = _person(samples[i])
        # Where either side doesn't tell its subjects apart, anyone of that group may be the one who is tested.
        if not (person in tested or (group, None) in tested or (subject is None and group in groups)):
            allowed.append(i)
    train, pretrain = (np.array([i for i in allowed if samples[i].role == r], np.intp) for r in ("train", "pretrain"))
    return replace(split, train=np.concatenate([split.train, train]), pretrain=pretrain)


def check_extra_classes(samples: Sequence[Sample]) -> None:
    """Refuse training data with a class that no tested clip can have."""
    tested = {sample.label for sample in samples if sample.role == "test"}
    if strays := [sample for sample in samples if sample.role == "train" and sample.label not in tested]:
        raise InputError(
            f"datasets.{strays[0].domain}: it is added to the training side, and its classes "
            f"{some(sorted({sample.label for sample in strays}))} are not among the tested ones "
            f'({some(sorted(tested), 12)}). Rename or drop them with `labels`, or write role = "pretrain".'
        )


def check_pretraining(split: Split, samples: Sequence[Sample], target: TrainedTarget) -> None:
    """Refuse a fold that would be left with nothing to pretrain on."""
    labels = [samples[i].label for i in split.pretrain]
    if reason := target.unlearnable(labels) if labels else "no clip is left.":
        raise InputError(f'datasets: fold "{split.name}" can\'t pretrain, since without the people it tests, {reason}')


def _person(sample: Sample) -> tuple[str, str | None]:
    return loose(sample.people or sample.dataset), None if sample.subject is None else loose(sample.subject)
