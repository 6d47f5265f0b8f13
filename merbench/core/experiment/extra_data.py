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
    tested = {person for i in split.test for person in _names(samples[i])}
    groups = {group for group, _ in tested}

    def may_be_tested(sample: Sample) -> bool:
        # Where either side doesn't tell its subjects apart, anyone of that group may be the one who is tested.
        return any(
            (group, subject) in tested or (group, None) in tested or (subject is None and group in groups)
            for group, subject in _names(sample)
        )

    allowed = [i for i in extra.tolist() if not may_be_tested(samples[i])]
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


def check_extra_is_used(splits: Sequence[Split], samples: Sequence[Sample]) -> None:
    """Refuse a dataset for training of which no fold may use a clip."""
    if tables := {sample.domain for sample in samples if sample.role == "train"}:
        trained = np.unique(np.concatenate([split.train for split in splits]))
        if unused := tables - {samples[i].domain for i in trained if samples[i].role == "train"}:
            raise InputError(
                f"datasets.{min(unused)}: no fold can train on it, since each of its clips may show someone whom the "
                "fold tests. Give its clips their subjects, or remove it."
            )


def _names(sample: Sample) -> set[tuple[str, str | None]]:
    """A person within each group that the clip belongs to. One database is one group, whatever `people` says."""
    subject = None if sample.subject is None else loose(sample.subject)
    return {(loose(group), subject) for group in (sample.people, sample.dataset, sample.source) if group}
