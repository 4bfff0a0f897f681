"""Transforms of the rows, each of which can be applied before any kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigenfit._backend.jit import compiled
from eigenfit._data.geometry import normalised
from eigenfit._types import Array


class Transform(Protocol):
    def __call__(self, X: Array) -> Array:
        """Return the transformed rows, in C order."""


@dataclass(frozen=True)
class Scale:
    """Divides the rows by a length scale."""

    length: float

    def __call__(self, X: Array) -> Array:
        return np.ascontiguousarray(X / self.length)


@dataclass(frozen=True)
class Lift:
    """Maps x to (x, 1) / ‖(x, 1)‖ on a sphere. Thanks to the 1, the length of x still matters."""

    def __call__(self, X: Array) -> Array:
        return normalised(np.column_stack([X, np.ones(len(X))]))


@dataclass(frozen=True)
class Matrix:
    """Maps x to x M, which gives the Mahalanobis distance of the metric M Mᵀ."""

    matrix: Array

    def __call__(self, X: Array) -> Array:
        return np.ascontiguousarray(X @ self.matrix)


@dataclass(frozen=True)
class Affine:
    """Maps x to x[columns] · factors + shifts."""

    columns: Array
    factors: Array
    shifts: Array

    def __call__(self, X: Array) -> Array:
        return np.ascontiguousarray(X.take(self.columns, axis=1) * self.factors + self.shifts)

    def times(self, factors: Array | float) -> "Affine":
        return Affine(self.columns, self.factors * factors, self.shifts * factors)


@dataclass(frozen=True)
class Circle:
    """Maps x to (cos 2πx, sin 2πx). Any kernel on these has the period 1."""

    def __call__(self, X: Array) -> Array:
        return np.hstack([np.cos(2 * np.pi * X), np.sin(2 * np.pi * X)])


@dataclass(frozen=True)
class Rounded:
    """Rounds to whole numbers, so that equal codes are equal again after scaling and unscaling."""

    def __call__(self, X: Array) -> Array:
        return np.asarray(np.rint(X))


@dataclass(frozen=True)
class Lookup:
    """Replaces a column of codes by those rows of `table`. An unknown code gives zeros."""

    table: Array

    def __call__(self, X: Array) -> Array:
        codes = np.rint(X[:, 0]).clip(-1, len(self.table)).astype(np.intp)
        is_known = (codes >= 0) & (codes < len(self.table))
        return np.asarray(self.table.take(codes, axis=0, mode="clip") * is_known[:, None])


@dataclass(frozen=True)
class SideBySide:
    """Applies several chains of transforms, and joins their results into one row."""

    chains: tuple[tuple[Transform, ...], ...]

    def __call__(self, X: Array) -> Array:
        return np.hstack([transformed(X, chain) for chain in self.chains])


def transformed(X: Array, transforms: Iterable[Transform]) -> Array:
    for transform in transforms:
        X = transform(X)
    return X


@dataclass(frozen=True)
class Warp:
    """Maps each column by a piecewise linear function, which takes `values` at `knots`.

    Column c has the knots from starts[c] up to starts[c + 1]. Its function is constant
    beyond its first and last knot.
    """

    knots: Array
    values: Array
    starts: Array

    def __call__(self, X: Array) -> Array:
        return interpolate(self.values, *locate(X, self.knots, self.starts))


def locate(X: Array, knots: Array, starts: Array) -> tuple[Array, Array]:
    """Return the knot at or below each cell of X, and the cell's share of the way to the next."""
    below, fraction = np.empty(X.shape, np.intp), np.empty(X.shape)
    _locate(np.ascontiguousarray(X, float), knots, starts, below, fraction)
    return below, fraction


@compiled
def _locate(X: Array, knots: Array, starts: Array, below: Array, fraction: Array) -> None:
    for i in range(len(X)):
        for c in range(X.shape[1]):
            # The indices are unsigned, which spares a test for negative ones at each use.
            x, first, last = X[i, c], np.uintp(starts[c]), np.uintp(starts[c + 1] - 1)
            count = 0
            for k in range(np.uintp(starts[c] + 1), np.uintp(starts[c + 1])):
                count += knots[k] <= x  # A search would be slower: its branches are unpredictable.
            found = first + np.uintp(count)
            below[i, c], fraction[i, c] = found, 0.0
            if found < last and x > knots[found]:
                fraction[i, c] = (x - knots[found]) / (knots[found + np.uintp(1)] - knots[found])


def interpolate(values: Array, below: Array, fraction: Array) -> Array:
    """Return the warped cells, from the warp's values at the knots and the result of `locate`."""
    _interpolate(values, below.ravel(), fraction.ravel(), (warped := np.empty(below.shape)).ravel())
    return warped


@compiled
def _interpolate(values: Array, below: Array, fraction: Array, out: Array) -> None:
    for i in range(len(out)):
        k = below[i]
        low, high = values[np.uintp(k)], values[np.uintp(k + (k + 1 < len(values)))]
        out[i] = low + fraction[i] * (high - low)
