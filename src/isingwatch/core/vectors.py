"""Sixteen whole numbers of 32 bits as one value, for kernels only.

Numba vectorises a loop over arrays, but cannot keep a row of running figures in registers from one step to
the next. These values can stay there. They name no instruction, so LLVM picks the best that a processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16

Vector: TypeAlias = Any

_WHOLE = ir.IntType(32)
_LANES = ir.VectorType(_WHOLE, WIDTH)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LANES))


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """Of two vectors. A whole number stands for a vector that has it in every lane."""

    def typed(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

        return result(left, right), generate

    return intrinsic(typed)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    first = builder.insert_element(_LANES(None), context.cast(builder, value, kind, types.int32), _WHOLE(0))
    return builder.shuffle_vector(first, first, _LANES(None))


def _emit_paired(builder: Any, left: Any, right: Any) -> Any:
    halves, wholes = (ir.VectorType(ir.IntType(bits), 2 * WIDTH) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(side, halves), wholes) for side in (left, right)))
    places = (_LANES(list(range(first, 2 * WIDTH, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, each) for each in places))


def _emit_above(builder: Any, left: Any, right: Any) -> Any:
    return builder.zext(builder.bitcast(builder.icmp_signed(">", left, right), ir.IntType(WIDTH)), _WHOLE)


def _choosing(comparison: str) -> Any:
    return _operation(
        _VECTOR,
        lambda builder, left, right: builder.select(
            builder.icmp_signed(comparison, left, right), left, right
        ),
    )


larger, smaller = _choosing(">"), _choosing("<")
paired = _operation(_VECTOR, _emit_paired)
"""Each lane holds two numbers of 16 bits. It gives the sum of their two products."""
above = _operation(types.int32, _emit_above)
"""A bit for each lane in which the first is the greater."""


def _define(symbol: Any, instruction: str) -> None:
    operation = _operation(_VECTOR, lambda builder, left, right: getattr(builder, instruction)(left, right))

    def resolve(left: Any, right: Any) -> Any:
        return (lambda left, right: operation(left, right)) if _VECTOR in (left, right) else None

    resolve.__annotations__ = {}  # Numba compares them with the lambda's.
    overload(symbol, inline="always")(resolve)


for _symbol, _instruction in {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "and_": "and_",
    "or_": "or_",
    "lshift": "shl",
}.items():
    _define(getattr(operator, _symbol), _instruction)


def _address(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    """Of a vector in the array, which is not checked to hold it."""
    array, (kind, index_kinds) = context.make_array(kinds[0])(context, builder, arguments[0]), kinds[:2]
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kinds, strict=True)
    indices = [context.cast(builder, index, own, types.intp) for index, own in parts]
    first = cgutils.get_item_pointer(context, builder, kind, array, indices, wraparound=False)
    return builder.bitcast(first, ir.VectorType(ir.IntType(kind.dtype.bitwidth), WIDTH).as_pointer())


def _load(typing: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = builder.load(_address(context, builder, signature.args, arguments), align=1)
        return cells if array.dtype.bitwidth == 32 else builder.sext(cells, _LANES)

    return _VECTOR(array, place), generate


def _store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells = _spread(context, builder, arguments[2], signature.args[2])
        builder.store(cells, _address(context, builder, signature.args, arguments), align=1)

    return (types.void(array, place, vector), generate) if array.dtype == types.int32 else None


load: Callable[[Any, tuple[Any, ...]], Vector] = intrinsic(_load)
"""The sixteen cells from a place on, along the last axis of an array of signed whole numbers."""
store: Callable[[Any, tuple[Any, ...], Vector], None] = intrinsic(_store)
