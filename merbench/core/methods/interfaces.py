"""The contract of each kind of stage. A plugin needs no base class: it only has to have these methods.

Any method of a stage may also take an argument named ``context``, and is then given a `Context`. What a class may
declare besides is in `merbench.core.methods.traits`. A type checker can compare a class with its interface::

    spotter: merbench.Spotter = MySpotter()
"""

from __future__ import annotations

import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
    """One split of the samples.

    Parameters
    ----------
    name : str
        The name of the fold in the results, such as the tested subject.
    train, test : sequences of int
        The clips to train on and to test on, as positions in the list of samples.
    task : str, optional
        Folds with the same task are pooled into one row.
    """

    name: str
    train: Sequence[int] | Array
    test: Sequence[int] | Array
    task: str = ""


class Dataset(typing.Protocol):
    """Lists labelled clips."""

    def samples(self) -> Iterable[Sample]:
        """List every clip, quickly. Raise `InputError` for anything that the user has to mend."""


class Preprocessor(typing.Protocol):
    """Changes a clip or, with ``consumes = "flow"``, a flow. An experiment lists the latter under ``postflow``."""

    def process(self, x: Any, /) -> Clip | Flow:
        """Return the same type as was given.

        Parameters
        ----------
        x : Clip or Flow
            `Clip.map` keeps the frames lazy.
        """


class Spotter(typing.Protocol):
    """Finds the apex of a clip."""

    def spot(self, clip: Clip, /) -> int:
        """Return the apex as an index into the frames.

        Parameters
        ----------
        clip : Clip
            Its frames are grey unless the class declares ``colour = True``.
        """


class IntervalSpotter(typing.Protocol):
    """Finds the expressions in a long video. It is offered as a spotter.

    With ``fit(videos, intervals)`` it learns in each fold. docs/long-videos.md has its other optional steps.
    """

    def intervals(self, video: Any, /) -> Iterable[Sequence[float]]:
        """Return the first and the last frame of each, as indices. An `Interval` can say more.

        Parameters
        ----------
        video : Clip, or what the spotter's step before has made of it
            Its frames are grey unless the class declares ``colour = True``.
        """


class FlowEstimator(typing.Protocol):
    """Measures the motion between two frames."""

    def estimate(self, first: Array, second: Array, /) -> Array:
        """Measure the motion from the first frame to the second.

        Parameters
        ----------
        first, second : (H, W) or (H, W, 3) uint8 arrays
            The two frames. They are grey unless the class declares ``colour = True``.

        Returns
        -------
        (H, W, 2) float32 array
            The motion (p, q) in x and y, in pixels, such that ``first[y, x] ≈ second[y + q, x + p]``.
        """


class FeatureExtractor(typing.Protocol):
    """Turns one clip into an array. With ``fit(extracted, y)`` and ``transform(extracted)`` it learns in each fold."""

    def extract(self, x: Any, /) -> Array:
        """Return an array whose shape is the same for every clip.

        Parameters
        ----------
        x : Flow, Clip or list of Flow
            As the class declares with ``consumes``: ``"flow"`` (the default), ``"clip"`` or ``"flow-sequence"``.
        """


class Augmenter(typing.Protocol):
    """Adds flow fields to the training side of a fold."""

    def augment(self, X: Array, y: Array, rng: np.random.Generator, /) -> tuple[Array, Array]:
        """Return only the extra fields, at the size of the given ones, and their labels.

        Parameters
        ----------
        X : (N, H, W, 2) array
            The training fields.
        y : (N,) array
            Their labels.
        rng : numpy.random.Generator
            The source of all random choices.
        """


class DomainAdapter(typing.Protocol):
    """Brings the two sides of a fold closer. It is marked unless it declares ``transductive = False``."""

    def adapt(self, Xs: Array, ys: Array, Xt: Array, /) -> Adapted:
        """Return both sides, adapted.

        Parameters
        ----------
        Xs : (ns, features) array
            The training rows.
        ys : (ns,) array
            Their labels.
        Xt : (nt, features) array
            The test rows.
        """


class Classifier(typing.Protocol):
    """Learns to name a row's class, as in scikit-learn."""

    def fit(self, X: Any, y: Array, /) -> object:
        """Learn from the training rows.

        Parameters
        ----------
        X : array, or dict of arrays
            (N, features) by default. With ``consumes = "stacks"`` the rows keep the extractor's shape, and with
            ``consumes = "inputs"`` there is such an array for each input, by its name.
        y : (N,) array
            The labels, as 0, 1, 2, ….
        """

    def predict(self, X: Any, /) -> Array:
        """Return a label for each row.

        Parameters
        ----------
        X : array, or dict of arrays
            The test rows, in the form of the training rows.
        """


class Protocol(typing.Protocol):
    """Splits the samples. It is the only plugin that sees a test label."""

    def folds(self, samples: Sequence[Sample], /) -> Iterable[Fold]:
        """Give the folds.

        Parameters
        ----------
        samples : sequence of Sample
            The clips of all the experiment's datasets.

        Returns
        -------
        iterable of Fold
            No clip may be on both sides of one.
        """
