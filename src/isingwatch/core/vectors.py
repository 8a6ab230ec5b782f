"""Sixteen numbers as one value: singles, doubles, wholes of 32 bits, or shorts of 16. For kernels only.

Numba vectorises a loop over arrays, but cannot keep a row of running figures in registers from one step to
the next. These values can stay there. LLVM picks the best instructions that a processor has.
Beside a vector, a plain number stands for a vector that has it in every lane.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from functools import cache
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from isingwatch.core.arrays import Values

WIDTH = 16
_LINE = 64

Vector: TypeAlias = Any

_WHOLE = ir.IntType(32)
_INDICES = ir.VectorType(_WHOLE, WIDTH)
_FUSED = {"flags": ["contract"]}


def aligned(dtype: Any, *shape: int, cleared: bool = True) -> Values:
    """An array whose vectors each lie in one line of the cache."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = (np.zeros if cleared else np.empty)(size + _LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -addressof(c_char.from_buffer(memory.data)) % _LINE)


def in_panels(values: Values, dtype: Any) -> Values:
    """Panel x the leading axes x lane, where a panel is sixteen places along the last axis."""
    *leading, count = values.shape
    whole, rest = divmod(count, WIDTH)
    found = aligned(dtype, whole + bool(rest), *leading, WIDTH)
    turned = found.transpose(*range(1, values.ndim), 0, values.ndim)
    turned[..., :whole, :] = values[..., : count - rest].reshape(*leading, whole, WIDTH)
    turned[..., whole:, :rest] = values[..., None, count - rest :]
    return found


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lane: Any) -> None:
        super().__init__(f"Vector({lane})")
        self.lane, self.is_whole = lane, isinstance(lane, types.Integer)


def _lanes(kind: _VectorType) -> Any:
    real = ir.DoubleType() if kind.lane == types.float64 else ir.FloatType()
    return ir.VectorType(ir.IntType(kind.lane.bitwidth) if kind.is_whole else real, WIDTH)


_WHOLES, _SHORTS, _SINGLES = map(_VectorType, (types.int32, types.int16, types.float32))
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _lanes(kind)))


def _call(builder: Any, name: str, result: Any, *vectors: Any) -> Any:
    """One of LLVM's own functions."""
    kind = ir.FunctionType(result, [vector.type for vector in vectors])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), vectors)


def _converted(builder: Any, vector: Any, kind: _VectorType) -> Any:
    """Singles are rounded to the nearest whole number. Doubles can only stay as they are."""
    own, wanted = vector.type.element, _lanes(kind)
    if own == wanted.element:
        return vector
    if own == ir.FloatType():
        return builder.fptosi(_call(builder, "rint.v16f32", vector.type, vector), wanted)
    if not kind.is_whole:
        return builder.sitofp(vector, wanted)
    return (builder.sext if own.width < kind.lane.bitwidth else builder.trunc)(vector, wanted)


def _spread(context: Any, builder: Any, value: Any, own: Any, kind: _VectorType) -> Any:
    if isinstance(own, _VectorType):
        return _converted(builder, value, kind)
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


@cache
def _has_avx2() -> bool:
    """LLVM is asked how it would add shorts, since a processor may be named without its features."""
    triple, processor, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(processor, features)
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(_lanes(_SHORTS), [_lanes(_SHORTS)] * 2), "add")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(builder.add(*function.args))
    return "vpaddw\t%ymm" in machine.emit_assembly(binding.parse_assembly(str(module)))


def _emit_paired_bytes(builder: Any, is_whole: bool, left: Any, right: Any) -> Any:
    if _has_avx2():
        # One instruction, which LLVM does not find by itself inside a loop.
        both = [builder.bitcast(side, ir.VectorType(ir.IntType(8), 2 * WIDTH)) for side in (left, right)]
        return _call(builder, "x86.avx2.pmadd.ub.sw", left.type, *both)
    byte = left.type([8] * WIDTH)
    lows = builder.mul(
        builder.lshr(builder.shl(left, byte), byte), builder.ashr(builder.shl(right, byte), byte)
    )
    return builder.add(lows, builder.mul(builder.lshr(left, byte), builder.ashr(right, byte)))


def _emit_less(builder: Any, is_whole: bool, *sides: Any) -> Any:
    return builder.select(builder.icmp_unsigned(">", *sides), builder.sub(*sides), sides[0].type(None))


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
"""Each whole holds two shorts. It gives the sum of their two products."""
paired_bytes = _define(lambda left, right: None, _emit_paired_bytes)
"""Each short holds two bytes, unsigned on the left and signed on the right. The sum of their products."""
less = _define(lambda left, right: None, _emit_less)
"""The difference of two numbers that are not negative, or 0 if the second is the greater."""
above = _define(lambda left, right: None, _emit_above, types.int32)
"""A bit for each lane in which the first is the greater."""


def _unary(emit: Callable[[Any, Any], Any], result: _VectorType) -> Callable[[Vector], Vector]:
    def typed(typing: Any, vector: Any) -> Any:
        return result(vector), lambda context, builder, _, given: emit(builder, given[0])

    return cast(Callable[[Vector], Vector], intrinsic(typed))


def _conversion(kind: _VectorType) -> Callable[[Vector], Vector]:
    return _unary(lambda builder, vector: _converted(builder, vector, kind), kind)


def _emit_ones_by_byte(builder: Any, vector: Any) -> Any:
    cells = builder.bitcast(vector, ir.VectorType(ir.IntType(8), 4 * WIDTH))
    return builder.bitcast(_call(builder, "ctpop.v64i8", cells.type, cells), _INDICES)


def _is_full(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.IntType(32 * WIDTH)
        return builder.icmp_signed("==", builder.bitcast(arguments[0], kind), kind(-1))

    return types.boolean(_WHOLES), generate


def _where(typing: Any, bits: Any, chosen: Any, others: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(
            builder.trunc(arguments[0], ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH)
        )
        return builder.select(mask, *arguments[1:])

    return chosen(bits, chosen, chosen), generate


def _reducing(name: str) -> Callable[[Vector], float]:
    def typed(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = arguments[0].type.element
            return _call(builder, f"vector.reduce.{name}.v16f{vector.lane.bitwidth}", kind, arguments[0])

        return vector.lane(vector), generate

    return cast(Callable[[Vector], float], intrinsic(typed))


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
        return cells if array.dtype.bitwidth >= 32 else builder.sext(cells, _INDICES)

    return (_VectorType(array.dtype) if isinstance(array.dtype, types.Float) else _WHOLES)(
        array, place
    ), generate


def _store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells = _spread(context, builder, arguments[2], signature.args[2], _VectorType(array.dtype))
        builder.store(cells, _address(context, builder, signature.args, arguments), align=1)

    return types.void(array, place, vector), generate


def _gather(typing: Any, table: Any, places: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells, found = context.make_array(table)(context, builder, arguments[0]).data, _lanes(_SINGLES)(None)
        for lane in map(_WHOLE, range(WIDTH)):
            cell = builder.load(builder.gep(cells, [builder.extract_element(arguments[1], lane)]))
            found = builder.insert_element(
                found, context.cast(builder, cell, table.dtype, types.float32), lane
            )
        return found

    return _SINGLES(table, places), generate


singles, wholes, shorts = map(_conversion, (_SINGLES, _WHOLES, _SHORTS))
magnitude = _unary(lambda builder, vector: _call(builder, "fabs.v16f32", vector.type, vector), _SINGLES)
ones = _unary(lambda builder, vector: _call(builder, "ctpop.v16i16", vector.type, vector), _SHORTS)
"""The number of set bits in each short."""
root = _unary(lambda builder, vector: _call(builder, "sqrt.v16f32", vector.type, vector), _SINGLES)
ones_by_byte = _unary(_emit_ones_by_byte, _WHOLES)
"""In each byte, the number of its bits that are set."""
is_full: Callable[[Vector], bool] = intrinsic(_is_full)
"""Whether every bit is set."""
where: Callable[[int, Vector, Vector], Vector] = intrinsic(_where)
"""The first vector in the lanes whose bit is set, and the second in the rest."""
smallest, largest = map(_reducing, ("fmin", "fmax"))
"""Of the lanes."""
gather: Callable[[Any, Vector], Vector] = intrinsic(_gather)
"""The cells at these places of a flat array, as singles."""
load: Callable[[Any, tuple[Any, ...]], Vector] = intrinsic(_load)
"""The sixteen cells from a place on, along an array's last axis. Narrower whole numbers are widened."""
store: Callable[[Any, tuple[Any, ...], Vector], None] = intrinsic(_store)
