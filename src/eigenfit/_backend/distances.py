"""Tiles of pairwise distances. Equal rows come out at exactly zero."""

import numpy as np

from eigenfit._backend.jit import compiled, compiled_sum
from eigenfit._types import Array

_MAX_DIRECT = 16  # past this many coordinates, BLAS is faster
_STRIP = 512  # columns handled together, so that the partial sums stay in the L1 cache


def squared_euclidean(A: Array, B_columns: Array, out: Array) -> None:
    """out[i, j] = ‖A[i] − B[j]‖², with B given by column."""
    if A.shape[1] <= _MAX_DIRECT:
        _sum_differences(A, B_columns, out, True)
    else:
        np.matmul(A, B_columns, out=out)
        _from_inner_products(A, B_columns, out)


def manhattan(A: Array, B_columns: Array, out: Array) -> None:
    """out[i, j] = ‖A[i] − B[j]‖₁, with B given by column."""
    _sum_differences(A, B_columns, out, False)


@compiled
def _sum_differences(A: Array, B_columns: Array, out: Array, square: bool) -> None:
    d, n = B_columns.shape
    for start in range(0, n, _STRIP):
        stop = min(start + _STRIP, n)
        for i in range(len(A)):
            total = out[i, start:stop]
            total[:] = 0
            for k in range(0, d - 1, 2):
                a, b = A[i, k], B_columns[k, start:stop]
                c, e = A[i, k + 1], B_columns[k + 1, start:stop]
                for j in range(total.size):
                    u, v = a - b[j], c - e[j]
                    total[j] += u * u + v * v if square else abs(u) + abs(v)
            if d % 2:
                a, b = A[i, d - 1], B_columns[d - 1, start:stop]
                for j in range(total.size):
                    u = a - b[j]
                    total[j] += u * u if square else abs(u)


@compiled_sum
def _from_inner_products(A: Array, B_columns: Array, out: Array) -> None:
    d, n = B_columns.shape
    b_squared = np.zeros(n)
    for k in range(d):
        for j in range(n):
            b_squared[j] += B_columns[k, j] ** 2
    for i in range(len(A)):
        a_squared, row = (A[i] ** 2).sum(), out[i]
        for j in range(n):
            row[j] = a_squared + b_squared[j] - 2 * row[j]
        for j in range(n):
            if row[j] < 1e-3 * a_squared:  # cancellation lost digits, so sum the differences
                row[j] = 0
                for k in range(d):
                    row[j] += (A[i, k] - B_columns[k, j]) ** 2
