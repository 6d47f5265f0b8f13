"""How a method of each kind is built, given its input and called, as the runner would, but with nothing forgiven."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from merbench import Array, Clip, Context, InputError, Sample
from merbench.core.experiment import corpus, folds
from merbench.core.methods import contracts
from merbench.core.methods.parameters import REQUIRED, checked_arguments, parameters_of
from merbench.core.methods.traits import Traits, accepts
from merbench.testing import inputs

Inputs = dict[str, Any]


class Failure(Exception):
    """Says what was expected, and what usually causes the difference."""


class Skip(Exception):
    """Says why the check doesn't apply."""


class NotDeclared(Exception):
    """The method doesn't offer what the check is about, so the check isn't even listed."""


@dataclass
class Candidate:
    kind: str
    target: type
    parameters: dict[str, Any]
    folder: Path
    illustrated: bool = False

    def build(self, *, quick: bool = True) -> Any:
        """With the class's ``check_parameters`` if `quick`."""
        given = self._given(quick=quick)
        known = parameters_of(self.target)
        if missing := [
            name for name, parameter in known.items() if parameter.default is REQUIRED and name not in given
        ]:
            raise Skip(f"it needs your {' and '.join(missing)}. To check it, add --set {missing[0]}=VALUE.")
        arguments = checked_arguments(self.target, given, self.folder)
        if "random_state" in known and known["random_state"].default is None:
            arguments.setdefault("random_state", 0)
        try:
            return self.target(**arguments)
        except InputError as error:
            raise Skip(f"{error} To check it, add --set NAME=VALUE.") from None

    def setting(self, name: str) -> Any:
        """The value that `build` gives a parameter."""
        return self._given(quick=True).get(name, parameters_of(self.target)[name].default)

    def _given(self, *, quick: bool) -> dict[str, Any]:
        return (dict(getattr(self.target, "check_parameters", {})) if quick else {}) | self.parameters

    @cached_property
    def traits(self) -> Traits:
        return Traits.of(self.kind, self.build())

    def call(self, instance: Any, method: str, *args: Any, **options: Any) -> Any:
        if accepts(instance, method, "context"):
            groups = np.arange(inputs.FEATURES) // 8 if self.kind == "adapter" else None
            options["context"] = Context(
                classes=("a", "b", "c"), groups=groups, uses=self.traits.uses_in_fold, illustrated=self.illustrated
            )
        return getattr(instance, method)(*args, **options)

    def inputs(self, number: int = 0, *, flat: bool = False) -> Inputs:
        traits = self.traits
        match self.kind, traits.consumes:
            case "preprocess", "clip":
                return {"clip": inputs.portrait(flat=flat)}
            case ("spotter", _) | ("features", "clip"):
                clip = self.seen(inputs.clip(number, flat=flat))
                return {"clip": clip.replace(apex=None) if self.kind == "spotter" else clip}
            case _, "flow":
                return {"flow": inputs.flow(number, flat=flat)}
            case _, "flow-sequence":
                clip = self.seen(inputs.clip(number, flat=flat))
                return {"flows": [inputs.flow(number, flat=flat, step=t) for t in range(1, len(clip))], "clip": clip}
            case "flow", _:
                return self.frame_pair(*inputs.shifted_texture(0.9, -0.45, flat=flat))
            case "augmenter", _:
                X, y, _ = inputs.labelled_rows((28, 28, 2), flat=flat)
                return {"X": X.astype(np.float32) - 1, "y": y}
            case ("adapter", _) | ("classifier", _):
                shape = getattr(
                    self.target, "check_shape", (3, 28, 28) if traits.consumes == "stacks" else (inputs.FEATURES,)
                )
                return dict(zip(("X", "y", "test"), inputs.labelled_rows(shape, flat=flat), strict=True))
        return {"samples": inputs.two_cameras()} if self.kind == "protocol" else {}

    def seen(self, clip: Clip) -> Clip:
        return clip.replace(frames=np.asarray((clip if self.traits.colour else clip.grey()).frames))

    def frame_pair(self, first: Array, second: Array) -> Inputs:
        frames = {"first": first, "second": second}
        return {name: np.dstack([frame] * 3) if self.traits.colour else frame for name, frame in frames.items()}

    def answer(self, given: Inputs | None = None, instance: Any = None) -> Any:
        """The output, after the runner's checks of its type and shape."""
        instance = self.build() if instance is None else instance
        return _TRIALS[self.kind](self, instance, self.inputs() if given is None else given)


def contents(value: Any) -> list[Any]:
    """Everything in a value, as a flat list that can be compared."""
    if isinstance(value, Clip):
        return contents([np.asarray(value.frames), value.fps, value.landmarks, value.mask, value.times, value.apex])
    if isinstance(value, Sample):
        return [value.id, value.label, value.apex]
    if is_dataclass(value):
        return contents([getattr(value, field.name) for field in fields(value)])
    if isinstance(value, list | tuple | dict):
        return [part for item in (value.values() if isinstance(value, dict) else value) for part in contents(item)]
    return [(value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value]


def _dataset(candidate: Candidate, dataset: Any, given: Inputs) -> Any:
    try:
        listed = list(candidate.call(dataset, "samples"))
    except (InputError, FileNotFoundError) as error:
        raise Skip(f"it needs your files: {error}") from None
    samples = [corpus.checked(sample) for sample in listed]
    if not samples:
        raise Failure("At least one sample was expected. Raise merbench.InputError if the user's files are missing.")
    content = getattr(contracts, samples[0].form)(samples[0].load())
    return samples, _read(content) if isinstance(content, Clip) else content


def _read(clip: Clip) -> Clip:
    size = contracts.frame(clip.frames[0], None).shape[:2]
    return clip.replace(frames=[contracts.frame(frame, size) for frame in clip.frames])


def _preprocess(candidate: Candidate, step: Any, given: Inputs) -> Any:
    output = candidate.call(step, "process", *given.values())
    return _read(contracts.clip(output)) if "clip" in given else contracts.flow(output)


def _spotter(candidate: Candidate, spotter: Any, given: Inputs) -> int:
    return contracts.apex(candidate.call(spotter, "spot", given["clip"]), len(given["clip"]))


def _flow(candidate: Candidate, estimator: Any, given: Inputs) -> Array:
    return contracts.field(candidate.call(estimator, "estimate", *given.values()), given["first"].shape[:2])


def _features(candidate: Candidate, extractor: Any, given: Inputs) -> Array:
    options = {"clip": given["clip"]} if "flows" in given and candidate.traits.takes_clip else {}
    return contracts.features(candidate.call(extractor, "extract", next(iter(given.values())), **options))


def _augmenter(candidate: Candidate, augmenter: Any, given: Inputs) -> Any:
    X, y = given["X"], given["y"]
    options = (
        {"nearby": np.stack([X * (1 + offset / 9) for offset in offsets], axis=1)}
        if (offsets := candidate.traits.apex_offsets)
        else {}
    )
    return contracts.fakes(candidate.call(augmenter, "augment", X, y, np.random.default_rng(0), **options), X, y)


def _adapter(candidate: Candidate, adapter: Any, given: Inputs) -> Any:
    return contracts.adapted(candidate.call(adapter, "adapt", *given.values()), given["y"], len(given["test"]))


def _classifier(candidate: Candidate, classifier: Any, given: Inputs) -> Array:
    candidate.call(classifier, "fit", given["X"], given["y"])
    predictions = candidate.call(classifier, "predict", given["test"])
    return contracts.labels(predictions, len(given["test"]), given["y"], "the predictions")


def _protocol(candidate: Candidate, protocol: Any, given: Inputs) -> list[Any]:
    folds.evaluated_stage(protocol)
    return list(protocol.folds(given["samples"]))


_TRIALS: dict[str, Callable[[Candidate, Any, Inputs], Any]] = {
    "dataset": _dataset,
    "preprocess": _preprocess,
    "spotter": _spotter,
    "flow": _flow,
    "features": _features,
    "augmenter": _augmenter,
    "adapter": _adapter,
    "classifier": _classifier,
    "protocol": _protocol,
}
