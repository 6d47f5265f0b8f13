"""Adds a noisy copy of each training field."""

from dataclasses import dataclass

import numpy as np

from merbench import Array


@dataclass(frozen=True)
class NewMethod:
    """Adds a noisy copy of each training field.

    The fields are the parameters that an experiment file can set or sweep. `merbench show` prints what is said here.

    Parameters
    ----------
    noise : float
        The standard deviation of the noise, as a share of that of the training fields.
    """

    noise: float = 0.1

    def augment(self, X: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """`X` is one fold's training fields, (N, H, W, 2). Returns the extra fields alone, and their labels."""
        return X + rng.normal(0, self.noise * X.std(), X.shape), y.copy()
