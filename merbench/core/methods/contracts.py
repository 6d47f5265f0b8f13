"""Checks what each stage returns, so that a mistake is blamed on its author and not on the stage after it."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.errors import InputError
from merbench.core.data.intervals import Interval
from merbench.core.methods.interfaces import Adapted


class InvalidOutput(InputError):
    """Raised inside `Stage.blamed`, which adds the plugin's name."""


def finite_array(value: Any, what: str, *, kinds: str = "biuf") -> Array:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InvalidOutput(f"{what} must be one array, and its rows differ in length") from None
    if array.dtype.kind not in kinds:
        found = f"dtype {array.dtype}" if isinstance(value, np.ndarray) or array.ndim else type(value).__name__
        raise InvalidOutput(f"{what} must be an array of {'floats' if kinds == 'f' else 'numbers'}, not {found}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InvalidOutput(f"{what} holds NaN or infinity. The usual cause is a division by zero where nothing moves.")
    return array


def frame(value: Any, size: tuple[int, ...] | None) -> Array:
    if not isinstance(value, np.ndarray) or value.dtype != np.uint8:
        raise InvalidOutput(f"a frame must be a uint8 array, not {getattr(value, 'dtype', type(value).__name__)}")
    if not (value.ndim == 2 or value.shape[2:] == (3,)) or value.size == 0:
        raise InvalidOutput(f"a frame must have the shape (H, W) or (H, W, 3), not {value.shape}")
    if size is not None and value.shape[:2] != size:
        raise InvalidOutput(f"its frames differ in size: {size[0]}×{size[1]} and {value.shape[0]}×{value.shape[1]}")
    return value


def clip(value: Any) -> Clip:
    if not isinstance(value, Clip):
        raise InvalidOutput(f"a Clip was expected, not {type(value).__name__}. Use clip.map(...) or clip.replace(...).")
    if len(value) < 2:
        raise InvalidOutput(f"a clip needs two frames or more, and this one has {len(value)}")
    finite_array(value.times, "the clip's `times`")
    return value


def flow(value: Any) -> Flow:
    if not isinstance(value, Flow):
        raise InvalidOutput(f"a Flow was expected, not {type(value).__name__}. Use flow.replace(field=...).")
    size = field(value.field, value.shape[:2]).shape[:2]
    for name, plane in (("strain", value.strain), ("mask", value.mask)):
        if plane is not None and finite_array(plane, f"the flow's {name}").shape != size:
            raise InvalidOutput(f"the flow's {name} has the shape {plane.shape}, and its field {size}")
    return value.replace(field=value.field.astype(np.float32))


def field(value: Any, size: tuple[int, ...]) -> Array:
    array = finite_array(value, "the flow", kinds="f")
    if array.shape != (*size, 2):
        raise InvalidOutput(
            f"the flow must have the shape {(*size, 2)}: height, width, then x and y. It has {array.shape}."
        )
    return array.astype(np.float32)


def apex(value: Any, length: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 0 <= int(value) < length:
        raise InvalidOutput(
            f"the apex must be a whole number from 0 to {length - 1}, an index into the clip, not {value!r}"
        )
    return int(value)


def intervals(value: Any, length: int | None, classes: Sequence[str] = ()) -> list[Interval]:
    """Give them with plain whole numbers. Ready-made scores have no known `length`."""
    if not isinstance(value, Iterable):
        raise InvalidOutput(f"intervals() must return a list, also an empty one, not {type(value).__name__}")
    given, last = list(value), math.inf if length is None else length - 1
    pairs = finite_array(given or np.empty((0, 2), int), "the intervals")
    wrong = pairs if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu" else [
        pair for pair in pairs if not 0 <= pair[0] <= pair[1] <= last
    ]  # fmt: skip
    if len(wrong):
        raise InvalidOutput(
            f"each interval must be a first and a last index: whole numbers from 0 {f'to {last}' if length else 'up'}. "
            f"One is {wrong[0].tolist()}."
        )
    found = [Interval.of(own).replace(onset=a, offset=b) for own, (a, b) in zip(given, pairs.tolist(), strict=True)]
    for own in found:
        if own.apex is not None and not (
            isinstance(own.apex, numbers.Integral) and own.onset <= own.apex <= own.offset
        ):
            raise InvalidOutput(f"an apex must be the index of one of its interval's frames, and one is {own!r}")
        if unknown := {own.label, *own.scores} - {"", *classes}:
            raise InvalidOutput(
                f'an interval has the class "{min(unknown)}", and the training side has {list(classes)}'
            )
        finite_array([own.strength or 0, *own.scores.values()], "an interval's strength or scores")
    return found


def arrays(value: Any, what: str) -> Array | dict[str, Array]:
    if isinstance(value, Mapping):
        return {str(name): finite_array(own, f'"{name}" of {what}') for name, own in value.items()}
    return finite_array(value, f"the result of {what}")


def features(value: Any) -> Array:
    array = finite_array(value, "the feature vector")
    if array.ndim == 0 or array.size == 0:
        raise InvalidOutput(
            f"the features must be an array with at least one value, not one of the shape {array.shape}"
        )
    return array


def content(form: str, value: Any) -> Any:
    checks: dict[str, Callable[[Any], Any]] = {"clip": clip, "flow": flow, "features": features}
    return checks[form](value)


def rows(value: Any, length: int, what: str) -> Array:
    array = finite_array(value, what)
    if array.ndim < 2 or len(array) != length:
        raise InvalidOutput(f"{what} must have one row for each of the {length} given. Its shape is {array.shape}.")
    return array


def labels(value: Any, length: int, known: Array, what: str) -> Array:
    """As the training labels that are `known`: one code for each row, or a row of 0 and 1."""
    array = np.asarray(value)
    if known.ndim == 2:
        if array.shape != (shape := (length, known.shape[1])) and (length or array.size):
            raise InvalidOutput(f"{what} must have the shape {shape}, a column for each label, not {array.shape}")
        if array.dtype.kind not in "biuf" or not np.isin(array, (0, 1)).all():
            raise InvalidOutput(f"{what} must be 0 or 1 for each label")
        return array.astype(np.int64).reshape(shape)
    if array.shape != (length,):
        raise InvalidOutput(f"{what} must have the shape ({length},), one label for each row, not {array.shape}")
    if length and (array.dtype.kind not in "biuf" or not set(known.tolist()).issuperset(array.tolist())):
        stray = next(item for item in array.tolist() if item not in known.tolist())
        raise InvalidOutput(
            f"{what} must be among the training labels {np.unique(known).tolist()}, and one is {stray!r}"
        )
    return array.astype(np.int64)


def scores(value: Any, length: int, classes: int) -> Array:
    array = finite_array(value, "the class scores")
    if array.shape != (length, classes):
        raise InvalidOutput(
            f"the class scores must have the shape {(length, classes)}, a column for each class, not {array.shape}"
        )
    return array.astype(np.float64)


def origins(value: Array, length: int, rows: int) -> Array:
    if value.shape != (length,) or (
        length and (value.dtype.kind not in "iu" or value.min() < 0 or value.max() >= rows)
    ):
        raise InvalidOutput(
            f"note_origins() needs a position from 0 to {rows - 1} for each of the {length} extra fields"
        )
    return value.astype(np.intp)


def state(value: Any) -> dict[str, Array]:
    if not isinstance(value, Mapping):
        raise InvalidOutput(f"a state must be a dictionary of arrays, not {type(value).__name__}")
    arrays = {str(name): np.array(array) for name, array in value.items()}
    if odd := [name for name, array in arrays.items() if array.dtype.hasobject]:
        raise InvalidOutput(f'a state must hold plain arrays, and "{odd[0]}" holds objects')
    return arrays


def fakes(value: Any, X: Array, y: Array) -> tuple[Array, Array]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InvalidOutput("augment() must return two things: the extra fields, and their labels")
    extra = finite_array(value[0], "the extra fields", kinds="f")
    if extra.shape[:1] == (0,):
        extra = X[:0]
    if extra.shape[1:] != X.shape[1:]:
        raise InvalidOutput(f"each extra field must have its input's shape, {X.shape[1:]}, not {extra.shape[1:]}")
    return extra.astype(np.float32), labels(value[1], len(extra), y, "the extra labels")


def adapted(value: Any, ys: Array, targets: int) -> Adapted:
    if not isinstance(value, Adapted):
        raise InvalidOutput(f"adapt() must return merbench.Adapted(Xs, Xt), not {type(value).__name__}")
    Xs, Xt = rows(value.Xs, len(ys), "Xs"), rows(value.Xt, targets, "Xt")
    if Xs.shape[1:] != Xt.shape[1:]:
        raise InvalidOutput(f"Xs and Xt must have the same columns, and their shapes are {Xs.shape} and {Xt.shape}")
    weights, predictions = value.weights, value.predictions
    if weights is not None:
        weights = finite_array(weights, "`weights`")
        if weights.shape != ys.shape[:1] or (weights < 0).any() or not weights.any():
            raise InvalidOutput(
                f"`weights` must be {len(ys)} numbers, one for each source row, none negative and not all 0"
            )
    if predictions is not None:
        predictions = labels(predictions, targets, ys, "the predictions")
    return Adapted(Xs, Xt, weights, predictions)
