"""Sixteen float32 numbers as one value inside a kernel, for loops that the compiler would not vectorise by itself.

They have ``+ - * / +=``, ``min``, ``max`` and the functions below, all with fast maths. A processor with narrower
vectors takes several instructions for each. No index is checked, so give the arrays whole rows, as with
`aligned.padded_zeros`.
"""

import operator
from collections.abc import Callable
from itertools import chain
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from merbench.plugins.aligned import LINE_BYTES

# One line of the cache, so that a padded row holds whole values.
COUNT = LINE_BYTES // 4
Lanes = Any
_VECTOR = ir.VectorType(ir.FloatType(), COUNT)
_POSITIONS = ir.VectorType(ir.IntType(32), COUNT)
_FAST = ("fast",)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, own: models.PrimitiveModel(manager, own, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _is_flat_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.layout) == (types.float32, "C")


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The numbers of a contiguous array from the flat position `start` on."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_LANES(array, types.intp), write) if _is_flat_floats(array) else None


@intrinsic
def load_five(_: Any, array: Any, start: Any) -> Any:
    """As `load` from `start` and from each of the next four positions, but quicker. It reads 2 × `COUNT` numbers."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        both = [builder.load(builder.gep(address, [_POSITIONS.element(i)]), align=4) for i in (0, 1)]
        shifted = [builder.shuffle_vector(*both, _POSITIONS(list(range(i, i + COUNT)))) for i in range(5)]
        return context.make_tuple(builder, signature.return_type, shifted)

    return (types.UniTuple(_LANES, 5)(array, types.intp), write) if _is_flat_floats(array) else None


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """The opposite of `load`."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.none(array, types.intp, _LANES), write) if _is_flat_floats(array) else None


@intrinsic
def filled(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _POSITIONS(None))

    return _LANES(types.float32), write


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{COUNT}f32")
    return builder.call(function, arguments, fastmath=_FAST)


@intrinsic
def root(_: Any, value: Any) -> Any:
    """The square root of each lane."""
    return _LANES(_LANES), lambda _, builder, __, arguments: _call(builder, "sqrt", _VECTOR, *arguments)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""
    zero = ir.FloatType()(0)
    return types.float32(_LANES), lambda _, builder, __, arguments: _call(
        builder, "vector.reduce.fadd", zero.type, zero, *arguments
    )


@intrinsic
def merged(_: Any, first: Any, second: Any) -> Any:
    """Two tuples that are sorted in each lane, as one. The compiler drops the work for results that go unused."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (cgutils.unpack_tuple(builder, own) for own in arguments)
        return context.make_tuple(builder, signature.return_type, _odd_even_merge(builder, a, b))

    return types.UniTuple(_LANES, len(first) + len(second))(first, second), write


def _odd_even_merge(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    """Batcher's network."""
    if not a or not b:
        return a + b
    if len(a) == len(b) == 1:
        return [_call(builder, name, _VECTOR, *a, *b) for name in ("minnum", "maxnum")]
    (least, *evens), odds = (_odd_even_merge(builder, a[i::2], b[i::2]) for i in (0, 1))
    pairs = (_odd_even_merge(builder, evens[i : i + 1], odds[i : i + 1]) for i in range(len(a) + len(b)))
    return [least, *chain.from_iterable(pairs)]


def _define(function: Callable[..., Any], write: Callable[[Any, Any, Any], Any]) -> None:
    @intrinsic
    def instruction(_: Any, a: Any, b: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _, builder, __, arguments: write(builder, *arguments)

    @overload(function, strict=False)
    def on_lanes(a: Any, b: Any) -> Any:
        return (lambda a, b: instruction(a, b)) if a == b == _LANES else None


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define(operator.iadd, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))
_define(min, lambda builder, a, b: _call(builder, "minnum", _VECTOR, a, b))
_define(max, lambda builder, a, b: _call(builder, "maxnum", _VECTOR, a, b))
