"""Cholesky factors and their inverses, in place and without the GIL, in float32 or float64.

Matrices here are column-major, and only their lower triangles are read or written: OpenBLAS is up
to three times faster that way round. Pass the transpose of a symmetric row-major matrix.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from eigenfit._types import Array

_LEAF = 100  # LAPACK's own triangular inverse is slow beyond this order


@cache
def _routine(library: str, name: str, n_arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(library: str, name: str, *arguments: bytes | int | float | Array) -> int:
    """Pass everything by reference, and return LAPACK's status."""
    dtype = next(argument.dtype for argument in arguments if isinstance(argument, np.ndarray))
    prefix, real = ("s", ctypes.c_float) if dtype == np.float32 else ("d", ctypes.c_double)
    status = ctypes.c_int(0)
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if argument.strides[0] != argument.itemsize and len(argument) > 1:
                raise ValueError("LAPACK needs contiguous columns.")
            stride = max(argument.strides[1] // argument.itemsize, len(argument))
            pointers += [argument.ctypes.data, ctypes.byref(ctypes.c_int(stride))]
        elif isinstance(argument, bytes):
            pointers.append(ctypes.c_char_p(argument))
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(real(argument)))
        else:
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
    if library == "lapack":
        pointers.append(ctypes.byref(status))
    _routine(library, prefix + name, len(pointers))(*pointers)
    return status.value


def factorise(matrix: Array) -> None:
    """matrix ← L, where L Lᵀ = matrix."""
    if _call("lapack", "potrf", b"L", len(matrix), matrix):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def invert_factor(lower: Array) -> None:
    """L ← L⁻¹, by halves: [A 0; B C]⁻¹ = [A⁻¹ 0; −C⁻¹ B A⁻¹ C⁻¹]."""
    if len(lower) <= _LEAF:
        _call("lapack", "trtri", b"L", b"N", len(lower), lower)
        return
    half = len(lower) // 2
    first, below, last = lower[:half, :half], lower[half:, :half], lower[half:, half:]
    invert_factor(first)
    invert_factor(last)
    _call("blas", "trmm", b"R", b"L", b"N", b"N", *below.shape, -1.0, first, below)
    _call("blas", "trmm", b"L", b"L", b"N", b"N", *below.shape, 1.0, last, below)


def square_factor(lower: Array) -> None:
    """M ← Mᵀ M, which turns L⁻¹ into the inverse of L Lᵀ."""
    _call("lapack", "lauum", b"L", len(lower), lower)
