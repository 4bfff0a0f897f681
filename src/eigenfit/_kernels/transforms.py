"""Maps of the rows. One can stand before any kernel, and knows nothing of which."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigenfit._backend.jit import compiled
from eigenfit._data.geometry import normalised
from eigenfit._types import Array


class Transform(Protocol):
    def __call__(self, X: Array) -> Array:
        """The mapped rows, in C order."""


@dataclass(frozen=True)
class Scale:
    """x / length"""

    length: float

    def __call__(self, X: Array) -> Array:
        return np.ascontiguousarray(X / self.length)


@dataclass(frozen=True)
class Lift:
    """(x, 1) / ‖(x, 1)‖, which puts a table on a sphere. The 1 keeps each row's length in play."""

    def __call__(self, X: Array) -> Array:
        return normalised(np.column_stack([X, np.ones(len(X))]))


@dataclass(frozen=True)
class Matrix:
    """x M, which gives the Mahalanobis distance of the metric M Mᵀ."""

    matrix: Array

    def __call__(self, X: Array) -> Array:
        return np.ascontiguousarray(X @ self.matrix)


@dataclass(frozen=True)
class Affine:
    """x[columns] · factors + shifts"""

    columns: Array
    factors: Array
    shifts: Array

    def __call__(self, X: Array) -> Array:
        return np.ascontiguousarray(X[:, self.columns] * self.factors + self.shifts)

    def times(self, factors: Array | float) -> "Affine":
        return Affine(self.columns, self.factors * factors, self.shifts * factors)


@dataclass(frozen=True)
class Circle:
    """(cos 2πx, sin 2πx). Any kernel on these has the period 1."""

    def __call__(self, X: Array) -> Array:
        return np.hstack([np.cos(2 * np.pi * X), np.sin(2 * np.pi * X)])


@dataclass(frozen=True)
class Rounded:
    """To whole numbers: equal codes stay equal, whatever scaling they have been through."""

    def __call__(self, X: Array) -> Array:
        return np.asarray(np.rint(X))


@dataclass(frozen=True)
class SideBySide:
    """The results of several chains of transforms, as one row."""

    chains: tuple[tuple[Transform, ...], ...]

    def __call__(self, X: Array) -> Array:
        return np.hstack([transformed(X, chain) for chain in self.chains])


def transformed(X: Array, transforms: Iterable[Transform]) -> Array:
    for transform in transforms:
        X = transform(X)
    return X


@dataclass(frozen=True)
class Warp:
    """Column c interpolates `values` between `knots`, from starts[c] up to starts[c + 1].

    It is constant beyond its first and last knot.
    """

    knots: Array
    values: Array
    starts: Array

    def __call__(self, X: Array) -> Array:
        below, fraction = locate(np.ascontiguousarray(X), self.knots, self.starts)
        return interpolate(self.values, below, fraction)


@compiled
def locate(X: Array, knots: Array, starts: Array) -> tuple[Array, Array]:
    """For each cell, the knot at or below it, and its share of the way to the next."""
    below, fraction = np.empty(X.shape, np.int32), np.zeros(X.shape)
    for i in range(len(X)):
        for c in range(X.shape[1]):
            k, last = starts[c], starts[c + 1] - 1
            for other in range(k + 1, last + 1):
                k += knots[other] <= X[i, c]
            below[i, c] = k
            if k < last and X[i, c] > knots[k]:
                fraction[i, c] = (X[i, c] - knots[k]) / (knots[k + 1] - knots[k])
    return below, fraction


@compiled
def interpolate(values: Array, below: Array, fraction: Array) -> Array:
    out: Array = np.empty(fraction.shape)
    for i in range(len(out)):
        for c in range(out.shape[1]):
            k, t = below[i, c], fraction[i, c]
            out[i, c] = values[k] + t * (values[k + 1] - values[k]) if t else values[k]
    return out
