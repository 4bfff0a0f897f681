"""Pairwise distances, and their gradient. Equal rows come out at exactly zero.

A distance here is ‖a − b‖₁ or ‖a − b‖₂², by its `norm`. With `categories`, a row ends with a code
for each and then a gap for each, and a code that differs counts as a difference of its gap.
"""

import numpy as np

from eigenfit._backend import simd
from eigenfit._backend.jit import compiled
from eigenfit._types import Array

LANES = 16  # pairs whose sums are held in registers together
_BYTES = 8 * LANES
_MAX_DIRECT = 32  # past this many coordinates, BLAS is faster
_CANCELLED = 1e-3  # of a squared norm: below it digits were lost, so the differences are summed


def squared_euclidean(A: Array, B_columns: Array, out: Array) -> None:
    distances(A, B_columns, out, 2)


def distances(A: Array, B_columns: Array, out: Array, norm: int, categories: int = 0) -> None:
    """out[i, j] is the distance from A[i] to B[j], with B given by column."""
    n = B_columns.shape[1]
    if norm == 2 and not categories and A.shape[1] > _MAX_DIRECT:
        np.matmul(A, B_columns, out=out)
        norms = np.einsum("ik,ik->i", A, A), np.einsum("kj,kj->j", B_columns, B_columns)
        _from_inner_products(A, B_columns, *norms, out)
    elif n < LANES or not out.flags.c_contiguous:
        whole = np.empty((len(A), max(n, LANES)))
        distances(A, _padded(B_columns, whole.shape[1]), whole, norm, categories)
        out[:] = whole[:, :n]
    else:
        A, columns = (
            np.ascontiguousarray(A, np.float64),
            np.ascontiguousarray(B_columns, np.float64),
        )
        starts = np.arange(0, out.size, n)
        _sum_differences(A, columns, n, norm == 2, categories, False, starts, out.reshape(-1))


def _padded(columns: Array, width: int) -> Array:
    padded = simd.aligned(len(columns), width)
    padded[:, : columns.shape[1]] = columns
    return padded


class Triangle:
    """The pairs i ≤ j of some rows, at starts[i] + j in a flat array: half the work of a square.

    Each row's run is rounded out to whole vectors, and the places that this adds stand for no pair.
    """

    def __init__(self, rows: int) -> None:
        self._width, firsts = -(-rows // LANES) * LANES, np.arange(rows) // LANES * LANES
        ends = np.cumsum(self._width - firsts)
        self.starts, self.size = ends - self._width, int(ends[-1])

    def columns(self, Z: Array) -> Array:
        """With some spare width, since columns a power of two apart would share a cache line."""
        return _padded(Z.T, self._width + LANES // 2)

    def distances(self, Z: Array, columns: Array, out: Array, norm: int, categories: int) -> None:
        Z = np.ascontiguousarray(Z)
        _sum_differences(Z, columns, self._width, norm == 2, categories, True, self.starts, out)

    def gradient(self, columns: Array, weights: Array, norm: int, categories: int) -> Array:
        """That of Σ weights · distances, in the rows. Places that are no pair must weigh 0.

        The L1 distance has none where two numbers are equal. There, one of them gets the weight and
        the other its negative, which cancel for any parameter that moves both alike.
        """
        sums, gaps = simd.aligned(*columns.shape), slice(len(columns) - categories, None)
        _weighted_differences(
            columns, self._width, norm == 2, categories, self.starts, weights, sums
        )
        if norm == 2:
            sums[gaps] *= columns[gaps]
        return np.multiply(norm, sums.T[: len(self.starts)], order="C")


@compiled
def _sum_differences(
    A: Array,
    columns: Array,
    n: int,
    square: bool,
    categories: int,
    is_triangle: bool,
    starts: Array,
    out: Array,
) -> None:
    stride, d, zeros = columns.shape[1], A.shape[1] - 2 * categories, simd.zeros(out, _BYTES)
    for first in range(0, n, LANES):
        j = first if first + LANES < n else n - LANES  # the last vector may overlap
        for i in range(j + LANES if is_triangle and j + LANES < len(A) else len(A)):
            total = zeros
            for c in range(d):
                u = simd.subtract(
                    simd.full(zeros, A[i, c]), simd.load(zeros, columns, c * stride + j)
                )
                if square:
                    total = simd.add_product(total, u, u)
                else:
                    total = simd.add(total, simd.times_sign(u, u))
            for c in range(d, d + categories):
                code, gap = simd.full(zeros, A[i, c]), A[i, c + categories]
                others = simd.load(zeros, columns, c * stride + j)
                step = simd.full(zeros, gap * gap if square else gap)
                total = simd.add(total, simd.where_unequal(code, others, step))
            simd.store(out, starts[i] + j, total)


@compiled
def _weighted_differences(
    columns: Array, n: int, square: bool, categories: int, starts: Array, weights: Array, out: Array
) -> None:
    stride, d, zeros = columns.shape[1], len(columns) - 2 * categories, simd.zeros(out, _BYTES)
    for first in range(0, len(starts), LANES):  # These rows' weights stay in the cache.
        for c in range(d + categories):
            for i in range(first, first + LANES if first + LANES < len(starts) else len(starts)):
                z, total, start = simd.full(zeros, columns[c, i]), zeros, starts[i]
                for j in range(first, n, LANES):
                    w, at = simd.load(zeros, weights, start + j), c * stride + j
                    others = simd.load(zeros, columns, at)
                    if c >= d:
                        total = simd.add(total, simd.where_unequal(z, others, w))
                    else:
                        u = simd.subtract(z, others)
                        pull = simd.multiply(w, u) if square else simd.times_sign(w, u)
                        total = simd.add(total, pull)
                        simd.store(out, at, simd.subtract(simd.load(zeros, out, at), pull))
                out[c + categories if c >= d else c, i] += simd.lane_sum(total)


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
