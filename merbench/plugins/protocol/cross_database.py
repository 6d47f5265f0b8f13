"""Train on one database, and test on another."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, permutations
from typing import ClassVar

from merbench import Fold, InputError, Sample


@dataclass(frozen=True)
class CrossDatabase:
    """Trains on one database and tests on another. Each such pair is a task, with a row of its own.

    Parameters
    ----------
    tasks : list of str, or table of lists
        The tasks, each as "SOURCE->TARGET". "A+B->C" joins two sources. The names are those of the experiment's dataset
        tables or, if it has one table, of the databases within it. In a table of lists, each list gets a mean of its
        own. By default there is a task for every ordered pair.
    """

    shares_people: ClassVar[bool] = True

    tasks: tuple[str, ...] | dict[str, tuple[str, ...]] = ()

    @property
    def task_groups(self) -> dict[str, list[str]]:
        groups = self.tasks if isinstance(self.tasks, dict) else {}
        return {
            name: [re.sub(r"\s*(->|\+)\s*", r"\1", task.replace("→", "->").strip()) for task in tasks]
            for name, tasks in groups.items()
        }

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        domains = list(dict.fromkeys(sample.domain for sample in samples))
        if len(domains) < 2:
            raise InputError(f'cross-database needs two datasets or more, and there is only "{domains[0]}". Add one.')
        tasks = dict.fromkeys(chain(*self.tasks.values()) if isinstance(self.tasks, dict) else self.tasks)
        pairs = [_sides(task, domains) for task in tasks] or [([a], [b]) for a, b in permutations(domains, 2)]
        for sides in pairs:
            name = "->".join("+".join(side) for side in sides)
            train, test = ([i for i, sample in enumerate(samples) if sample.domain in side] for side in sides)
            source, target = (sorted({samples[i].label for i in side}) for side in (train, test))
            # Two databases seldom have the same combinations of action units, and need not.
            if source != target and not samples[0].units:
                raise InputError(
                    f"{name}: the source has the classes {', '.join(source)}, and the target {', '.join(target)}. "
                    "Bring them to one set with the datasets' `labels`."
                )
            yield Fold(name, train, test, task=name)


def _sides(task: str, domains: list[str]) -> tuple[list[str], list[str]]:
    parts = [part.strip() for part in task.replace("→", "->").split("->")]
    if len(parts) != 2:
        raise InputError(f'tasks: write "SOURCE->TARGET", not "{task}"')
    source, target = ([part] if part in domains else [name.strip() for name in part.split("+")] for part in parts)
    if unknown := [name for name in source + target if name not in domains]:
        raise InputError(f'tasks: "{task}": no dataset "{unknown[0]}". Choose from: {", ".join(domains)}.')
    if set(source) & set(target):
        raise InputError(f'tasks: "{task}" would test on its own training clips. Name two different datasets.')
    return source, target
