"""Cholesky factors and their inverses, in place and without the GIL, in float32 or float64.

Matrices here are column-major, and only their lower triangles are read or written: OpenBLAS is up
to three times faster that way round. Pass the transpose of a symmetric row-major matrix.
"""

import numpy as np

from eigenfit._compute.fortran import call
from eigenfit._types import Array

_LEAF = 100  # LAPACK's own triangular inverse is slow beyond this order


def factorise(matrix: Array) -> None:
    """matrix ← L, where L Lᵀ = matrix."""
    if call("lapack", "potrf", b"L", len(matrix), matrix):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def invert_factor(lower: Array) -> None:
    """L ← L⁻¹, by halves: [A 0; B C]⁻¹ = [A⁻¹ 0; −C⁻¹ B A⁻¹ C⁻¹]."""
    if len(lower) <= _LEAF:
        call("lapack", "trtri", b"L", b"N", len(lower), lower)
        return
    half = len(lower) // 2
    first, below, last = lower[:half, :half], lower[half:, :half], lower[half:, half:]
    invert_factor(first)
    invert_factor(last)
    call("blas", "trmm", b"R", b"L", b"N", b"N", *below.shape, -1.0, first, below)
    call("blas", "trmm", b"L", b"L", b"N", b"N", *below.shape, 1.0, last, below)


def square_factor(lower: Array) -> None:
    """M ← Mᵀ M, which turns L⁻¹ into the inverse of L Lᵀ."""
    call("lapack", "lauum", b"L", len(lower), lower)
