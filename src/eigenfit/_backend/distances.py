"""Pairwise distances between rows, and their gradient. Equal rows are at exactly zero.

A distance here is ‖a − b‖₁ if its `norm` is 1, and ‖a − b‖₂² if that is 2. With `categories`, a row
ends with a code for each category and then with a gap for each. Where two rows' codes differ, that
counts as a difference of the size of the gap.

The loops compare one row with a vector of others, so those others are stored by column.
"""

import numpy as np
from numpy.typing import DTypeLike

from eigenfit._backend.jit import compiled
from eigenfit._backend.simd import (
    aligned,
    broadcast,
    lane_count,
    lane_sum,
    load,
    store,
    times_sign,
    where_unequal,
    zeros,
)
from eigenfit._types import Array

VECTOR_BYTES = 128  # 16 pairs of rows in float64, and 32 in float32
_MAX_DIRECT = 32  # past this many coordinates, inner products by BLAS are faster
_CANCELLED = 1e-3  # of a squared norm: below it digits were lost, so the differences are summed


def lanes_of(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def by_column(rows: Array, chosen: Array | None = None) -> Array:
    """Return the transpose of the rows, or of those chosen, in the layout that the loops read.

    It is padded with zeros to whole vectors and half a vector more. That half keeps the columns
    from lying a power of two apart, where they would evict each other from the cache.
    """
    chosen = np.arange(len(rows)) if chosen is None else np.asarray(chosen, np.intp)
    lanes = lanes_of(rows.dtype)
    width = -(-len(chosen) // lanes) * lanes + lanes // 2
    columns = aligned(rows.shape[1], width, dtype=rows.dtype)
    _transpose(np.ascontiguousarray(rows), chosen, columns)
    return columns


@compiled
def _transpose(rows: Array, chosen: Array, columns: Array) -> None:
    for first in range(0, len(chosen), 16):  # Several rows at a time fill a cache line of a column.
        for c in range(rows.shape[1]):
            for j in range(np.uintp(first), np.uintp(min(first + 16, len(chosen)))):
                columns[c, j] = rows[np.uintp(chosen[j]), c]


def squared_euclidean(A: Array, B_columns: Array, out: Array) -> None:
    distances(A, B_columns, out, 2)


def distances(A: Array, B_columns: Array, out: Array, norm: int, categories: int = 0) -> None:
    """Set out[i, j] to the distance from A[i] to B[j]. `B_columns` is the transpose of B."""
    n, lanes = B_columns.shape[1], lanes_of(np.float64)
    if norm == 2 and not categories and A.shape[1] > _MAX_DIRECT:
        np.matmul(A, B_columns, out=out)
        norms = np.einsum("ik,ik->i", A, A), np.einsum("kj,kj->j", B_columns, B_columns)
        _from_inner_products(A, B_columns, *norms, out)
    elif n < lanes or not out.flags.c_contiguous:
        padded = by_column(np.asarray(B_columns.T, np.float64))
        distances(A, padded, whole := np.empty((len(A), padded.shape[1])), norm, categories)
        out[:] = whole[:, :n]
    else:
        A, columns = (np.ascontiguousarray(each, np.float64) for each in (A, B_columns))
        starts = np.arange(0, out.size, n)
        fill_distances(
            A, columns, 0, A.shape[1], norm, categories, 0, n, False, starts, out.ravel()
        )


@compiled
def fill_distances(
    rows: Array,
    columns: Array,
    start: int,
    stop: int,
    norm: int,
    categories: int,
    first: int,
    count: int,
    is_triangle: bool,
    starts: Array,
    out: Array,
) -> None:
    """Set out[starts[i] + j] to the distance from rows[i] to the other row first + j.

    j runs up to `count`, which is at least a vector's length. Only the coordinates from `start` up
    to `stop` are compared. With `is_triangle`, only the places of a `Triangle` are written.
    """
    none = zeros(out, VECTOR_BYTES)
    lanes = lane_count(none)
    stride, width, codes = columns.shape[1], rows.shape[1], stop - 2 * categories
    for block in range(0, count, lanes):
        j = block if block + lanes < count else count - lanes  # the last vector may overlap
        for i in range(j + lanes if is_triangle and j + lanes < len(rows) else len(rows)):
            total, row, others = none, i * width, first + j
            for c in range(start, codes):
                u = load(none, columns, c * stride + others) - broadcast(none, rows, row + c)
                total = total + u * u if norm == 2 else total + times_sign(u, u)
            for c in range(codes, codes + categories):
                code, gap = (
                    broadcast(none, rows, row + c),
                    broadcast(none, rows, row + c + categories),
                )
                step = gap * gap if norm == 2 else times_sign(gap, gap)
                total = total + where_unequal(code, load(none, columns, c * stride + others), step)
            store(out, starts[i] + j, total)


class Triangle:
    """A flat layout for the pairs i ≤ j of some rows, which takes half the work of a square.

    The pair (i, j) is at starts[i] + j. Each row's run of pairs is rounded out to whole vectors at
    both ends, and the places that this adds stand for no pair.
    """

    def __init__(self, rows: int, dtype: DTypeLike) -> None:
        lanes = lanes_of(dtype)
        width, firsts = -(-rows // lanes) * lanes, np.arange(rows) // lanes * lanes
        ends = np.cumsum(width - firsts)
        self.starts, self.size = ends - width, int(ends[-1])


@compiled
def add_distance_gradient(
    columns: Array, norm: int, categories: int, starts: Array, weights: Array, out: Array
) -> None:
    """Add the gradient in the rows of Σ weights · distances / norm to `out`, by column.

    `weights` has a `Triangle`'s layout, with zeros in the places that stand for no pair.

    The L1 distance has no gradient where two numbers are equal. There, one of them gets the weight
    and the other its negative, which cancel for any parameter that moves both alike.
    """
    n, stride, codes = len(starts), columns.shape[1], len(columns) - 2 * categories
    none = zeros(out, VECTOR_BYTES)
    lanes = lane_count(none)
    for first in range(0, n, lanes):  # These rows' weights stay in the cache.
        for c in range(codes + categories):
            for i in range(first, first + lanes if first + lanes < n else n):
                z, total, start = broadcast(none, columns, c * stride + i), none, starts[i]
                for j in range(first, n, lanes):
                    w, at = load(none, weights, start + j), c * stride + j
                    others = load(none, columns, at)
                    if c >= codes:
                        total = total + where_unequal(z, others, w)
                    else:
                        step = w * (z - others) if norm == 2 else times_sign(w, z - others)
                        total = total + step
                        store(out, at, load(none, out, at) - step)
                if c < codes:
                    out[c, i] += lane_sum(total)
                else:
                    gap = columns[c + categories, i]
                    out[c + categories, i] += lane_sum(total) * (gap if norm == 2 else 1)


@compiled
def _from_inner_products(
    A: Array, B_columns: Array, A_squares: Array, B_squares: Array, out: Array
) -> None:
    d, n = B_columns.shape
    for i in range(len(A)):
        square, inexact = A_squares[i], 0
        for j in range(n):
            out[i, j] = value = square + B_squares[j] - 2 * out[i, j]
            inexact += value < _CANCELLED * square
        for j in range(n if inexact else 0):
            if out[i, j] < _CANCELLED * square:
                total = 0.0
                for k in range(d):
                    u = A[i, k] - B_columns[k, j]
                    total += u * u
                out[i, j] = total
