"""Short vectors as values in compiled loops, for the few that Numba cannot vectorise itself.

LLVM maps a vector onto as many registers as the processor needs, so this is portable. Indices
count elements of a contiguous array, and are not checked.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model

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
def add_scaled(_: Any, total: Any, vector: Any, factor: Any) -> Any:
    """total + vector · factor."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        start, values, scalar = arguments
        first = builder.insert_element(values.type(None), scalar, ir.IntType(32)(0))
        spread = builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), total.lanes)(None)
        )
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
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        indices = map(ir.IntType(32), range(vector.lanes))
        return reduce(builder.fadd, [builder.extract_element(arguments[0], i) for i in indices])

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
