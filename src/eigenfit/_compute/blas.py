"""In-place products of row-major matrices. BLAS is given their transposes."""

from eigenfit._compute.fortran import call
from eigenfit._compute.jit import compiled
from eigenfit._types import Array


def add_gram(total: Array, block: Array) -> None:
    """total += block @ block.T, in the lower triangle only: half the work of a product."""
    call("blas", "syrk", b"U", b"T", *block.shape, 1.0, block.T, 1.0, total.T)


def solve_lower(lower: Array, block: Array) -> None:
    """block ← lower⁻¹ @ block."""
    call("blas", "trsm", b"R", b"U", b"N", b"N", *block.T.shape, 1.0, lower.T, block.T)


def multiply_lower(lower: Array, block: Array) -> None:
    """block ← lower @ block."""
    call("blas", "trmm", b"R", b"U", b"N", b"N", *block.T.shape, 1.0, lower.T, block.T)


def subtract_product(total: Array, left: Array, right: Array) -> None:
    """total −= left @ right."""
    sizes = (*total.T.shape, len(right))
    call("blas", "gemm", b"N", b"N", *sizes, -1.0, right.T, left.T, 1.0, total.T)


@compiled
def mirror_lower(matrix: Array) -> Array:
    """Fill the upper triangle from the lower, in place and in tiles that stay in the cache."""
    n, tile = len(matrix), 64
    for top in range(0, n, tile):
        for left in range(top, n, tile):
            for i in range(top, min(top + tile, n)):
                for j in range(max(left, i + 1), min(left + tile, n)):
                    matrix[i, j] = matrix[j, i]
    return matrix
