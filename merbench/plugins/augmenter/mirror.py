"""Left and right swapped."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from merbench import Array


@dataclass(frozen=True)
class Mirror:
    """Adds each training field's mirror image, in which p changes sign.

    That needs the true zero of p, so put "median-centre" under postflow when the data is flow images.
    """

    uses: ClassVar[tuple[str, ...]] = ()

    def augment(self, X: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return X[:, :, ::-1] * np.array([-1, 1], X.dtype), y.copy()
