"""Sixteen numbers of 32 bits, whole or single, as one value. For kernels only.

Numba vectorises a loop over arrays, but cannot keep a row of running figures in registers from one step to
the next. These values can stay there. They name no instruction, so LLVM picks the best that a processor has.
Beside a vector, a plain number stands for a vector that has it in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from isingwatch.core.arrays import Values

WIDTH = 16

Vector: TypeAlias = Any

_WHOLE = ir.IntType(32)
_INDICES = ir.VectorType(_WHOLE, WIDTH)
_FUSED = {"flags": ["contract"]}


def aligned(dtype: Any, *shape: int) -> Values:
    """Zeros of 32 bits, whose vectors each lie in one line of the cache."""
    size = int(np.prod(shape))
    memory = np.zeros(size + WIDTH, dtype)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lane: Any) -> None:
        super().__init__(f"Vector({lane})")
        self.lane, self.is_whole = lane, lane == types.int32


def _lanes(kind: _VectorType) -> Any:
    return ir.VectorType(_WHOLE if kind.is_whole else ir.FloatType(), WIDTH)


_WHOLES, _SINGLES = _VectorType(types.int32), _VectorType(types.float32)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _lanes(kind)))


def _spread(context: Any, builder: Any, value: Any, own: Any, kind: _VectorType) -> Any:
    if own == kind:
        return value
    first = builder.insert_element(
        _lanes(kind)(None), context.cast(builder, value, own, kind.lane), _WHOLE(0)
    )
    return builder.shuffle_vector(first, first, _INDICES(None))


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> Any:
    """`emit` takes a builder, whether the lanes are whole, and two vectors."""

    def kind_of(*kinds: Any) -> Any:
        vectors = {kind for kind in kinds if isinstance(kind, _VectorType)}
        return vectors.pop() if len(vectors) == 1 else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, given = kind_of(*signature.args), zip(arguments, signature.args, strict=True)
        return emit(builder, kind.is_whole, *(_spread(context, builder, *each, kind) for each in given))

    type_callable(function)(
        lambda context: lambda left, right: (kind := kind_of(left, right)) and (result or kind)
    )
    for kinds in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(function, *kinds)(generate)
    return function


def _arithmetic(for_wholes: str, for_singles: str = "") -> Callable[..., Any]:
    return lambda builder, is_whole, *sides: (
        getattr(builder, for_wholes)(*sides) if is_whole else getattr(builder, for_singles)(*sides, **_FUSED)
    )


def _compared(builder: Any, is_whole: bool, how: str, *sides: Any) -> Any:
    return builder.icmp_signed(how, *sides) if is_whole else builder.fcmp_ordered(how, *sides)


def _choosing(how: str) -> Callable[..., Any]:
    return lambda builder, is_whole, *sides: builder.select(_compared(builder, is_whole, how, *sides), *sides)


def _emit_paired(builder: Any, is_whole: bool, *sides: Any) -> Any:
    halves, wholes = (ir.VectorType(ir.IntType(bits), 2 * WIDTH) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(side, halves), wholes) for side in sides))
    places = (_INDICES(list(range(first, 2 * WIDTH, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, each) for each in places))


def _emit_above(builder: Any, is_whole: bool, *sides: Any) -> Any:
    return builder.zext(builder.bitcast(_compared(builder, is_whole, ">", *sides), ir.IntType(WIDTH)), _WHOLE)


_define(operator.add, _arithmetic("add", "fadd"))
_define(operator.sub, _arithmetic("sub", "fsub"))
_define(operator.mul, _arithmetic("mul", "fmul"))
_define(operator.truediv, _arithmetic("sdiv", "fdiv"))
_define(operator.and_, _arithmetic("and_"))
_define(operator.or_, _arithmetic("or_"))
_define(operator.xor, _arithmetic("xor"))
_define(operator.lshift, _arithmetic("shl"))
_define(operator.rshift, _arithmetic("lshr"))
larger = _define(lambda left, right: None, _choosing(">"))
smaller = _define(lambda left, right: None, _choosing("<"))
paired = _define(lambda left, right: None, _emit_paired)
"""Each lane holds two numbers of 16 bits. It gives the sum of their two products."""
above = _define(lambda left, right: None, _emit_above, types.int32)
"""A bit for each lane in which the first is the greater."""


def _singles(typing: Any, vector: Any) -> Any:
    return _SINGLES(_WHOLES), lambda context, builder, _, given: builder.sitofp(given[0], _lanes(_SINGLES))


def _magnitude(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        unsigned = builder.and_(builder.bitcast(arguments[0], _INDICES), _INDICES([2**31 - 1] * WIDTH))
        return builder.bitcast(unsigned, _lanes(_SINGLES))

    return _SINGLES(_SINGLES), generate


def _root(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{WIDTH}f32", arguments[0])

    return _SINGLES(_SINGLES), generate


def _ones_by_byte(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(8), 4 * WIDTH))
        return builder.bitcast(_call(builder, f"llvm.ctpop.v{4 * WIDTH}i8", cells), _INDICES)

    return _WHOLES(_WHOLES), generate


def _is_full(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.IntType(32 * WIDTH)
        return builder.icmp_signed("==", builder.bitcast(arguments[0], kind), kind(-1))

    return types.boolean(_WHOLES), generate


def _call(builder: Any, name: str, vector: Any) -> Any:
    kind = ir.FunctionType(vector.type, [vector.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


def _address(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    """Of a vector in the array, which is not checked to hold it."""
    array, (kind, index_kinds) = context.make_array(kinds[0])(context, builder, arguments[0]), kinds[:2]
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kinds, strict=True)
    indices = [context.cast(builder, index, own, types.intp) for index, own in parts]
    first = cgutils.get_item_pointer(context, builder, kind, array, indices, wraparound=False)
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer())


def _load(typing: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = builder.load(_address(context, builder, signature.args, arguments), align=1)
        return cells if array.dtype.bitwidth == 32 else builder.sext(cells, _INDICES)

    return (_SINGLES if array.dtype == types.float32 else _WHOLES)(array, place), generate


def _store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells = _spread(context, builder, arguments[2], signature.args[2], _VectorType(array.dtype))
        builder.store(cells, _address(context, builder, signature.args, arguments), align=1)

    return types.void(array, place, vector), generate


singles: Callable[[Vector], Vector] = intrinsic(_singles)
magnitude: Callable[[Vector], Vector] = intrinsic(_magnitude)
root: Callable[[Vector], Vector] = intrinsic(_root)
ones_by_byte: Callable[[Vector], Vector] = intrinsic(_ones_by_byte)
"""In each byte, the number of its bits that are set."""
is_full: Callable[[Vector], bool] = intrinsic(_is_full)
"""Whether every bit is set."""
load: Callable[[Any, tuple[Any, ...]], Vector] = intrinsic(_load)
"""The sixteen cells from a place on, along an array's last axis. Narrower whole numbers are widened."""
store: Callable[[Any, tuple[Any, ...], Vector], None] = intrinsic(_store)
