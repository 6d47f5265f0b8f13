"""Picks the one pipeline, and the one point of its sweep, that a command is for."""

from collections.abc import Collection
from dataclasses import replace

from merbench.core.data.errors import InputError, some, suggest
from merbench.core.experiment import grids
from merbench.core.experiment.ensembles import member_lists
from merbench.core.experiment.reading import Experiment, VariantTable


def chosen(what: str, name: str | None, names: Collection[str]) -> str:
    """Give the value of the option ``--WHAT``, which may be left out if there is no choice."""
    if name is None and len(names) == 1:
        return next(iter(names))
    if name is None or name not in names:
        problem = f'no {what} "{name}".' if name else "name the one that you mean."
        # A variant's name may hold commas.
        advice = suggest(name, names) if name else f"Choose from: {some([f'{own!r}' for own in names], 12)}."
        raise InputError(f"--{what}: {problem} {advice}")
    return name


def with_members(experiment: Experiment, pipeline: str) -> Experiment:
    """Give the experiment with that pipeline alone or, for an ensemble, with all that it is made of."""
    wanted, queue = set(), [pipeline]
    while queue:
        wanted.add(name := queue.pop())
        ensembles = (own for own in experiment.variants if own.pipeline == name and own.table.is_ensemble)
        queue += {member for own in ensembles for listed in member_lists(own).values() for member in listed} - wanted
    return replace(experiment, variants=tuple(own for own in experiment.variants if own.pipeline in wanted))


def without_classifier(experiment: Experiment, pipeline: str | None, variant: str | None) -> Experiment:
    """Give the experiment with one variant, whose classifier and all that is said about it are left out."""
    name = chosen("pipeline", pipeline, experiment.pipelines)
    variants = {own.name: _without_classifier(own) for own in experiment.variants if own.pipeline == name}
    variants = {own.name: own for own in variants.values()} | (variants if variant else {})
    own = variants[chosen("variant", variant, variants)]
    if own.table.is_ensemble:
        raise InputError(f"pipelines.{name} is an ensemble, and has no features. Name one of its members.")
    if tuned := sorted(key for key in experiment.pipelines[name].tune.keys if not _is_the_classifiers(key)):
        raise InputError(f'pipelines.{name}.tune: only a run can choose "{tuned[0]}". Set it, or move it to `sweep`.')
    return replace(experiment, variants=(own,))


def _without_classifier(own: VariantTable) -> VariantTable:
    point = {key: value for key, value in own.point.items() if not _is_the_classifiers(key)}
    return replace(
        own,
        name=grids.name_of(point) or "default",
        table=own.table.model_copy(update={"classifier": (), "threshold": None, "tune": grids.Search(), "keep": []}),
        point=point,
        rule="fixed",
        swept={key: own.swept[key] for key in point},
    )


def _is_the_classifiers(key: str) -> bool:
    return key.partition(".")[0] in ("classifier", "threshold")
