"""Real spherical harmonics in any dimension, orthonormal under the uniform probability measure.

Within a degree, columns are ordered by j, and then as they are in k − 1 coordinates. On the
circle, the cosine comes before the sine.
"""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.basis import Basis
from eigenfit._sphere.degrees import projection_rank
from eigenfit._sphere.recurrence import (
    Recurrence,
    fill_values,
    homogeneous_gradient,
    recurrence,
    sum_over_harmonics,
    sum_over_rows,
)
from eigenfit._types import Array

MAX_DEGREE = 1800  # beyond it, sin^m θ underflows where the harmonic is not yet negligible


@dataclass(frozen=True)
class Harmonics(Basis):
    """The basis of all harmonics up to a degree, at unit rows."""

    d: int
    degree: int

    def __post_init__(self) -> None:
        if self.d > 2 and self.degree > MAX_DEGREE:
            raise ValueError(f"Harmonics lose accuracy past degree {MAX_DEGREE}. Lower the degree.")

    @property
    def size(self) -> int:
        return projection_rank(self.d, self.degree)

    def fill(self, X: Array, out: Array) -> None:
        fill_values(*self._at(X), out)

    def apply(self, coefficients: Array, X: Array) -> Array:
        if coefficients.size != self.size:  # several columns are quicker as a matrix product
            return super().apply(coefficients, X)
        sums = sum_over_harmonics(*self._at(X), _vector(coefficients, self.size))
        return sums.reshape(len(X), *coefficients.shape[1:])

    def adjoint(self, values: Array, X: Array) -> Array:
        if values.ndim > 1:
            return super().adjoint(values, X)
        return sum_over_rows(*self._at(X), _vector(values, len(X)))

    def homogeneous_gradient(self, coefficients: Array, X: Array) -> Array:
        """The gradient of x ↦ ‖x‖ Σ_j coefficients[j] Y_j(x/‖x‖), at unit rows: (rows, d)."""
        return homogeneous_gradient(*self._at(X), _vector(coefficients, self.size))

    def _at(self, X: Array) -> tuple[Recurrence, Array]:
        if X.shape[1] != self.d:
            raise ValueError(f"These harmonics take {self.d} coordinates; got {X.shape[1]}.")
        return recurrence(self.d, self.degree), np.ascontiguousarray(X, dtype=np.float64)


def _vector(values: Array, length: int) -> Array:
    """The compiled loops check no index."""
    return np.ascontiguousarray(values, dtype=np.float64).reshape(length)
