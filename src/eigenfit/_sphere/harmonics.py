"""Real spherical harmonics in any dimension, orthonormal under the uniform probability measure.

A harmonic of degree l in k coordinates is one of degree j ≤ l in the first k − 1, times a
Gegenbauer polynomial of degree l − j in the k-th. Written with ρ² = x₁² + … + x_k² in place of an
angle, the three-term recurrence has no division, so the poles are ordinary points; and it runs on
normalised values, so nothing overflows.

Within a degree, columns are ordered by j, and then as they are in k − 1 coordinates. On the
circle, the cosine comes before the sine.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from eigenfit._compute.jit import compiled
from eigenfit._sphere.degrees import column_degrees, harmonic_dimension, projection_rank
from eigenfit._types import Array

MAX_DEGREE = 1800  # beyond it, sin^m θ underflows where the harmonic is not yet negligible


@dataclass(frozen=True)
class Harmonics:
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
        if X.shape[1] != self.d:
            raise ValueError(f"These harmonics take {self.d} coordinates; got {X.shape[1]}.")
        multipliers = np.ascontiguousarray(np.vstack([X.T, np.cumsum(X.T**2, axis=0)]))
        _run(*_recurrence(self.d, self.degree), multipliers, out)


@lru_cache(maxsize=8)
def _recurrence(d: int, degree: int) -> tuple[Array, Array, Array]:
    """Each column as a sum of two terms: a factor, times a multiplier, times an earlier column.

    Multiplier k − 1 is the k-th coordinate, and multiplier d + k − 1 is ρ² up to it.
    """
    ends = [0] + [projection_rank(d, n) for n in range(degree + 1)]
    factors = np.zeros((ends[-1], 2))
    multipliers, sources = np.zeros((2, ends[-1], 2), dtype=np.int64)

    def columns(k: int, n: int) -> Array:
        """Degree n's harmonics in k coordinates are the last columns of that degree."""
        return np.arange(ends[n + 1] - harmonic_dimension(k, n), ends[n + 1])

    def growth(k: int, n: int) -> float:
        """How the norm on the whole sphere rescales degree n against degree n − 1."""
        return math.sqrt((d / 2 + n - 1) / (k / 2 + n - 1))

    for n in range(1, degree + 1):
        # The circle: multiply by x₁ + i x₂.
        new, old = columns(2, n), columns(2, n - 1)
        signs = [[math.sqrt(2), 0]] * 2 if n == 1 else [[1, -1], [1, 1]]
        factors[new] = growth(2, n) * np.array(signs)
        multipliers[new], sources[new] = [[0, 1], [1, 0]], old
        for k in range(3, d + 1):
            inner = column_degrees(k - 1, n - 1)
            new, order = columns(k, n)[: len(inner)], inner + (k - 2) / 2
            first = growth(k, n) / _jacobi_entry(n - inner, order)
            factors[new, 0], multipliers[new], sources[new, 0] = (
                first,
                [k - 1, d + k - 1],
                columns(k, n - 1),
            )
            if n > 1:
                old = columns(k, n - 2)
                part = slice(len(old))
                second = growth(k, n - 1) * _jacobi_entry(n - 1 - inner[part], order[part])
                factors[new[part], 1], sources[new[part], 1] = -first[part] * second, old
    return factors, multipliers, sources


def _jacobi_entry(n: Array, order: Array) -> Array:
    """b_n in t p_n = b_(n+1) p_(n+1) + b_n p_(n−1), for orthonormal Gegenbauer polynomials."""
    return np.asarray(np.sqrt(n * (n + 2 * order - 1) / (4 * (n + order) * (n + order - 1))))


@compiled
def _run(factors: Array, multipliers: Array, sources: Array, values: Array, out: Array) -> None:
    out[0] = 1
    for column in range(1, len(out)):
        a, x, p = factors[column, 0], values[multipliers[column, 0]], out[sources[column, 0]]
        b, y, q = factors[column, 1], values[multipliers[column, 1]], out[sources[column, 1]]
        result = out[column]
        for i in range(result.size):
            result[i] = a * x[i] * p[i] + b * y[i] * q[i]
