"""Trains one pipeline on all of an experiment's clips."""

from dataclasses import replace

from merbench.core.data.errors import InputError, located
from merbench.core.data.model_files import SavedModel
from merbench.core.evaluation.rows import Evaluation
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.experiment.suitability import check_savable
from merbench.core.experiment.variants import Variant
from merbench.core.workflows.choosing import chosen, with_members
from merbench.core.workflows.saving import KEEP_MODELS, ModelMaker
from merbench.core.workflows.session import Options, Session


def fit(experiment: Experiment, pipeline: str | None, variant: str | None, options: Options) -> SavedModel:
    """Train that pipeline, at that point of its sweep, with the experiment's first seed."""
    name = chosen("pipeline", pipeline, experiment.pipelines)
    resolver = options.resolver(replace(with_members(experiment, name), seeds=experiment.seeds[:1]))
    with located(experiment.source):
        variants = {own.name: own for own in resolver.variants() if own.pipeline == name}
    wanted = replace(variants[chosen("variant", variant, variants)], keep=KEEP_MODELS)
    if wanted.broken:
        raise wanted.broken
    if is_oracle(wanted.selection):
        raise InputError(f'pipelines.{name}.select: a model has no test labels to pick by. Use "nested".')
    with located(f"{experiment.source}: pipelines.{name}"):
        for own in wanted.pipelines():
            check_savable(own)
    study = study_of(resolver, options.progress, _with_its_members(wanted), whole=True)
    session, row = Session(study, resolver, options), study.rows[0]
    with session.scheduler() as scheduler:
        (evaluation := Evaluation(scheduler)).train({row})
        scheduler.raise_failure()
    return ModelMaker(session, evaluation.selection).model(row.variant, row.task.splits[0], experiment.seeds[0])


def _with_its_members(variant: Variant) -> list[Variant]:
    return list(dict.fromkeys([variant, *(own for member in variant.members for own in _with_its_members(member))]))
