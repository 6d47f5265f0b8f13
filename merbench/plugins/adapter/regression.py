"""Transfer regression: a map W from features onto labels, sparse by features or by facial regions."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from merbench import Adapted, Array, Context, InputError
from merbench.plugins.adapter.common import Adapter, one_hot, regions_of, span
from merbench.plugins.adapter.ialm import Blocks, ialm, not_all_zero


def simplex(rows: Array) -> Array:
    """Each row's nearest point whose values are not negative and sum to 1."""
    thresholds = (np.sort(rows, axis=1)[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - thresholds.max(axis=1, keepdims=True), 0)


def mean_gap(Xs: Array, Xt: Array) -> Array:
    return Xs.mean(axis=0) - Xt.mean(axis=0)


def covariance_gap(Xs: Array, Xt: Array) -> Array:
    """Rows M with ‖MW‖ = ‖(Σs − Σt)W‖ for every W, of which there are no more than samples."""
    if len(Xt) < 2:
        raise InputError("the target has one row, and so no covariance")
    X = np.vstack([Xs, Xt])
    F = span(X)
    gap = np.cov(F[: len(Xs)], rowvar=False) - np.cov(F[len(Xs) :], rowvar=False)
    return np.atleast_2d(gap) @ (F / np.square(F).sum(axis=0)).T @ X


class _Regression(Adapter):
    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        W = self.coefficients(Xs, one_hot(ys), Xt, context)
        return Adapted(Xs @ W, Xt @ W, predictions=(Xt @ W).argmax(axis=1))

    def coefficients(self, Xs: Array, Y: Array, Xt: Array, context: Context) -> Array:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class DoSL(_Regression):
    """A sparse linear map W from the features onto the labels Y, under which the domains' means agree.

    It minimises ‖Y − XsW‖² + λ‖δW‖² + μ‖W‖₂,₁, where δ is the gap between those means. The defaults suit raw features.

    Parameters
    ----------
    lambda : float
        λ, the weight of the gap between the domains' means.
    mu : float
        μ, the weight of sparsity. A larger value keeps fewer features.
    """

    lambda_: NonNegativeFloat = 100.0
    mu: NonNegativeFloat = 0.1

    def coefficients(self, Xs: Array, Y: Array, Xt: Array, context: Context) -> Array:
        return self._fit([Xs], Y, [mean_gap(Xs, Xt)], context)

    def _fit(self, labelled: list[Array], Y: Array, gaps: list[Array], context: Context) -> Array:
        D = np.vstack([*labelled, np.sqrt(self.lambda_) * np.vstack(gaps)])
        return not_all_zero(ialm(D, Y, self.mu, context, Blocks(self._groups(context, D.shape[1]))))

    def _groups(self, context: Context, features: int) -> Array:
        return np.arange(features)


@dataclass(frozen=True, kw_only=True)
class TGSR(_Regression):
    """As dosl, but a fixed number of facial regions is kept.

    Parameters
    ----------
    q : int, optional
        The number of regions that are kept. By default that is half of them.
    lambda : float
        λ, the weight of the gap between the domains' means.
    """

    q: PositiveInt | None = None
    lambda_: NonNegativeFloat = 100.0

    def coefficients(self, Xs: Array, Y: Array, Xt: Array, context: Context) -> Array:
        groups = regions_of(context, Xs.shape[1])
        if (keep := self.q or groups.max() // 2 + 1) > groups.max() + 1:
            context.note(f"q = {keep} is more than the {groups.max() + 1} regions, so all are kept")
        D = np.vstack([Xs, np.sqrt(self.lambda_) * mean_gap(Xs, Xt)])
        return not_all_zero(ialm(D, Y, 0, context, Blocks(groups, keep), start=(1, 0)), "lambda")


@dataclass(frozen=True, kw_only=True)
class DALSR(DoSL):
    """As dosl, but the covariances must agree too, and the target joins in with soft labels.

    Parameters
    ----------
    lambda : float
        λ, the weight of the gaps between the domains' means and between their covariances.
    rounds : int
        How often the soft labels and the map are fitted in turn.
    """

    rounds: PositiveInt = 3

    def coefficients(self, Xs: Array, Y: Array, Xt: Array, context: Context) -> Array:
        gaps = [mean_gap(Xs, Xt), covariance_gap(Xs, Xt)]
        W = self._fit([Xs], Y, gaps, context)
        for _ in range(self.rounds):
            W = self._fit([Xs, Xt], np.vstack([Y, simplex(Xt @ W)]), gaps, context)
        return W


@dataclass(frozen=True, kw_only=True)
class TALSR(DoSL):
    """As dosl, but each projected target row must be a sparse combination of projected source rows.

    Parameters
    ----------
    lambda : float
        λ, the weight of what the combinations leave unexplained. In the first fit, which is that of dosl, it weighs the
        gap between the means.
    tau : float
        τ, the weight of the combinations' sparsity.
    rounds : int
        How often the combinations and the map are fitted in turn.
    """

    lambda_: NonNegativeFloat = 1.0
    tau: NonNegativeFloat = 0.1
    rounds: PositiveInt = 3

    def coefficients(self, Xs: Array, Y: Array, Xt: Array, context: Context) -> Array:
        W = super().coefficients(Xs, Y, Xt, context)
        for _ in range(self.rounds):
            W = self._fit([Xs], Y, [self._unexplained(Xt, Xs, W, context)], context)
        return W

    def _unexplained(self, X: Array, by: Array, W: Array, context: Context) -> Array:
        """X − Z·by, for the sparse Z with which by·W best gives X·W."""
        return X - ialm((by @ W).T, (X @ W).T, self.tau, context).T @ by


@dataclass(frozen=True, kw_only=True)
class TTRLSR(TALSR):
    """As talsr, but in both directions, sparse by facial regions, and with soft labels for the target.

    Parameters
    ----------
    mu : float
        μ, the weight of sparsity. A larger value keeps fewer regions.
    rounds : int
        How often the soft labels, the combinations and the map are fitted in turn.
    """

    def coefficients(self, Xs: Array, Y: Array, Xt: Array, context: Context) -> Array:
        W = DoSL.coefficients(self, Xs, Y, Xt, context)
        for _ in range(self.rounds):
            gaps = [self._unexplained(Xt, Xs, W, context), self._unexplained(Xs, Xt, W, context)]
            W = self._fit([Xs, Xt], np.vstack([Y, simplex(Xt @ W)]), gaps, context)
        return W

    def _groups(self, context: Context, features: int) -> Array:
        return regions_of(context, features)
