"""The contract of each kind of stage. A plugin needs no base class: it only has to have these methods.

Any method of a stage may also take an argument named ``context``, and is then given a `Context`.
"""

from __future__ import annotations

import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.samples import Sample


@dataclass(frozen=True, eq=False)
class Adapted:
    """What a domain adapter returns.

    Parameters
    ----------
    Xs, Xt : arrays
        The source and target rows, in the order in which they came.
    weights : (ns,) array, optional
        The classifier's ``sample_weight``.
    predictions : (nt,) array, optional
        The adapter's own answers, which stand where the pipeline has no classifier.
    """

    Xs: Array
    Xt: Array
    weights: Array | None = None
    predictions: Array | None = None


@dataclass(frozen=True, eq=False)
class Fold:
    """One split, as positions in the list of samples. Folds with the same `task` are pooled into one row."""

    name: str
    train: Sequence[int] | Array
    test: Sequence[int] | Array
    task: str = ""


class Dataset(typing.Protocol):
    def samples(self) -> Iterable[Sample]:
        """List every clip, quickly. Raise `InputError` for anything that the user has to mend."""


class Preprocessor(typing.Protocol):
    """``consumes`` is ``"clip"`` (the default) or ``"flow"``; an experiment lists the latter under ``postflow``."""

    def process(self, x: Any, /) -> Clip | Flow:
        """Return the same type as was given. `Clip.map` keeps the frames lazy."""


class Spotter(typing.Protocol):
    """Frames are grey unless ``colour = True``."""

    def spot(self, clip: Clip, /) -> int:
        """Return the apex as an index into ``clip.frames``."""


class FlowEstimator(typing.Protocol):
    """Frames are grey unless ``colour = True``."""

    def estimate(self, first: Array, second: Array, /) -> Array:
        """Return float32 (H, W, 2), x then y in pixels, such that first[y, x] ≈ second[y + q, x + p]."""


class FeatureExtractor(typing.Protocol):
    """``consumes`` is ``"flow"`` (the default), ``"clip"`` or ``"flow-sequence"`` (one flow per consecutive pair).

    Optional: ``fit(extracted, y)`` and ``transform(extracted)``, which run inside each fold; ``groups(length)``, the
    region of each feature; and for clips, ``colour = True`` and ``needs_apex = False``.
    """

    def extract(self, x: Any, /) -> Array:
        """Return an array whose shape is the same for every clip."""


class Augmenter(typing.Protocol):
    def augment(self, X: Array, y: Array, rng: np.random.Generator, /) -> tuple[Array, Array]:
        """Given the training fields (N, H, W, 2), return only the extra fields, at that size, and their labels."""


class DomainAdapter(typing.Protocol):
    """``transductive`` is taken to be True unless the adapter says that it learns nothing from `Xt`."""

    def adapt(self, Xs: Array, ys: Array, Xt: Array, /) -> Adapted:
        """Rows are samples."""


class Classifier(typing.Protocol):
    """`X` is (N, features) unless ``consumes = "stacks"``, which keeps the extractor's shape. `y` is 0, 1, 2, ….

    Optional: ``pairwise(A, B)`` and its name, ``pairwise_name``. The runner then computes that matrix once for all
    folds and parameters, and hands slices of it to `fit` and `predict` as their argument ``pairwise``.
    """

    def fit(self, X: Array, y: Array, /) -> object: ...

    def predict(self, X: Array, /) -> Array: ...


class Protocol(typing.Protocol):
    """Splits the samples, and is the only plugin that sees a test label.

    Optional: ``shares_people = True`` lets one person be on both sides; ``evaluates`` is ``"classifier"`` (the
    default), ``"spotter"`` or ``"flow"``; ``measure(sample, output)`` turns a spotter's or an estimator's output into
    columns of the predictions; ``score(predictions)`` pools them; and ``columns`` maps the scores to show to
    ``"high"`` or ``"low"``, whichever is better. The first column ranks the rows.
    """

    def folds(self, samples: Sequence[Sample], /) -> Iterable[Fold]: ...
