"""The nine kinds of method, and the pluggy hook through which each is offered."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import pluggy

from merbench.core.methods import interfaces

hookspec = pluggy.HookspecMarker("merbench")
hookimpl = pluggy.HookimplMarker("merbench")
"""The decorator that marks a function of a plugin as a hook, such as ``merbench_classifiers``."""

Fidelity = Literal["verified", "specified", "approximate"]


@dataclass(frozen=True)
class Method:
    """The name and the class of one method. A plugin's hook returns a list of these.

    Parameters
    ----------
    name : str
        What an experiment file calls it.
    target : class or "module:Class"
        Its constructor's arguments are the method's parameters. A string is imported only when it is needed.
    summary, reference : str
        One line on what it does, and the paper that it comes from.
    fidelity : str
        ``verified``: a test reproduces a published figure or an independent implementation. ``specified``: it follows
        the paper or its authors' code. ``approximate``: some details are the plugin's own.
    ours : str
        For an approximate method, one line on which details those are.

    Examples
    --------
    >>> from merbench import hookimpl
    >>> class LastFrame:
    ...     def spot(self, clip):
    ...         return len(clip) - 1
    >>> @hookimpl
    ... def merbench_spotters():
    ...     return [Method("last-frame", LastFrame, "Takes the last frame as the apex")]
    >>> merbench_spotters()[0].name
    'last-frame'
    """

    name: str
    target: type | str
    summary: str = ""
    reference: str = ""
    fidelity: Fidelity = "approximate"
    ours: str = ""


class Kind(NamedTuple):
    """A kind of method: its hook, what messages call it, and the interfaces of which its classes must have one."""

    hook: str
    noun: str
    interface: type
    other_interface: type | None = None

    @property
    def calls(self) -> tuple[str, ...]:
        """The names of the methods in its interfaces."""
        return tuple(name for own in self._interfaces() for name in own)

    def lacking(self, target: type) -> str | None:
        """Name a method of the first interface that a class lacks, unless it has all of either."""
        lacks = [[name for name in own if not hasattr(target, name)] for own in self._interfaces()]
        return lacks[0][0] if all(lacks) else None

    def _interfaces(self) -> list[list[str]]:
        given = filter(None, (self.interface, self.other_interface))
        return [[name for name in vars(interface) if not name.startswith("_")] for interface in given]


KINDS = {
    "dataset": Kind("merbench_datasets", "dataset", interfaces.Dataset),
    "preprocess": Kind("merbench_preprocessors", "preprocessor", interfaces.Preprocessor),
    "spotter": Kind("merbench_spotters", "spotter", interfaces.Spotter, interfaces.IntervalSpotter),
    "flow": Kind("merbench_flow_estimators", "flow estimator", interfaces.FlowEstimator),
    "features": Kind("merbench_feature_extractors", "feature extractor", interfaces.FeatureExtractor),
    "augmenter": Kind("merbench_augmenters", "augmenter", interfaces.Augmenter),
    "adapter": Kind("merbench_domain_adapters", "domain adapter", interfaces.DomainAdapter),
    "classifier": Kind("merbench_classifiers", "classifier", interfaces.Classifier),
    "protocol": Kind("merbench_protocols", "protocol", interfaces.Protocol),
}


class Hooks(Protocol):
    """The functions through which a plugin offers methods, one for each kind.

    A plugin writes any of them as a plain function without arguments, marks it with ``@hookimpl``, and returns a list
    of `Method` records. Each kind's interface, such as `merbench.FlowEstimator`, has its full contract.
    """

    @hookspec
    def merbench_datasets(self) -> Iterable[Method]:
        """Datasets: ``samples()`` lists labelled clips whose content loads later."""

    @hookspec
    def merbench_preprocessors(self) -> Iterable[Method]:
        """Preprocessors: ``process(clip) -> Clip`` or, with ``consumes = "flow"``, ``process(flow) -> Flow``."""

    @hookspec
    def merbench_spotters(self) -> Iterable[Method]:
        """Spotters: ``spot(clip)`` returns the index of the apex, and ``intervals(video)`` a long video's events."""

    @hookspec
    def merbench_flow_estimators(self) -> Iterable[Method]:
        """Flow estimators: ``estimate(first, second)`` takes uint8 frames and returns (H, W, 2) pixels, x then y."""

    @hookspec
    def merbench_feature_extractors(self) -> Iterable[Method]:
        """Feature extractors: ``extract(x)`` turns one flow, flow sequence or clip into an array, and never learns."""

    @hookspec
    def merbench_augmenters(self) -> Iterable[Method]:
        """Augmenters: ``augment(X, y, rng)`` returns extra flow fields and their labels, from one fold's training."""

    @hookspec
    def merbench_domain_adapters(self) -> Iterable[Method]:
        """Domain adapters: ``adapt(Xs, ys, Xt)`` returns `Adapted` features, and never sees a target label."""

    @hookspec
    def merbench_classifiers(self) -> Iterable[Method]:
        """Classifiers: scikit-learn's ``fit(X, y)`` and ``predict(X)``."""

    @hookspec
    def merbench_protocols(self) -> Iterable[Method]:
        """Protocols: ``folds(samples)`` yields named folds, and ``score(predictions)`` fills the leaderboard."""
