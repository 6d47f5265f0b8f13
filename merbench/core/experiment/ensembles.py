"""Finds the members of each ensemble, and refuses those that can't be members."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import product

from merbench.core.data.errors import InputError, MethodError, located, suggest
from merbench.core.experiment.reading import VariantTable, check_limit
from merbench.core.experiment.schema import PipelineTable
from merbench.core.experiment.selection_rules import least_honest
from merbench.core.experiment.variants import Ensemble, Variant


def with_ensembles(tables: Sequence[VariantTable], plain: Mapping[VariantTable, Variant]) -> list[Variant]:
    """Give the variants of all the tables. `plain` has those that are no ensembles."""
    found: dict[str, list[Variant]] = {own.pipeline: [] for own in tables}
    ensembles = defaultdict(list)
    for own in tables:
        if own in plain:
            found[own.pipeline].append(plain[own])
        else:
            ensembles[own.pipeline].append((own, member_lists(own)))
    needs = {
        name: {m for _, grid in own for listed in grid.values() for m in listed} for name, own in ensembles.items()
    }
    for name, members in needs.items():
        if unknown := sorted(members - found.keys()):
            raise InputError(
                f'pipelines.{name}.ensemble: no pipeline "{unknown[0]}". Members share their folds, so they must be '
                f"pipelines of this experiment. {suggest(unknown[0], found.keys() - {name})}"
            )
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise InputError(
            f"pipelines.{cycle[0]}.ensemble: these form a cycle, each a member of the one before: {' → '.join(cycle)}"
        ) from None
    for name in order:
        for own, grid in ensembles.get(name, ()):
            found[name] += _variants(own, grid, found)
    return [variant for variants in found.values() for variant in variants]


def member_lists(own: VariantTable) -> dict[str, list[str]]:
    """Give the names of an ensemble's members at each point of its ``tune``."""
    with located(f"pipelines.{own.pipeline}"):
        points = {name: own.point | tuned for name, tuned in own.table.tune.points().items()}
        return {name: PipelineTable.parse(point).ensemble or own.table.ensemble for name, point in points.items()}


def _variants(
    own: VariantTable, grid: Mapping[str, list[str]], found: Mapping[str, list[Variant]]
) -> Iterator[Variant]:
    """One for each combination of its members' variants."""
    names = list(dict.fromkeys(name for listed in grid.values() for name in listed))
    check_limit("ensemble", "rows", {own.pipeline: math.prod(len(found[name]) for name in names)})
    for name in names:
        for member in found[name]:
            _check_scores(own, member)
    for chosen in product(*(found[name] for name in names)):
        members = dict(zip(names, chosen, strict=True))
        swept = own.swept | {f"{m.pipeline}.{key}": value for m in chosen for key, value in m.swept.items()}
        variant = Variant(
            own.pipeline,
            ", ".join(f"{key}={value}" for key, value in swept.items()) or "default",
            own.rule,
            least_honest([own.rule, *(member.selection for member in chosen)]),
            {point: Ensemble(tuple(members[name] for name in listed)) for point, listed in grid.items()},
            swept,
            own.table.tune.written,
            frozenset(own.table.keep),
        )
        broken = next((member for member in chosen if member.broken), None)
        yield replace(variant, grid={}, broken=failed_member(broken, broken.broken)) if broken else variant


def failed_member(member: Variant, error: MethodError | None) -> MethodError:
    """Give the failure of an ensemble whose member has failed."""
    return MethodError(f'its member "{member.pipeline}" failed: {error}')


def _check_scores(own: VariantTable, member: Variant) -> None:
    for pipeline in member.pipelines():
        if not pipeline.classifier or not pipeline.classifier.traits.scorer:
            cause = (
                f"{pipeline.classifier.title} has no predict_scores()"
                if pipeline.classifier
                else "it has no classifier"
            )
            raise InputError(
                f'pipelines.{own.pipeline}.ensemble: the member "{member.pipeline}" gives no class scores, '
                f"since {cause}"
            )
