"""Short vectors as values in compiled loops, for the few that Numba cannot vectorise itself.

LLVM maps a vector onto as many registers as the processor needs, so this is portable. Indices
count elements of a contiguous array, and are not checked.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model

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


def aligned(*shape: int) -> Array:
    """Zeros that start on a cache line. NumPy's need not, and a vector across two is slow."""
    size = math.prod(shape)
    spare = np.zeros(size + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][:size].reshape(shape)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic
def zeros(_: Any, array: Any, n_bytes: Any) -> Any:
    """A vector of the array's type that is `n_bytes` long, which must be a constant."""
    vector = Vector(array.dtype, 8 * n_bytes.literal_value // array.dtype.bitwidth)
    return vector(array, n_bytes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(_: Any, like: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `index`, as long as `like`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(
            _address(context, builder, array, arguments[1], arguments[2], arguments[0].type),
            align=4,
        )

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


@intrinsic
def subtract(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, arguments: builder.fsub(*arguments)


@intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, arguments: builder.fmul(*arguments)


def _spread(builder: Any, kind: Any, scalar: Any) -> Any:
    first = builder.insert_element(kind(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


@intrinsic
def full(_: Any, like: Any, scalar: Any) -> Any:
    """The scalar in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0].type, arguments[1])

    return like(like, like.dtype), generate


@intrinsic
def times_sign(_: Any, vector: Any, signs: Any) -> Any:
    """Negated where `signs` has its sign bit set. A vector times its own sign is its size."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        values, others = (builder.bitcast(argument, integers) for argument in arguments)
        bits = builder.and_(others, integers([-(2 ** (vector.dtype.bitwidth - 1))] * vector.lanes))
        return builder.bitcast(builder.xor(values, bits), arguments[0].type)

    return vector(vector, signs), generate


@intrinsic
def where_unequal(_: Any, left: Any, right: Any, vector: Any) -> Any:
    """`vector` in the lanes where `left` and `right` differ, and 0 in the others."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        differs = builder.fcmp_unordered("!=", *arguments[:2])
        return builder.select(differs, arguments[2], arguments[2].type(None))

    return vector(left, right, vector), generate


@intrinsic
def add_scaled(_: Any, total: Any, vector: Any, factor: Any) -> Any:
    """total + vector · factor."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        start, values, scalar = arguments
        spread = _spread(builder, values.type, scalar)
        return builder.fadd(
            start, builder.fmul(values, spread, flags=["contract"]), flags=["contract"]
        )

    return total(total, vector, total.dtype), generate


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """total + left · right, lane by lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[1:], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, left, right), generate


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """By halves, so the lanes must be a power of two."""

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
    """max(x, 0), which keeps a NaN."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        values, zero = arguments[0], arguments[0].type(None)
        return builder.select(builder.fcmp_ordered(">", zero, values), zero, values)

    return vector(vector), generate


@intrinsic
def sign_bits(_: Any, vector: Any) -> Any:
    """An integer whose bit j is set where lane j is negative."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        negative = builder.icmp_signed("<", builder.bitcast(arguments[0], integers), integers(None))
        return builder.zext(builder.bitcast(negative, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.int64(vector), generate
