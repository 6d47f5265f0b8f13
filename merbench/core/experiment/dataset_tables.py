"""Turns an experiment's dataset tables into their clips. Some options are the runner's, so every dataset has them."""

from collections.abc import Sequence
from typing import Any, TypeVar

from merbench.core.data.errors import InputError, essential, located
from merbench.core.experiment import corpus
from merbench.core.experiment.schema import Choice, Experiment, parse_slot
from merbench.core.experiment.variants import Resolver
from merbench.core.methods.parameters import REQUIRED, parameters_of
from merbench.core.methods.registry import Registry

T = TypeVar("T")
_RUNNERS_OPTIONS: Sequence[str] = ("exclude", "skip_missing", "preprocess", "people", "distinct")


def corpus_of(experiment: Experiment, registry: Registry, resolver: Resolver, evaluates: str) -> corpus.Corpus:
    sources = {}
    for name, choice in experiment.datasets.items():
        with essential(f"datasets.{name}"):
            known = parameters_of(registry.find("dataset", choice.use).load())
            if "path" in known and known["path"].default is REQUIRED and "path" not in choice.options:
                raise InputError(f'say where the data is, with --data {name}=PATH or with path = "..."')
            theirs = dict(choice.options)
            ours = {key: theirs.pop(key) for key in _RUNNERS_OPTIONS if key in theirs and key not in known}
            with located("preprocess"):
                steps = tuple(
                    resolver.stage("preprocess", step) for step in parse_slot("preprocess", ours.get("preprocess"))
                )
            sources[name] = corpus.Source(
                resolver.stage("dataset", Choice(choice.use, theirs)),
                exclude=_names(ours, "exclude", '["SUBJECT/CLIP", "SUBJECT", "DATABASE"]'),
                skip_missing=_single(ours, "skip_missing", False, "true or false"),
                preprocess=steps,
                people=_single(ours, "people", "", 'a name such as "smic"'),
                distinct=_names(ours, "distinct", '["s01", "others"]'),
            )
    with essential("datasets", name_key=False):
        found = corpus.gather(sources, videos=evaluates == "intervals")
    for name, source in sources.items():
        if any(step.traits.consumes != "clip" or found.samples[0].form != "clip" for step in source.preprocess):
            raise InputError(
                f"datasets.{name}.preprocess: it takes steps that work on frames, for data that has frames"
            )
    return found


def _names(options: dict[str, Any], option: str, example: str) -> tuple[str, ...]:
    names = options.get(option, [])
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not all(type(name) in (str, int) for name in names):
        raise InputError(f"{option}: write a list such as {example}, not {names!r}")
    return tuple(map(str, names))


def _single(options: dict[str, Any], option: str, default: T, example: str) -> T:
    if not isinstance(value := options.get(option, default), type(default)):
        raise InputError(f"{option}: write {example}, not {value!r}")
    return value
