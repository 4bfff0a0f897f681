"""Calling SciPy's BLAS and LAPACK without the GIL, which its own wrappers hold."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from numba.extending import get_cython_function_address

from eigenfit._types import Array

Library = Literal["blas", "lapack"]
_PRECISIONS = {"float32": ("s", ctypes.c_float), "float64": ("d", ctypes.c_double)}


def call(library: Library, name: str, *arguments: bytes | int | float | Array) -> int:
    """Run the routine in the matrices' precision, and return LAPACK's status.

    A matrix is column-major, and stands for its address and its leading dimension.
    """
    dtype = next(argument.dtype for argument in arguments if isinstance(argument, np.ndarray))
    prefix, real = _PRECISIONS[dtype.name]
    status = ctypes.c_int(0)
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            pointers += [argument.ctypes.data, ctypes.byref(_leading_dimension(argument, dtype))]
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


def _leading_dimension(matrix: Array, dtype: np.dtype[np.generic]) -> ctypes.c_int:
    down, across = (stride // matrix.itemsize for stride in matrix.strides)
    if matrix.dtype != dtype or (down != 1 and len(matrix) > 1 and matrix.size):
        raise ValueError("BLAS and LAPACK need contiguous columns, all of one precision.")
    return ctypes.c_int(max(across, len(matrix), 1))


@cache
def _routine(library: Library, name: str, n_arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
