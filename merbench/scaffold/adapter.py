"""Moves the target's mean towards the source's."""

from dataclasses import dataclass

from merbench import Adapted, Array


@dataclass(frozen=True)
class NewMethod:
    """Moves the target's mean towards the source's.

    The fields are the parameters that an experiment file can set or sweep. `merbench show` prints what is said here.

    Parameters
    ----------
    strength : float
        The share of the way that the target is moved. With 1, the two means become equal.
    """

    transductive = True  # It learns from the unlabelled target, and its rows are marked so.

    strength: float = 1.0

    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        """Rows are samples, and must keep their order."""
        return Adapted(Xs, Xt + self.strength * (Xs.mean(axis=0) - Xt.mean(axis=0)))
