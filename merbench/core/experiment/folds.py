"""Asks a protocol for its folds, and refuses any that leak."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import InputError
from merbench.core.data.samples import Sample
from merbench.core.methods.contracts import InvalidOutput
from merbench.core.methods.interfaces import Fold
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ProtocolTraits
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.known import TARGETS


@dataclass(frozen=True, eq=False)
class Split:
    """A checked fold. Both sides are in dataset order. The first of a task is `illustrated`.

    `train` includes the extra training data that the fold may use, and `pretrain` is what it may pretrain on.
    """

    name: str
    train: Array
    test: Array
    illustrated: bool = False
    pretrain: Array = field(default_factory=lambda: np.arange(0))


@dataclass(frozen=True, eq=False)
class Task:
    """The folds whose predictions are pooled into one row."""

    name: str
    splits: tuple[Split, ...]
    shares_people: bool


def tasks_of(protocol: Stage[ProtocolTraits], samples: Sequence[Sample]) -> list[Task]:
    instance = protocol.build()
    with protocol.blamed(passing=(InputError,)):
        folds = list(instance.folds(list(samples)))
    with protocol.blamed():
        return checked_tasks(protocol.traits, protocol.name, folds, samples)


def checked_tasks(protocol: ProtocolTraits, name: str, folds: Sequence[Fold], samples: Sequence[Sample]) -> list[Task]:
    """`name` is that of the task, for folds that give none."""
    if not folds:
        raise InvalidOutput("folds() gave no fold")
    grouped: dict[str, dict[str, Split]] = {}
    for fold in folds:
        split = _split(fold, len(samples), trains=isinstance(TARGETS[protocol.evaluates], TrainedTarget))
        if grouped.setdefault(fold.task or name, {}).setdefault(split.name, split) is not split:
            raise InvalidOutput(f'two folds are named "{split.name}"')
    tasks = []
    for task, splits in grouped.items():
        first, *others = splits.values()
        _check_tested_once([first, *others], samples)
        shared = {split.name: person for split in splits.values() if (person := _shared_person(split, samples))}
        if shared and not protocol.shares_people:
            fold_name, person = next(iter(shared.items()))
            raise InvalidOutput(
                f'fold "{fold_name}" has {person} on both sides. Split by `sample.person`, '
                "or declare `shares_people = True` so that such rows are marked."
            )
        tasks.append(Task(task, (replace(first, illustrated=True), *others), bool(shared)))
    return tasks


def _split(fold: object, total: int, trains: bool) -> Split:
    if not isinstance(fold, Fold):
        raise InvalidOutput(f"folds() must give merbench.Fold records, not {type(fold).__name__}")
    sides = []
    for side, given in (("training", fold.train), ("test", fold.test)):
        positions = np.asarray(list(given))
        if not positions.size and (trains or side == "test"):
            raise InvalidOutput(f'fold "{fold.name}" has an empty {side} side')
        whole = positions.dtype.kind in "iu" and positions.ndim == 1
        if positions.size and not (whole and positions.min() >= 0 and positions.max() < total):
            raise InvalidOutput(f'the {side} side of fold "{fold.name}" must hold positions from 0 to {total - 1}')
        sides.append(np.unique(positions).astype(np.intp))
        if len(sides[-1]) < len(positions):
            raise InvalidOutput(f'the {side} side of fold "{fold.name}" lists a clip twice')
    if (both := np.intersect1d(sides[0], sides[1])).size:
        raise InvalidOutput(
            f'fold "{fold.name}" has {both.size} of its clips on both sides, so its test data is not unseen'
        )
    return Split(str(fold.name), sides[0], sides[1])


def _check_tested_once(splits: list[Split], samples: Sequence[Sample]) -> None:
    times = np.bincount(np.concatenate([split.test for split in splits]))
    if times.max() > 1:
        raise InvalidOutput(
            f"{samples[int(times.argmax())].id} is tested in {times.max()} folds of one task, and would count that "
            "often in the pooled scores. Give each repetition its own `task`."
        )


def _shared_person(split: Split, samples: Sequence[Sample]) -> str | None:
    both = {samples[i].person for i in split.train} & {samples[i].person for i in split.test}
    # Without subject ids, two datasets that name one group of `people` are taken to share some.
    train, test = (
        {(s.people, s.dataset) for i in side if (s := samples[i]).people and not s.person}
        for side in (split.train, split.test)
    )
    both |= {f"the people of {people}" for people, a in train for others, b in test if people == others and a != b}
    return min((person for person in both if person is not None), default=None)
