"""SIMD vectors as values in compiled loops, for loops that Numba cannot vectorise itself.

A vector has the precision of the array that it was made for. It takes `+`, `-` and `*` with another
vector or with a number, which is first rounded to that precision. So one loop serves float32 and
float64. LLVM spreads a vector over as many registers as the processor needs, so this is portable.

An index counts the elements of a contiguous array, and is not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from eigenfit._types import Array

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic(prefer_literal=True)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(_VectorModel)


def aligned(*shape: int, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros that start on a cache line: a vector that spans two lines is slow to load."""
    size = math.prod(shape)
    spare = np.zeros(size + 16, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size].reshape(shape)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """Return a vector as it is, and a number as a vector with that number in every lane."""
    if isinstance(kind, Vector):
        return value
    number = context.cast(builder, value, kind, vector.dtype)
    return _spread(builder, context.get_value_type(vector), number)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (
            _as_vector(context, builder, value, kind, signature.return_type)
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(function)(lambda _: result_type)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic
def zeros(_: Any, array: Any, n_bytes: Any) -> Any:
    """Return a vector of zeros in the array's precision. `n_bytes` must be a constant."""
    vector = Vector(array.dtype, 8 * n_bytes.literal_value // array.dtype.bitwidth)
    return vector(array, n_bytes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(_: Any, like: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at `index` in the array, and is as long as `like`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(
            _address(context, builder, array, arguments[1], arguments[2], arguments[0].type),
            align=4,
        )

    return like(like, array, types.intp), generate


@intrinsic
def broadcast(_: Any, like: Any, array: Any, index: Any) -> Any:
    """Return a vector as long as `like`, with the array's element at `index` in every lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        address = _address(context, builder, array, arguments[1], arguments[2], kind.element)
        return _spread(builder, kind, builder.load(address))

    return like(like, array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1], arguments[2].type)
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, arguments: builder.fadd(*arguments)


def _spread(builder: Any, kind: Any, scalar: Any) -> Any:
    first = builder.insert_element(kind(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


@intrinsic
def full(_: Any, like: Any, scalar: Any) -> Any:
    """Return a vector as long as `like`, with the scalar in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0].type, arguments[1])

    return like(like, like.dtype), generate


@intrinsic
def lane_count(_: Any, vector: Any) -> Any:
    """Return the number of lanes, as a constant that the compiler can fold."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@intrinsic
def by_precision(_: Any, like: Any, for_float32: Any, for_float64: Any) -> Any:
    """Return whichever of the two values is meant for the precision of the vector `like`."""
    index = 1 if like.dtype == types.float32 else 2
    kinds = like, for_float32, for_float64
    return kinds[index](*kinds), lambda _, __, ___, arguments: arguments[index]


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind, name = arguments[0].type, f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(root, arguments)

    return vector(vector), generate


@intrinsic
def low_bits_as_exponent(_: Any, vector: Any) -> Any:
    """Return the power of two whose exponent field holds the lowest bits of each lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        shifts = integers([np.finfo(vector.dtype.name).nmant] * vector.lanes)
        bits = builder.shl(builder.bitcast(arguments[0], integers), shifts)
        return builder.bitcast(bits, arguments[0].type)

    return vector(vector), generate


@intrinsic
def where_at_most(_: Any, left: Any, right: Any, vector: Any) -> Any:
    """Return 0 in the lanes where `left` exceeds `right`, and `vector` in the others."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        exceeds = builder.fcmp_ordered(">", *arguments[:2])
        return builder.select(exceeds, arguments[2].type(None), arguments[2])

    return vector(left, right, vector), generate


@intrinsic
def times_sign(_: Any, vector: Any, signs: Any) -> Any:
    """Return the vector, negated where `signs` is negative. `times_sign(x, x)` is |x|."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        values, others = (builder.bitcast(argument, integers) for argument in arguments)
        bits = builder.and_(others, integers([-(2 ** (vector.dtype.bitwidth - 1))] * vector.lanes))
        return builder.bitcast(builder.xor(values, bits), arguments[0].type)

    return vector(vector, signs), generate


@intrinsic
def where_unequal(_: Any, left: Any, right: Any, vector: Any) -> Any:
    """Return `vector` in the lanes where `left` and `right` differ, and 0 in the others."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        differs = builder.fcmp_unordered("!=", *arguments[:2])
        return builder.select(differs, arguments[2], arguments[2].type(None))

    return vector(left, right, vector), generate


@intrinsic
def add_scaled(_: Any, total: Any, vector: Any, factor: Any) -> Any:
    """Return total + vector · factor."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        start, values, scalar = arguments
        spread = _spread(builder, values.type, scalar)
        return builder.fadd(
            start, builder.fmul(values, spread, flags=["contract"]), flags=["contract"]
        )

    return total(total, vector, total.dtype), generate


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """Return total + left · right, lane by lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[1:], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, left, right), generate


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, whose number must be a power of two."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        values = arguments[0]
        while (half := values.type.count // 2) > 0:
            kind = ir.VectorType(ir.IntType(32), half)
            halves = (kind(list(range(first, first + half))) for first in (0, half))
            values = builder.fadd(*(builder.shuffle_vector(values, values, h) for h in halves))
        return builder.extract_element(values, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def positive_part(_: Any, vector: Any) -> Any:
    """Return max(x, 0) in each lane. A NaN stays a NaN."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        values, zero = arguments[0], arguments[0].type(None)
        return builder.select(builder.fcmp_ordered(">", zero, values), zero, values)

    return vector(vector), generate


@intrinsic
def sign_bits(_: Any, vector: Any) -> Any:
    """Return an integer whose bit j is set where lane j is negative."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        negative = builder.icmp_signed("<", builder.bitcast(arguments[0], integers), integers(None))
        return builder.zext(builder.bitcast(negative, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.int64(vector), generate
