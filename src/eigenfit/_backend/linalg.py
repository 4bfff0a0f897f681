"""In-place linear algebra. It calls SciPy's BLAS and LAPACK directly, to release the GIL.

Matrices here are column-major, and only their lower triangles are read or written: OpenBLAS is up
to three times faster that way round. Pass the transpose of a symmetric row-major matrix.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
import scipy
from numba.extending import get_cython_function_address

from eigenfit._backend.jit import compiled
from eigenfit._backend.simd import aligned, broadcast, lane_count, load, store, zeros
from eigenfit._types import Array

Library = Literal["blas", "lapack"]
_PRECISIONS = {"f": ("s", ctypes.c_float), "d": ("d", ctypes.c_double)}
_LEAF = 200  # the largest triangle that is inverted by one loop, which is faster than LAPACK's
_ABOVE = ~np.tri(64, dtype=bool)


def call(library: Library, name: str, *arguments: bytes | int | float | Array) -> int:
    """Run the routine in the matrices' precision, and return LAPACK's status.

    A matrix is column-major, and stands for its address and its leading dimension.
    """
    dtype = next(argument.dtype for argument in arguments if isinstance(argument, np.ndarray))
    prefix, real = _PRECISIONS[dtype.char]
    integer = _integer()
    status = integer(0)
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            leading = integer(_leading_dimension(argument, dtype))
            pointers += [argument.ctypes.data, ctypes.byref(leading)]
        elif isinstance(argument, bytes):
            pointers.append(ctypes.c_char_p(argument))
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(real(argument)))
        else:
            pointers.append(ctypes.byref(integer(argument)))
    if library == "lapack":
        pointers.append(ctypes.byref(status))
    _routine(library, prefix + name, len(pointers))(*pointers)
    return status.value


def _leading_dimension(matrix: Array, dtype: np.dtype[np.generic]) -> int:
    (down, across), size = matrix.strides, matrix.itemsize
    if matrix.dtype != dtype or (down != size and len(matrix) > 1 and matrix.size):
        raise ValueError("BLAS and LAPACK need contiguous columns, all of one precision.")
    return max(across // size, len(matrix), 1)


@cache
def _integer() -> type[ctypes.c_int32 | ctypes.c_int64]:
    """Return the type of LAPACK's integers. From version 1.18, SciPy's may have 64 bits."""
    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return ctypes.c_int64 if blas.get("cython blas ilp64") else ctypes.c_int32


@cache
def _routine(library: Library, name: str, n_arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def add_gram(total: Array, block: Array) -> None:
    """Add block @ block.T to the lower triangle of `total`. Both are row-major."""
    call("blas", "syrk", b"U", b"T", *block.shape, 1.0, block.T, 1.0, total.T)


def solve_lower(lower: Array, block: Array) -> None:
    """Replace the block by lower⁻¹ @ block. Both are row-major."""
    call("blas", "trsm", b"R", b"U", b"N", b"N", *block.T.shape, 1.0, lower.T, block.T)


def multiply_lower(lower: Array, block: Array) -> None:
    """Replace the block by lower @ block. Both are row-major."""
    call("blas", "trmm", b"R", b"U", b"N", b"N", *block.T.shape, 1.0, lower.T, block.T)


def subtract_product(total: Array, left: Array, right: Array) -> None:
    """Subtract left @ right from `total`. All three are row-major."""
    sizes = (*total.T.shape, len(right))
    call("blas", "gemm", b"N", b"N", *sizes, -1.0, right.T, left.T, 1.0, total.T)


def add_outer(lower: Array, block: Array, factor: float) -> None:
    """Add factor · block @ block.T to the lower triangle."""
    block = np.asfortranarray(block)
    if block.shape[1] == 1:  # The routines for vectors do not repack the matrix.
        call("blas", "syr", b"L", len(block), float(factor), block.reshape(1, -1), lower)
    else:
        call("blas", "syrk", b"L", b"N", *block.shape, float(factor), block, 1.0, lower)


def symmetric_product(lower: Array, block: Array) -> Array:
    """Return S @ block, where S is the symmetric matrix with this lower triangle."""
    block, product = np.asfortranarray(block), np.empty(block.shape, order="F")
    if block.shape[1] == 1:
        vector, out = block.reshape(1, -1), product.reshape(1, -1)
        call("blas", "symv", b"L", len(block), 1.0, lower, vector, 0.0, out)
    else:
        call("blas", "symm", b"L", b"L", *block.shape, 1.0, lower, block, 0.0, product)
    return product


def mirror_lower(matrix: Array) -> Array:
    """Fill the upper triangle from the lower, in place and in strips that stay in the cache."""
    for start in range(0, len(matrix), len(_ABOVE)):
        strip = slice(start, start + len(_ABOVE))
        corner = matrix[strip, strip]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        matrix[strip, strip.stop :] = matrix[strip.stop :, strip].T
    return matrix


def factorise(matrix: Array) -> None:
    """Replace the matrix by its Cholesky factor L, for which L Lᵀ is the matrix."""
    if call("lapack", "potrf", b"L", len(matrix), matrix):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def solve_by_factor(lower: Array, values: Array) -> Array:
    """Return (L Lᵀ)⁻¹ @ values, in the factor's precision."""
    solved = np.array(values, dtype=lower.dtype, order="F")
    columns = solved.reshape(len(solved), -1, order="F")
    call("lapack", "potrs", b"L", *columns.shape, lower, columns)
    return solved


def invert_factor(lower: Array) -> None:
    """Replace L by L⁻¹, half by half: [A 0; B C]⁻¹ = [A⁻¹ 0; −C⁻¹ B A⁻¹ C⁻¹]."""
    if len(lower) <= _LEAF:
        upper, n = np.ascontiguousarray(lower.T), len(lower)
        _invert_upper(upper, aligned(n, (n // 32 + 1) * 32 + 16, dtype=lower.dtype))
        lower.T[:] = upper
        return
    half = len(lower) // 2
    first, below, last = lower[:half, :half], lower[half:, :half], lower[half:, half:]
    invert_factor(first)
    invert_factor(last)
    call("blas", "trmm", b"R", b"L", b"N", b"N", *below.shape, -1.0, first, below)
    call("blas", "trmm", b"L", b"L", b"N", b"N", *below.shape, 1.0, last, below)


@compiled
def _invert_upper(upper: Array, inverse: Array) -> None:
    """Invert in place, by back substitution. `inverse` is zeros, padded to whole vectors."""
    none, (n, stride) = zeros(inverse, 128), inverse.shape
    lanes = lane_count(none)
    for j in range(0, n, lanes):
        end = j + lanes if j + lanes < n else n
        for i in range(end - 1, -1, -1):
            if i >= j:
                inverse[i, i] = 1
            total = load(none, inverse, i * stride + j)
            for k in range(i + 1, end):
                total = total - load(none, inverse, k * stride + j) * broadcast(
                    none, upper, i * n + k
                )
            store(inverse, i * stride + j, total * (1 / upper[i, i]))
    for i in range(n):
        for column in range(np.uintp(i), np.uintp(n)):
            upper[i, column] = inverse[i, column]


def square_factor(lower: Array) -> None:
    """Replace M by Mᵀ M, which turns L⁻¹ into the inverse of L Lᵀ."""
    call("lapack", "lauum", b"L", len(lower), lower)
