"""Every threshold below which a number is put down to rounding."""

import sys

EPSILON = sys.float_info.epsilon

# Data
UNIT_LENGTH = 1e-3  # how far from 1 the length of a site on the sphere may be
CONSTANT_COLUMN = 1e-14  # a column's range, over its size
COPY_DISTANCE = 1e-2  # between rounded copies of a record, in each column's spread
COPY_TARGET = 3e-3  # between the targets at one input, in their spread, before they are replicates
SAME_INPUT = 1e-5  # between a new row and a known input, in each column's range
NEGLIGIBLE_ERROR = 1e-6  # of a prediction, over the target's spread

# Numerical rank, each over the norm of the matrix
LEAST_RIDGE = 4 * EPSILON
NEGATIVE_EIGENVALUE = 1e-6  # a kernel computed in float32 stays within this
CHOLESKY_PIVOT = 32 * EPSILON
NESTED_FITS_RIDGE = 1e-13  # keeps one Cholesky factor stable on dependent columns
ORTHONORMAL_FROM_GRAM = 1e-11  # weaker directions lose too many digits when squared
KRYLOV_DIRECTION = 1e-12

# Where float32 is accurate enough. The first two are shares of a row's prior variance.
FLOAT32_NOISE = 1e-5  # the least noise with which a kernel matrix is factorised in float32
FLOAT32_PIVOT = (
    3e-4  # the least variance of a row given the earlier ones, for that factor to be kept
)
FLOAT32_ROUNDING = 5e-3  # of the held-out error. Errors add in squares, so that grows by 0.001%.
# This is added to a float32 kernel matrix, so that no product of its entries is a subnormal number,
# on which many processors are slow. It is far below the rounding error.
FLOAT32_FLOOR = 1e-12

# Validation
FULL_LEVERAGE = 1e-7  # how close to 1 a leverage may be before the row alone fixes a coefficient
FULL_GROUP_LEVERAGE = 1e-12  # the same for a group, where it acts as a ridge
SUM_OF_SQUARES = 1e-15  # the relative error of a sum over all rows


def least_eigenvalue(order: int, norm: float) -> float:
    """Return the least eigenvalue of a symmetric matrix that can be told from zero."""
    return float(max(8, order**0.5) * EPSILON * norm)
