"""Classifiers that code a row as a sparse sum of atoms."""

import warnings
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import Array, Context
from merbench.plugins.adapter.scaling import unit_rows
from merbench.plugins.classifier.pairwise import as_rows
from merbench.plugins.state import ArrayState


@dataclass
class SRC(ArrayState):
    """Writes a row as a sparse sum of all training rows, and predicts the class whose rows explain it best.

    Parameters
    ----------
    lambda : float
        λ, the weight of sparsity in the lasso ½‖y − Dx‖² + λ‖x‖₁. A larger value uses fewer training rows.
    """

    uses: ClassVar[tuple[str, ...]] = ()
    fitted = ("_atoms", "_y")

    lambda_: PositiveFloat = 0.01

    def fit(self, X: Array, y: Array) -> Self:
        self._atoms, self._y = unit_rows(as_rows(X)), np.asarray(y)
        return self

    def predict(self, X: Array) -> Array:
        return np.unique(self._y)[self.predict_scores(X).argmax(axis=1)]

    def predict_scores(self, X: Array) -> Array:
        """The share of the row's energy that each class explains."""
        from sklearn.decomposition import sparse_encode

        rows = unit_rows(as_rows(X))
        with warnings.catch_warnings(action="ignore"):  # LARS passes over atoms that repeat others, and says so.
            codes = sparse_encode(rows, self._atoms, algorithm="lasso_lars", alpha=self.lambda_)
        residuals = [rows - codes[:, self._y == c] @ self._atoms[self._y == c] for c in np.unique(self._y)]
        return 1 - np.square(residuals).sum(axis=2).T


def matching_pursuit(rows: Array, atoms: Array, sparsity: int) -> Array:
    """Codes with at most so many non-zeros. The atoms may have any length."""
    from sklearn.linear_model import orthogonal_mp_gram

    lengths = np.maximum(np.linalg.norm(atoms, axis=1), 1e-300)
    unit = atoms / lengths[:, None]
    with warnings.catch_warnings(action="ignore"):  # It stops early on a row that it has explained, and says so.
        codes = orthogonal_mp_gram(unit @ unit.T, unit @ rows.T, n_nonzero_coefs=min(sparsity, len(atoms)))
    return codes.reshape(len(atoms), len(rows)).T / lengths


@dataclass
class RelaxedKSVD(ArrayState):
    """Learns a dictionary of atoms, writes each row as a sparse sum of those, and classifies that code linearly.

    Parameters
    ----------
    atoms : int
        The most atoms for each class.
    sparsity : int
        The most atoms that the code of one row may use.
    alpha : float
        α, the weight of the linear classifier's error while the dictionary is learnt.
    beta : float
        β, the weight of the spread of the codes within a class.
    rounds : int
        How often the codes and the atoms are fitted in turn.
    """

    uses: ClassVar[tuple[str, ...]] = ("seed",)
    check_parameters: ClassVar[dict[str, int]] = {"rounds": 3}
    fitted = ("_classes", "_D", "_W")

    atoms: PositiveInt = 20
    sparsity: PositiveInt = 10
    alpha: NonNegativeFloat = 1.0
    beta: NonNegativeFloat = 0.1
    rounds: PositiveInt = 20

    def fit(self, X: Array, y: Array, context: Context | None = None) -> Self:
        rng = (context or Context()).rng
        self._classes, codes = np.unique(y, return_inverse=True)
        # Every atom lies in the rows' span, so the work is done in a basis of that.
        basis, triangle = np.linalg.qr(unit_rows(as_rows(X)).T)
        Y, H = triangle.T, np.eye(len(self._classes))[codes]
        D = Y[np.concatenate([rng.permutation(np.flatnonzero(column))[: self.atoms] for column in H.T])]
        S = matching_pursuit(Y, D, self.sparsity)
        a, b = np.sqrt(self.alpha), np.sqrt(self.beta)
        for _ in range(self.rounds):
            means = H.T @ S / H.sum(axis=0)[:, None]
            stacked = np.hstack([D, a * _ridge(S, H), b * np.eye(len(D))])
            S = matching_pursuit(np.hstack([Y, a * H, b * means[codes]]), stacked, self.sparsity)
            _update_atoms(Y, S, D)
        # The codes above were found with the labels' help. W must fit codes that are found as a test row's will be.
        self._D, self._W = D @ basis.T, _ridge(matching_pursuit(Y, D, self.sparsity), H)
        return self

    def predict(self, X: Array) -> Array:
        return self._classes[self.predict_scores(X).argmax(axis=1)]

    def predict_scores(self, X: Array) -> Array:
        """The linear classifier's output."""
        return matching_pursuit(unit_rows(as_rows(X)), self._D, self.sparsity) @ self._W


def _ridge(S: Array, H: Array) -> Array:
    return np.linalg.solve(S.T @ S + 0.01 * np.eye(S.shape[1]), S.T @ H)


def _update_atoms(Y: Array, S: Array, D: Array) -> None:
    """Each atom, with its coefficients, becomes the best rank-1 fit to what its rows lack without it."""
    for j in range(len(D)):
        users = np.flatnonzero(S[:, j])
        residual = Y[users] - S[users] @ D + np.outer(S[users, j], D[j])
        if np.linalg.norm(residual) > 1e-12:
            atom = np.linalg.eigh(residual @ residual.T)[1][:, -1] @ residual
            D[j] = atom / np.copysign(np.linalg.norm(atom), atom @ D[j])
            S[users, j] = residual @ D[j]
