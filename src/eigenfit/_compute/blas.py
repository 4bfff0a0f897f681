"""In-place BLAS calls that release the GIL, which those in `scipy.linalg.blas` do not.

BLAS reads our row-major arrays as their transposes; each call below is written accordingly.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from eigenfit._types import Array


@cache
def _routine(name: str, n_arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(name: str, *arguments: bytes | int | float | Array) -> None:
    """Pass everything by reference. A matrix stands for its address and its leading dimension."""
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if not argument.flags.c_contiguous or argument.dtype != np.float64:
                raise ValueError("BLAS needs contiguous rows of float64.")
            pointers += [
                argument.ctypes.data,
                ctypes.byref(ctypes.c_int(max(argument.shape[1], 1))),
            ]
        elif isinstance(argument, bytes):
            pointers.append(ctypes.c_char_p(argument))
        else:
            scalar: Any = ctypes.c_double if isinstance(argument, float) else ctypes.c_int
            pointers.append(ctypes.byref(scalar(argument)))
    _routine(name, len(pointers))(*pointers)


def add_gram(total: Array, block: Array) -> None:
    """total += block @ block.T, in the lower triangle only: half the work of a product."""
    _call("dsyrk", b"U", b"T", block.shape[0], block.shape[1], 1.0, block, 1.0, total)


def solve_lower(lower: Array, block: Array) -> None:
    """block ← lower⁻¹ @ block."""
    _call("dtrsm", b"R", b"U", b"N", b"N", block.shape[1], block.shape[0], 1.0, lower, block)


def multiply_lower(lower: Array, block: Array) -> None:
    """block ← lower @ block."""
    _call("dtrmm", b"R", b"U", b"N", b"N", block.shape[1], block.shape[0], 1.0, lower, block)


def subtract_product(total: Array, left: Array, right: Array) -> None:
    """total −= left @ right."""
    rows, columns = total.shape
    _call("dgemm", b"N", b"N", columns, rows, left.shape[1], -1.0, right, left, 1.0, total)


def mirror_lower(matrix: Array) -> Array:
    """Fill the upper triangle from the lower, in place and in tiles that stay in the cache."""
    tile = 128
    for start in range(0, len(matrix), tile):
        stop = start + tile
        corner = matrix[start:stop, start:stop]
        corner[:] = np.tril(corner) + np.tril(corner, -1).T
        matrix[start:stop, stop:] = matrix[stop:, start:stop].T
    return matrix
