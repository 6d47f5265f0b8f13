"""Turns an experiment's dataset tables into their clips. Some options are the runner's, so every dataset has them."""

from collections.abc import Sequence
from typing import Any

from merbench.core import corpus
from merbench.core.errors import InputError, essential, located
from merbench.core.experiment import Choice, Experiment, parse_slot
from merbench.core.parameters import REQUIRED, parameters_of
from merbench.core.registry import Registry
from merbench.core.variants import Resolver

_RUNNERS_OPTIONS: Sequence[str] = ("exclude", "skip_missing", "preprocess")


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
                resolver.stage("dataset", Choice(choice.use, theirs)), *_exclusions(ours), steps
            )
    with essential("datasets", name_key=False):
        found = corpus.gather(sources, videos=evaluates == "intervals")
    for name, source in sources.items():
        if any(step.traits.consumes != "clip" or found.samples[0].form != "clip" for step in source.preprocess):
            raise InputError(
                f"datasets.{name}.preprocess: it takes steps that work on frames, for data that has frames"
            )
    return found


def _exclusions(options: dict[str, Any]) -> tuple[tuple[str, ...], bool]:
    exclude, skip_missing = options.get("exclude", []), options.get("skip_missing", False)
    if not isinstance(exclude, list | tuple) or not all(isinstance(name, str) for name in exclude):
        raise InputError(f'exclude: write a list such as ["SUBJECT/CLIP", "SUBJECT"], not {exclude!r}')
    if not isinstance(skip_missing, bool):
        raise InputError(f"skip_missing: write true or false, not {skip_missing!r}")
    return tuple(exclude), skip_missing
