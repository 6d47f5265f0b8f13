"""A network's data is one array, or an array for each named input. These functions treat both alike."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from merbench import Array

__all__ = ["Rows", "count", "each", "take"]

Rows = Array | Mapping[str, Array]
"""The type of a network's data: one array, or an array for each named input."""
Shape = tuple[int, ...] | dict[str, tuple[int, ...]]


def each(function: Callable[[Any], Any], X: Any) -> Any:
    """Apply a function to every input.

    Parameters
    ----------
    function : callable
        Takes the rows of one input.
    X : array, tensor, or dict of them
        The rows of one input, or of each input by its name.

    Returns
    -------
    object or dict
        The function's result, or its result for each name.
    """
    return {name: function(rows) for name, rows in X.items()} if isinstance(X, Mapping) else function(X)


def take(X: Any, index: Any) -> Any:
    """The same rows of every input.

    Parameters
    ----------
    X : array, tensor, or dict of them
        The rows of one input, or of each input by its name.
    index : slice or positions
        Which rows to take.
    """
    return each(lambda rows: rows[index], X)


def count(X: Rows) -> int:
    """The number of rows, which must be the same in every input.

    Parameters
    ----------
    X : array or dict of arrays
        The rows of one input, or of each input by its name.
    """
    if not isinstance(X, Mapping):
        return len(X)
    if len(lengths := set(map(len, X.values()))) != 1:
        raise ValueError(f"every input must have the same number of rows, and they have {each(len, X)}")
    return lengths.pop()


def shape_of(X: Rows) -> Shape:
    """The shape of one row.

    Parameters
    ----------
    X : array or dict of arrays
    """
    return each(lambda rows: rows.shape[1:], X)


def shape_to_state(shape: Shape) -> dict[str, Array]:
    """A shape as plain arrays. Named shapes become JSON, since a name may be any text.

    Parameters
    ----------
    shape : tuple or dict of tuples
    """
    if isinstance(shape, dict):
        return {"inputs": np.array(list(json.dumps(shape).encode()), np.uint8)}
    return {"shape": np.array(shape)}


def shape_from_state(state: Mapping[str, Array]) -> Shape:
    """The shape that `shape_to_state` stored.

    Parameters
    ----------
    state : dict of arrays
    """
    return each(tuple, json.loads(state["inputs"].tobytes()) if "inputs" in state else state["shape"].tolist())
