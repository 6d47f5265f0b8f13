"""Reads flow that was computed elsewhere: Middlebury's files, arrays in their usual layouts, and colour images."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from merbench import Array, Flow, InputError
from merbench.media.arrays import ARRAY_SUFFIXES, ArrayFile
from merbench.media.files import version_of
from merbench.media.images import read_as_stored

FLOW_SUFFIXES = ARRAY_SUFFIXES | {".flo"}
"""The endings of the files that `read_flow` reads."""
_FLO_MAGIC = b"PIEH"
# The order of axes that gives (N, H, W, planes), for the layouts of NumPy, PyTorch and MATLAB.
_LAYOUTS = ((0, 1, 2, 3), (0, 2, 3, 1), (3, 0, 1, 2))


def read_flow(path: Path, row: int | None = None, key: str | None = None) -> Flow:
    """One flow field.

    Parameters
    ----------
    path : Path
        A Middlebury ``.flo`` file, whose unknown values become NaN. Or an ``.npy``, ``.npz`` or ``.mat`` file with the
        planes p, q and perhaps strain, either first or last: (H, W, 2), (H, W, 3), (2, H, W) or (3, H, W).
    row : int, optional
        Which flow to take, counted from 0, if the file holds a stack of them.
    key : str, optional
        Which array to take, if several could be flow.
    """
    stack = _stack(path, key)
    if (row is None and len(stack) != 1) or not 0 <= (row or 0) < len(stack):
        raise InputError(f"{path} holds {len(stack):,} flows. Name one by its row, from 0 to {len(stack) - 1}.")
    planes = stack[row or 0]
    field = np.array(planes[..., :2], np.float32, order="C")
    return Flow(field, strain=np.array(planes[..., 2], np.float32, order="C") if planes.shape[2] == 3 else None)


def count_flows(path: Path, key: str | None = None) -> int:
    """The number of flows that a file holds.

    Parameters
    ----------
    path, key
        As for `read_flow`.
    """
    return len(_stack(path, key))


def read_flow_image(path: Path) -> Flow:
    """A flow that was saved as a picture.

    Parameters
    ----------
    path : Path
        An image with p in red, q in green and strain in blue. Floats stay as they are, and 16 bits become 0 to 255.
    """
    image = read_as_stored(path)
    if image.ndim != 3:
        raise InputError(f"{path} is grey. A flow image has p in red, q in green and strain in blue.")
    # A scale of its own for each image would make their motions incomparable.
    image = (image >> 8 if image.dtype == np.uint16 else image).astype(np.float32)
    return Flow(image[..., :2], strain=image[..., 2])


def _stack(path: Path, key: str | None) -> Array:
    """The file's flows as (N, H, W, planes)."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return _read_flo(path)[None]
    # An .npy file is mapped and not read. Keeping it would stop Windows from replacing it.
    file = ArrayFile(path) if path.suffix.lower() == ".npy" else _unpacked(path.absolute(), version_of(path))
    if key or len(file.keys) == 1:
        array = file.get(key or file.keys[0])
    elif len(fitting := [array for array in file.numbers().values() if len(_readings(array)) == 1]) == 1:
        array = fitting[0]
    else:
        raise InputError(
            f"{path} must hold one array of flow, and {len(fitting)} of its arrays have such a shape. It has: "
            f"{', '.join(file.keys)}."
        )
    if array.dtype.kind not in "iuf" or len(readings := _readings(array)) != 1:
        raise InputError(
            f"{path} is not a flow field: it holds {array.dtype} of the shape {array.shape}. Save numbers as "
            "(H, W, 2), or with strain as (H, W, 3), or a stack of those as (N, H, W, 2)."
        )
    return readings[0]


@lru_cache(maxsize=1)
def _unpacked(path: Path, version: tuple[int, ...]) -> ArrayFile:
    return ArrayFile(path)


def _readings(array: Array) -> list[Array]:
    """The ways in which the array could be (N, H, W, planes). The planes are the short axis."""
    if array.ndim not in (3, 4):
        return []
    stacks = [array[None].transpose(axes) for axes in _LAYOUTS[:2]] if array.ndim == 3 else None
    stacks = [s for s in stacks or map(array.transpose, _LAYOUTS) if s.shape[3] in (2, 3)]
    return [stack for stack in stacks if min(stack.shape[1:3]) > 3] or stacks


def _read_flo(path: Path) -> Array:
    try:
        data = path.read_bytes()
        if not data.startswith(_FLO_MAGIC):
            raise ValueError("it doesn't start as a .flo file does")
        width, height = np.frombuffer(data, "<i4", 2, offset=4)
        field = np.frombuffer(data, "<f4", offset=12).reshape(height, width, 2)
    except ValueError as error:
        raise InputError(f"{path} is not a flow field: {error}") from None
    return np.where(np.abs(field) > 1e8, np.float32(np.nan), field)
