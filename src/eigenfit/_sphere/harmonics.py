"""Real spherical harmonics in any dimension, orthonormal under the uniform probability measure.

A harmonic of degree l in k coordinates is one of degree j ≤ l in the first k − 1, times a
Gegenbauer polynomial of degree l − j in the k-th. Written with ρ² = x₁² + … + x_k² in place of an
angle, the three-term recurrence has no division, so the poles are ordinary points; and it runs on
normalised values, so nothing overflows. Sums take a tile of rows at a time, so that its harmonics
never leave the cache.

Within a degree, columns are ordered by j, and then as they are in k − 1 coordinates. On the
circle, the cosine comes before the sine.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from eigenfit._backend.basis import Basis
from eigenfit._backend.jit import compiled
from eigenfit._backend.simd import add_product, add_scaled, load, store, zeros
from eigenfit._sphere.degrees import column_degrees, harmonic_dimension, projection_rank
from eigenfit._types import Array

Recurrence: TypeAlias = tuple[Array, Array, Array]  # factors, multipliers, sources: (size, 2) each

MAX_DEGREE = 1800  # beyond it, sin^m θ underflows where the harmonic is not yet negligible
_TILE = 16  # rows, which the loops hold as one vector
_TILE_BYTES = 8 * _TILE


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
        terms, X = self._at(X)
        _fill(*terms, np.ascontiguousarray(np.vstack([X.T, np.cumsum(X.T**2, axis=0)])), out)

    def apply(self, coefficients: Array, X: Array) -> Array:
        if coefficients.size != self.size:  # several columns are quicker as a matrix product
            return super().apply(coefficients, X)
        sums = _sum_over_harmonics(*self._at(X), _vector(coefficients, self.size))
        return sums.reshape(len(X), *coefficients.shape[1:])

    def adjoint(self, values: Array, X: Array) -> Array:
        if values.ndim > 1:
            return super().adjoint(values, X)
        return np.asarray(_sum_over_rows(*self._at(X), _vector(values, len(X))).sum(axis=1))

    def homogeneous_gradient(self, coefficients: Array, X: Array) -> Array:
        """Return the gradient of ‖x‖ Σ_j coefficients[j] Y_j(x/‖x‖) at unit rows: (rows, d)."""
        return _homogeneous_gradient(*self._at(X), _vector(coefficients, self.size))

    def _at(self, X: Array) -> tuple[Recurrence, Array]:
        if X.shape[1] != self.d:
            raise ValueError(f"These harmonics take {self.d} coordinates; got {X.shape[1]}.")
        return _recurrence(self.d, self.degree), np.ascontiguousarray(X, dtype=np.float64)


def _vector(values: Array, length: int) -> Array:
    """Return the values as a float64 vector of this length, since compiled loops check no index."""
    return np.ascontiguousarray(values, dtype=np.float64).reshape(length)


@lru_cache(maxsize=8)
def _recurrence(d: int, degree: int) -> Recurrence:
    """Return the tables that give each harmonic as the sum of two terms.

    Each term is a constant factor, times a multiplier, times an earlier harmonic.

    Multiplier k − 1 is the k-th coordinate, and multiplier d + k − 1 is ρ² up to it.
    """
    ends = [0] + [projection_rank(d, n) for n in range(degree + 1)]
    factors = np.zeros((ends[-1], 2))
    multipliers, sources = np.zeros((2, ends[-1], 2), dtype=np.int64)

    def columns(k: int, n: int) -> Array:
        """Return the columns of degree n's harmonics in k coordinates: that degree's last ones."""
        return np.arange(ends[n + 1] - harmonic_dimension(k, n), ends[n + 1])

    def growth(k: int, n: int) -> float:
        """Return the factor from degree n − 1 to n that keeps the norm 1 on the whole sphere."""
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
            factors[new, 0], sources[new, 0] = first, columns(k, n - 1)
            multipliers[new] = k - 1, d + k - 1
            if n > 1:
                old = columns(k, n - 2)
                part = slice(len(old))
                second = growth(k, n - 1) * _jacobi_entry(n - 1 - inner[part], order[part])
                factors[new[part], 1], sources[new[part], 1] = -first[part] * second, old
    return factors, multipliers, sources


def _jacobi_entry(n: Array, order: Array) -> Array:
    """Return b_n in t p_n = b_(n+1) p_(n+1) + b_n p_(n−1), for orthonormal Gegenbauer p."""
    return np.asarray(np.sqrt(n * (n + 2 * order - 1) / (4 * (n + order) * (n + order - 1))))


@compiled
def _fill(factors: Array, multipliers: Array, sources: Array, M: Array, out: Array) -> None:
    """Set out[j, i] = Y_j(x_i), from the multipliers M at each row."""
    out[0] = 1
    for column in range(1, len(out)):
        a, x, p = factors[column, 0], M[multipliers[column, 0]], out[sources[column, 0]]
        b, y, q = factors[column, 1], M[multipliers[column, 1]], out[sources[column, 1]]
        result = out[column]
        for i in range(result.size):
            result[i] = a * x[i] * p[i] + b * y[i] * q[i]


@compiled
def _sum_over_harmonics(terms: Recurrence, X: Array, coefficients: Array) -> Array:
    """Return Σ_j coefficients[j] Y_j(x_i), for each row i."""
    (M, Y), sums, zero = _workspace(terms, X), np.empty(len(X) + _TILE), zeros(X, _TILE_BYTES)
    for start in range(0, len(X), _TILE):
        _evaluate_tile(terms, X[start:], M, Y)
        total = zero
        for j in range(len(Y)):
            total = add_scaled(total, load(zero, Y, j * _TILE), coefficients[j])
        store(sums, start, total)
    return sums[: len(X)]


@compiled
def _sum_over_rows(terms: Recurrence, X: Array, values: Array) -> Array:
    """Return Σ_i values[i] Y_j(x_i) for each harmonic j, as partial sums for the caller to add."""
    (M, Y), zero = _workspace(terms, X), zeros(X, _TILE_BYTES)
    sums, padded = np.zeros(Y.shape), np.zeros(len(X) + _TILE)
    for i in range(len(X)):
        padded[i] = values[i]
    for start in range(0, len(X), _TILE):
        _evaluate_tile(terms, X[start:], M, Y)
        part = load(zero, padded, start)
        for j in range(0, Y.size, _TILE):
            store(sums, j, add_product(load(zero, sums, j), part, load(zero, Y, j)))
    return sums


@compiled
def _homogeneous_gradient(terms: Recurrence, X: Array, coefficients: Array) -> Array:
    """Return the gradient of ‖x‖ g(x/‖x‖) at each unit row, with g = Σ_j coefficients[j] Y_j.

    It is g x, plus the part of ∇g that is tangent to the sphere.
    """
    (M, Y), (dM, dY), d = _workspace(terms, X), _workspace(terms, X), X.shape[1]
    gradients = np.empty(X.shape)
    for start in range(0, len(X), _TILE):
        count = _evaluate_tile(terms, X[start:], M, Y)
        _differentiate_tile(terms, coefficients, M, Y, dM, dY)
        for i in range(count):
            radial = dY[0, i]  # this is g, which is linear in Y_0 = 1
            by_squares = 0.0  # a coordinate enters every ρ² from its own onwards
            for k in range(d - 1, -1, -1):
                by_squares += dM[d + k, i]
                dM[k, i] += 2 * M[k, i] * by_squares
                radial -= M[k, i] * dM[k, i]
            for k in range(d):
                gradients[start + i, k] = dM[k, i] + radial * M[k, i]
    return gradients


@compiled
def _workspace(terms: Recurrence, X: Array) -> tuple[Array, Array]:
    """Return the arrays for one tile's multipliers M and harmonics Y."""
    return np.zeros((2 * X.shape[1], _TILE)), np.ones((len(terms[0]), _TILE))


@compiled
def _evaluate_tile(terms: Recurrence, X: Array, M: Array, Y: Array) -> int:
    """Fill M and Y from the first rows of X, and return how many those are."""
    (factors, multipliers, sources), d, zero = terms, X.shape[1], zeros(X, _TILE_BYTES)
    count = min(_TILE, len(X))
    for i in range(count):
        square = 0.0
        for k in range(d):
            square += X[i, k] * X[i, k]
            M[k, i], M[d + k, i] = X[i, k], square
    for j in range(1, len(Y)):
        total = zero
        for term in range(2):
            factor = factors[j, term]
            if factor != 0:
                x, p = multipliers[j, term] * _TILE, sources[j, term] * _TILE
                scaled = add_scaled(zero, load(zero, M, x), factor)
                total = add_product(total, scaled, load(zero, Y, p))
        store(Y, j * _TILE, total)
    return count


@compiled
def _differentiate_tile(
    terms: Recurrence, coefficients: Array, M: Array, Y: Array, dM: Array, dY: Array
) -> None:
    """Fill dM and dY with the derivatives of Σ_j coefficients[j] Y_j, in reverse mode."""
    (factors, multipliers, sources), zero = terms, zeros(Y, _TILE_BYTES)
    one = load(zero, Y, 0)
    dM[:] = 0
    for j in range(len(Y)):
        store(dY, j * _TILE, add_scaled(zero, one, coefficients[j]))
    for j in range(len(Y) - 1, 0, -1):
        for term in range(2):
            factor = factors[j, term]
            if factor != 0:
                x, p = multipliers[j, term] * _TILE, sources[j, term] * _TILE
                scaled = add_scaled(zero, load(zero, dY, j * _TILE), factor)
                store(dY, p, add_product(load(zero, dY, p), scaled, load(zero, M, x)))
                store(dM, x, add_product(load(zero, dM, x), scaled, load(zero, Y, p)))
