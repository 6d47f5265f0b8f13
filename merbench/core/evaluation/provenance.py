"""Reads the records of what a row's methods used, for what the user must be told."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from merbench.core.cache.store import Cache
from merbench.core.data.errors import MethodError
from merbench.core.evaluation.outcomes import Outcome
from merbench.core.experiment.lineage import LEARNING_KINDS, Lineage
from merbench.core.experiment.study import Study


@dataclass
class Provenance:
    """`weights` are the files of weights that a method opened by itself, and `uncached` the reasons by method."""

    weights: dict[Path, Lineage] = field(default_factory=dict)
    uncached: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Iterable[str], cache: Cache, learners: set[str]) -> "Provenance":
        """Raise `MethodError` if the row's results rest on two versions of one file. `learners` are methods' names."""
        found, states = cls(), defaultdict(set)
        for record in sorted(records):
            (_, method, *_), *dependencies = cache.dependencies(record)
            for kind, name, state, _ in dependencies:
                if kind == "run":
                    found.uncached[method or "a method"] = name
                elif kind in ("file", "code") and state:
                    states[kind, name].add(state)
                    if kind == "file" and method in learners and (lineage := Lineage.of_file(Path(name))) != Lineage():
                        found.weights[Path(name)] = lineage
        if changed := [name for (_, name), seen in states.items() if len(seen) > 1]:
            raise MethodError(f"{min(changed)} was changed during the run, and the row used both versions. Run again.")
        return found


def trace(outcome: Outcome, study: Study, cache: Cache) -> None:
    """Mark an outcome by what its methods turned out to use, or raise `MethodError` if that was a leak."""
    row, stages = outcome.row, outcome.row.variant.stages()
    for records in outcome.reports.values():
        outcome.basis.inherit(records)
    found = Provenance.of(outcome.basis.used, cache, {stage.name for stage in stages if stage.kind in LEARNING_KINDS})
    if found.weights and (refusal := study.refusal(row, found.weights)):
        raise refusal
    outcome.unknown_weights = any(lineage.unknown for lineage in (study.weights_of(row) | found.weights).values())
    uncached = found.uncached | {stage.name: stage.code.unkeyable for stage in stages if stage.code.unkeyable}
    outcome.notes += [f"{name} is computed anew in every run, since {why}" for name, why in sorted(uncached.items())]
