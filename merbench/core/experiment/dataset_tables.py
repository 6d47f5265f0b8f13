"""Turns an experiment's dataset tables into their clips. Some options are the runner's, so every dataset has them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from merbench.core.data.errors import InputError, essential, located
from merbench.core.experiment import corpus
from merbench.core.experiment.choices import Choice
from merbench.core.experiment.resolver import Resolver
from merbench.core.experiment.schema import DatasetOptions
from merbench.core.methods.parameters import REQUIRED, Parameter, parameters_of
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import DatasetTraits
from merbench.core.targets.base import FoldTarget, Target


def corpus_of(resolver: Resolver, target: Target, views: Collection[str] = ()) -> corpus.Corpus:
    """List the clips of all the tables. Only those `views` are looked for."""
    sources, absent = {}, []
    for name, choice in resolver.experiment.datasets.items():
        with essential(f"datasets.{name}"):
            if _is_absent(choice, resolver):
                absent.append(name)
                continue
            sources[name] = _source(name, choice, resolver, views)
            if sources[name].role != "test" and not isinstance(target, FoldTarget):
                raise InputError("role: this protocol trains nothing. Remove this key, or the dataset.")
            if sources[name].role == "pretrain" and target.on_videos:
                raise InputError('role: a spotter has no pretraining. Write role = "train".')
    if all(source.role != "test" for source in sources.values()):
        if absent:
            raise InputError(
                f"datasets: say where the data is, with --data NAME=PATH for each that you have of {', '.join(absent)}"
            )
        raise InputError("datasets: each has a `role`, so none is left to test on")
    with essential("datasets", name_key=False):
        found = corpus.gather(sources, videos=target.on_videos)
    for name, source in sources.items():
        if any(step.traits.consumes != "clip" or found.samples[0].form != "clip" for step in source.preprocess):
            raise InputError(
                f"datasets.{name}.preprocess: it takes steps that work on frames, for data that has frames"
            )
    return replace(found, absent=tuple(absent))


def _is_absent(choice: Choice, resolver: Resolver) -> bool:
    """Whether a table is `optional`, and lacks the path that its reader needs."""
    known = parameters_of(resolver.registry.find("dataset", choice.use).load())
    if "optional" in known or "optional" not in choice.options:
        return False
    is_optional = DatasetOptions.parse({"optional": choice.options["optional"]}).optional
    return is_optional and _lacks_path(choice, known)


def _lacks_path(choice: Choice, known: Mapping[str, Parameter]) -> bool:
    return "path" in known and known["path"].default is REQUIRED and "path" not in choice.options


def _source(name: str, choice: Choice, resolver: Resolver, views: Collection[str]) -> corpus.Source:
    known = parameters_of(resolver.registry.find("dataset", choice.use).load())
    if _lacks_path(choice, known):
        raise InputError(f'say where the data is, with --data {name}=PATH or with path = "..."')
    theirs = dict(choice.options)
    ours = DatasetOptions.parse(
        {k: theirs.pop(k) for k in DatasetOptions.model_fields if k in theirs and k not in known}
    )
    with located("preprocess"):
        steps = tuple(resolver.stage("preprocess", step) for step in ours.preprocess)
    reader = Choice(choice.use, theirs)
    stage, readers = resolver.stage("dataset", reader), {}
    for view, given in ours.views.items():
        if view in views:
            with located(f"views.{view}"):
                if not given:  # It would silently be the dataset itself.
                    raise InputError(f'say where its data is, with --data {name}.{view}=PATH or with {view} = "PATH"')
                readers[view] = _view(given, reader, stage, resolver)
    return corpus.Source(
        stage,
        exclude=tuple(map(str, ours.exclude)),
        skip_missing=ours.skip_missing,
        preprocess=steps,
        people=ours.people,
        distinct=tuple(map(str, ours.distinct)),
        role=ours.role,
        views=readers,
    )


def _view(
    given: str | Path | Mapping[str, Any], reader: Choice, stage: Stage[DatasetTraits], resolver: Resolver
) -> Stage[DatasetTraits]:
    """The dataset's own reader and options, but for a path, or for those in a table."""
    options: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"path": given}
    if (use := options.pop("use", reader.use)) != reader.use:
        return resolver.stage("dataset", Choice(use, options))
    path = options.get("path")
    place = resolver.experiment.folder / Path(path).expanduser() if isinstance(path, str | Path) else None
    # A path that isn't there gets its message from the check of the parameters.
    if stage.traits.has_view_parameters and place and place.exists():
        with stage.blamed(passing=(InputError,)):
            options = dict(stage.build().view_parameters(place)) | options
    return resolver.stage("dataset", Choice(use, reader.options | options))
