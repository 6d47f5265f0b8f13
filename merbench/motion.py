"""The components of a flow field, and resizing."""

from typing import Literal

import numpy as np

from merbench import Array, Flow

__all__ = ["Component", "Differences", "component", "resize", "resize_mask", "resize_points", "to_rgb", "to_uint8"]

Component = Literal["p", "q", "rho", "theta", "strain", "exx", "eyy", "exy", "eyx", "e_ux", "e_uy", "e_vx"]
"""The type of the name of a plane that `component` gives."""
Differences = Literal["central", "backward"]
"""The type of the two ways in which `component` takes derivatives."""

# (plane of the field, axis of the derivative); axis 0 is y.
_DERIVATIVES = {"exx": (0, 1), "e_ux": (0, 1), "eyy": (1, 0), "e_uy": (0, 0), "e_vx": (1, 1)}


def component(flow: Flow | Array, name: Component, *, differences: Differences = "central") -> Array:
    """One plane derived from a flow field (Liong et al., equations 1 to 4).

    Parameters
    ----------
    flow : Flow or (H, W, 2) array
        The motion (p, q), in pixels.
    name : str
        ``p``, ``q``: the motion in x and y. ``rho``, ``theta``: its size, and its direction atan2(q, p).
        ``exx`` = ``e_ux`` = ∂p/∂x. ``eyy`` = ∂q/∂y. ``e_uy`` = ∂p/∂y. ``e_vx`` = ∂q/∂x. ``exy`` = ``eyx`` is the mean
        of the last two. ``strain`` = √(exx² + eyy² + 2·exy²), or the stored strain where the flow has one.
    differences : str
        ``central`` is one-sided at the border; ``backward`` is 0 in the first row or column.

    Returns
    -------
    (H, W) float64 array
        The motion is in pixels, ``theta`` in radians, and the derivatives have no unit.

    Examples
    --------
    >>> import numpy as np
    >>> flow = np.dstack([np.full((4, 6), 3.0), np.full((4, 6), 4.0)])
    >>> float(component(flow, "rho").mean()), float(component(flow, "strain").max())
    (5.0, 0.0)
    """
    flow = Flow.of(flow)

    def plane(index: int) -> Array:
        # Adding 0 turns -0.0, whose atan2 is ±π, into 0.0.
        return flow.field[..., index].astype(np.float64) + 0.0

    def derivative(name: str) -> Array:
        index, axis = _DERIVATIVES[name]
        values = plane(index)
        if differences == "backward" or values.shape[axis] < 2:
            return np.diff(values, axis=axis, prepend=values.take([0], axis=axis))
        return np.gradient(values, axis=axis)

    match name:
        case "p" | "q":
            return plane("pq".index(name))
        case "rho":
            return np.sqrt(plane(0) ** 2 + plane(1) ** 2)
        case "theta":
            return np.arctan2(plane(1), plane(0))
        case "exy" | "eyx":
            return (derivative("e_uy") + derivative("e_vx")) / 2
        case "strain" if flow.strain is not None:
            return np.asarray(flow.strain, dtype=np.float64)
        case "strain":
            shear = component(flow, "exy", differences=differences)
            return np.sqrt(derivative("exx") ** 2 + derivative("eyy") ** 2 + 2 * shear**2)
    return derivative(name)


def resize(image: Array, height: int, width: int) -> Array:
    """Resize an image: by area when it shrinks, so that nothing aliases, and bilinearly otherwise.

    Parameters
    ----------
    image : (H, W) or (H, W, planes) array
        A frame or a flow field. The vectors of a flow keep their lengths.
    height, width : int
        The new size, in pixels.

    Returns
    -------
    (height, width) or (height, width, planes) array
        It is the given array itself if that has the size already.

    Examples
    --------
    >>> import numpy as np
    >>> resize(np.zeros((170, 140, 2)), 28, 28).shape
    (28, 28, 2)
    """
    import cv2

    if image.shape[:2] == (height, width):
        return image
    shrinks = height <= image.shape[0] and width <= image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def to_uint8(values: Array) -> Array:
    """Round values to grey levels, and cut them to the range from 0 to 255.

    Parameters
    ----------
    values : array
        Numbers of any type, on the scale from 0 to 255.
    """
    return np.rint(values).clip(0, 255).astype(np.uint8)


def to_rgb(frame: Array) -> Array:
    """Give a frame as (H, W, 3). A grey one becomes three equal colours.

    Parameters
    ----------
    frame : (H, W) or (H, W, 3) array
        A grey or an RGB frame.
    """
    return np.dstack([frame] * 3) if frame.ndim == 2 else np.ascontiguousarray(frame)


def resize_mask(mask: Array | None, height: int, width: int) -> Array | None:
    """Resize a mask. A new pixel is true if at least half of it was.

    Parameters
    ----------
    mask : (H, W) bool array or None
        None is returned as it is.
    height, width : int
        The new size, in pixels.
    """
    return None if mask is None else resize(mask.astype(np.float32), height, width) >= 0.5


def resize_points(points: Array | None, old: tuple[int, ...], height: int, width: int) -> Array | None:
    """Move points to where they lie after `resize` has resized their image.

    Parameters
    ----------
    points : (N, 2) array or None
        x and y, in pixels. None is returned as it is.
    old : tuple of int
        The shape of the image before, which starts with its height and width.
    height, width : int
        The new size, in pixels.
    """
    return None if points is None else (points + 0.5) * (width / old[1], height / old[0]) - 0.5
