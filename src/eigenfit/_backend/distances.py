"""Tiles of pairwise distances. Equal rows come out at exactly zero."""

import numpy as np

from eigenfit._backend.jit import compiled
from eigenfit._types import Array

_MAX_DIRECT = 16  # past this many coordinates, BLAS is faster
_STRIP = 512  # columns handled together, so that the partial sums stay in the L1 cache
_CANCELLED = 1e-3  # of a squared norm: below it digits were lost, so the differences are summed


def squared_euclidean(A: Array, B_columns: Array, out: Array) -> None:
    """out[i, j] = ‖A[i] − B[j]‖², with B given by column."""
    if A.shape[1] <= _MAX_DIRECT:
        _sum_differences(A, B_columns, out, True)
    else:
        np.matmul(A, B_columns, out=out)
        norms = np.einsum("ik,ik->i", A, A), np.einsum("kj,kj->j", B_columns, B_columns)
        _from_inner_products(A, B_columns, *norms, out)


def manhattan(A: Array, B_columns: Array, out: Array) -> None:
    """out[i, j] = ‖A[i] − B[j]‖₁, with B given by column."""
    _sum_differences(A, B_columns, out, False)


@compiled
def add_mismatches(codes: Array, gaps: Array, B_codes: Array, out: Array) -> None:
    """out[i, j] += Σ gaps[i, c] over the c in which A[i] and B[j] differ. B is given by column."""
    for i in range(len(out)):
        for c in range(len(B_codes)):
            code, gap = codes[i, c], gaps[i, c]
            for j in range(out.shape[1]):
                out[i, j] += gap if B_codes[c, j] != code else 0.0


@compiled
def _sum_differences(A: Array, B_columns: Array, out: Array, square: bool) -> None:
    d, n = B_columns.shape
    for start in range(0, n, _STRIP):
        # Unsigned, since an index that may be negative stops a loop from vectorising.
        strip = range(np.uintp(start), np.uintp(start + _STRIP if start + _STRIP < n else n))
        for i in range(len(A)):
            if d % 2:
                a = A[i, 0]
                for j in strip:
                    u = a - B_columns[0, j]
                    out[i, j] = u * u if square else abs(u)
            else:
                for j in strip:
                    out[i, j] = 0.0
            for k in range(d % 2, d, 2):
                a, b = A[i, k], A[i, k + 1]
                for j in strip:
                    u, v = a - B_columns[k, j], b - B_columns[k + 1, j]
                    out[i, j] += u * u + v * v if square else abs(u) + abs(v)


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
