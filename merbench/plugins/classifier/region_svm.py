"""An SVM whose kernel compares two clips region by region."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from merbench import Array, Context, InputError
from merbench.plugins.classifier.svm import SVM

Region = tuple[slice, slice]
# Relevance is smoothed over this share of a side, since a few hundred clips say little about one pixel.
_SMOOTHING = 0.04


def regions_of(shape: tuple[int, ...], grid: tuple[int, int], *, overlap: bool = False) -> list[Region]:
    """Cut a plane into equal regions. The set is its own mirror image, so neighbours may share a pixel.

    Parameters
    ----------
    shape : (height, width)
    grid : (rows, columns)
    overlap : bool
        Add the regions that lie halfway between those.
    """

    def spans(side: int, parts: int) -> list[slice]:
        halves = range(0, 2 * parts - 1, 1 if overlap else 2)
        return [slice(half * side // (2 * parts), -(-(half + 2) * side // (2 * parts))) for half in halves]

    return list(product(spans(shape[0], grid[0]), spans(shape[1], grid[1])))


def class_share_of_variance(X: Array, y: Array) -> Array:
    """η²: how much of each feature's variance lies between the classes, with all classes counting equally.

    Parameters
    ----------
    X : (N, ...) array
    y : (N,) array

    Returns
    -------
    array of the shape of one row
        From 0 to 1. It is 0 for a constant feature.
    """
    classes = [X[y == label].astype(np.float64) for label in np.unique(y)]
    between = np.var([own.mean(axis=0) for own in classes], axis=0)
    total = between + np.mean([own.var(axis=0) for own in classes], axis=0)
    return np.divide(between, total, out=np.zeros_like(total), where=np.ptp(X, axis=0) > 0)


@dataclass(kw_only=True)
class RegionSVM:
    """An SVM on the mean of several RBF kernels, each of which sees one region of all planes.

    Two clips are then alike if their brows are, even where a blink or the mouth makes the whole faces differ. A
    region's γ is 1 over its total variance on the training side.

    Parameters
    ----------
    grids : list of [rows, columns]
        The grids that cut the planes into regions, each as [rows, columns]. All grids count equally. The default is the
        whole face, and its upper and lower half.
    overlap : bool
        Each grid also has the regions that lie halfway between its own.
    relevance : float
        Weight each pixel of each plane by η² to this power. η² is the share of its variance that lies between the
        training classes, smoothed over its neighbours. With 0, all count alike.
    mirror : bool
        Also train on the mirror image of each clip.
    C : float
        The cost of a training error, as in LIBSVM.
    class_weight : "none" or "balanced"
        With "balanced", every class counts equally.
    """

    consumes: ClassVar[str] = "stacks"
    uses: ClassVar[tuple[str, ...]] = ()
    staged: ClassVar[str] = "C"

    grids: Annotated[tuple[tuple[PositiveInt, PositiveInt], ...], Field(min_length=1)] = ((1, 1), (2, 1))
    overlap: bool = False
    relevance: Annotated[float, Field(ge=0, le=4)] = 0.0
    mirror: bool = False
    C: PositiveFloat = 1.0
    class_weight: Literal["none", "balanced"] = "balanced"

    @property
    def wants_mirror_images(self) -> bool:
        """Whether the runner is to add the mirror image of each training row."""
        return self.mirror

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None, context: Context | None = None) -> Self:
        """Learn the weights, the kernels' widths and the SVM.

        Parameters
        ----------
        X : (N, planes, H, W) array
        y : (N,) array
        sample_weight : (N,) array, optional
        context : Context, optional
            With `mirror`, it must say that the mirror images are among the rows.
        """
        next(self.fit_staged(X, y, [self.C], sample_weight, context))
        return self

    def fit_staged(
        self,
        X: Array,
        y: Array,
        values: Sequence[float],
        sample_weight: Array | None = None,
        context: Context | None = None,
    ) -> Iterator[float]:
        """Fit with each of several values of `C`, on one kernel matrix.

        Parameters
        ----------
        X, y, sample_weight, context
            As in `fit`.
        values : sequence of float
        """
        self._check(X := np.asarray(X), context)
        self._mean, self._weights = X.mean(axis=0, dtype=np.float64), self._pixel_weights(X, np.asarray(y))
        self._rows = self._scaled(X)
        kernel = self._kernel(self._rows)
        for value in values:
            self._svm = SVM(C=value, class_weight=self.class_weight).fit(
                np.empty((len(y), 0)), y, sample_weight, kernel
            )
            yield value

    def predict(self, X: Array) -> Array:
        """The class with the highest score, for each row.

        Parameters
        ----------
        X : (N, planes, H, W) array
        """
        return self._svm.predict(X, self._kernel(self._scaled(X)))

    def predict_scores(self, X: Array) -> Array:
        """The scores of the classifier ``svm``, which add up to 1.

        Parameters
        ----------
        X : (N, planes, H, W) array
        """
        return self._svm.predict_scores(X, self._kernel(self._scaled(X)))

    def state(self) -> dict[str, Array]:
        """What it has learnt, as plain arrays."""
        return self._svm.state() | {"mean": self._mean, "weights": self._weights, "rows": self._rows}

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Become the classifier that was saved.

        Parameters
        ----------
        state : dict of arrays
        """
        self._mean, self._weights, self._rows, self._svm = state["mean"], state["weights"], state["rows"], SVM()
        self._svm.load_state(state)

    def _check(self, X: Array, context: Context | None) -> None:
        if X.ndim < 4:
            raise InputError(
                f"it takes a stack of planes, and the features have the shape {X.shape[1:]}. Use features = "
                '"flow-image".'
            )
        if too_fine := [grid for grid in self.grids if np.greater(grid, X.shape[-2:]).any()]:
            raise InputError(f"grids: {list(too_fine[0])} has more regions than planes of {X.shape[-2:]} have pixels")
        if self.mirror and not (context and context.mirrored):
            raise InputError("mirror: it isn't known what these planes mean. A run adds their mirror images.")

    def _pixel_weights(self, X: Array, y: Array) -> Array:
        from scipy.ndimage import gaussian_filter

        if not self.relevance or not (shares := class_share_of_variance(X, y)).any():
            return np.ones(X.shape[1:])
        return gaussian_filter(shares, _SMOOTHING * np.array(X.shape[-2:]), axes=(-2, -1)) ** self.relevance

    def _scaled(self, X: Array) -> Array:
        """The rows about the training mean, with the planes as the last axis, so that a region is quick to copy."""
        rows = ((X - self._mean) * np.sqrt(self._weights)).reshape(len(X), -1, *np.shape(X)[-2:])
        return np.ascontiguousarray(rows.transpose(0, 2, 3, 1), np.float32)

    def _kernel(self, rows: Array) -> Array:
        """Between those rows and the training rows. Within a grid, a region counts as its pixels' mean weight does."""
        total = np.zeros((len(rows), len(self._rows)), np.float32)
        for grid in self.grids:
            regions = regions_of(rows.shape[1:3], grid, overlap=self.overlap)
            shares = np.array([self._weights[..., down, across].mean() for down, across in regions])
            for (down, across), share in zip(regions, shares / shares.sum() / len(self.grids), strict=True):
                trained = self._rows[:, down, across].reshape(len(self._rows), -1)
                # Given one array twice, BLAS computes half of the products.
                given = trained if rows is self._rows else rows[:, down, across].reshape(len(rows), -1)
                total += np.float32(share) * _rbf(given, trained)
        return total.astype(np.float64)


def _rbf(rows: Array, trained: Array) -> Array:
    """The training rows are centred, so their mean squared length is their total variance."""
    squares, trained_squares = (np.einsum("ij,ij->i", own, own) for own in (rows, trained))
    exponent = rows @ trained.T
    exponent -= squares[:, None] / 2
    exponent -= trained_squares / 2
    exponent *= 2 / (trained_squares.mean() or 1)
    return np.exp(np.minimum(exponent, 0, out=exponent), out=exponent)
