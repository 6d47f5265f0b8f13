"""Finds jump cuts: single frames at which a face moves or changes far more than at the frames around them."""

import numpy as np

from merbench import Array

# The least that counts as a cut: a jump by this share of the face's box, or this much `rigid_motion.change`.
_LEAST_JUMP, _LEAST_CHANGE = 0.008, 0.25


def jump_cuts(poses: Array, changes: Array, fps: float) -> list[int]:
    """The indices of the frames that come just after a cut.

    Parameters
    ----------
    poses : (T, 2) complex array
        The size and the centre of each frame's `Pose`.
    changes : (T,) array
        How much the face in each frame differs from that in the frame before.
    fps : float
    """
    from scipy.ndimage import median_filter

    if len(poses) < 2:
        return []
    jumps = np.zeros(len(poses) - 1)
    # Turning and scaling move a typical point of the face by a third of what they do at a distance of 1.
    for values, share in ((poses[:, 0], 1 / 3), (poses[:, 1], 1)):
        steps = share * np.diff(values) / np.abs(poses[1:, 0])
        usual = median_filter(steps.real, 5, mode="mirror") + 1j * median_filter(steps.imag, 5, mode="mirror")
        surprise = np.abs(steps - usual)
        # A dropped frame doubles a step, and that is no cut.
        jumps += np.where(surprise > 1.2 * np.abs(usual), surprise, np.minimum(surprise, _LEAST_JUMP / 2))
    reach = max(6, round(0.3 * fps))
    return sorted(
        {t + 1 for t in _spikes(jumps, _LEAST_JUMP, 3, reach) + _spikes(changes[1:], _LEAST_CHANGE, 2, reach)}
    )


def _spikes(values: Array, least: float, times: float, reach: int) -> list[int]:
    """Where a value is over `least`, and so many `times` the others within `reach`. One other may be a cut too."""
    found = []
    for t in np.flatnonzero(values > least).tolist():
        others = np.sort(np.concatenate([[0, 0], values[max(t - reach, 0) : t], values[t + 1 : t + reach + 1]]))
        if values[t] > times * others[-2]:
            found.append(t)
    return found
