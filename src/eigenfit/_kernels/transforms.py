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
        return np.ascontiguousarray(X.take(self.columns, axis=1) * self.factors + self.shifts)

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
class Lookup:
    """The row of `table` that a column of codes selects. An unknown code gives zeros."""

    table: Array

    def __call__(self, X: Array) -> Array:
        codes = np.rint(X[:, 0]).clip(-1, len(self.table)).astype(np.intp)
        is_known = (codes >= 0) & (codes < len(self.table))
        return np.asarray(self.table.take(codes, axis=0, mode="clip") * is_known[:, None])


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
        return interpolate(self.values, *locate(X, self.knots, self.starts))


def locate(X: Array, knots: Array, starts: Array) -> tuple[Array, Array]:
    """For each cell, the knot at or below it, and its share of the way to the next."""
    below, fraction = np.empty(X.shape, np.intp), np.zeros(X.shape)
    _locate(np.ascontiguousarray(X.T), knots, starts, np.empty(len(X), np.intp), below, fraction)
    return below, fraction


@compiled
def _locate(
    columns: Array, knots: Array, starts: Array, found: Array, below: Array, fraction: Array
) -> None:
    for c in range(len(columns)):
        first, last = starts[c], starts[c + 1] - 1
        for i in range(len(found)):
            found[i] = first
        for k in range(first + 1, last + 1):  # Counting vectorises, which a search would not.
            knot = knots[k]
            for i in range(len(found)):
                found[i] += knot <= columns[c, i]
        for i in range(len(found)):
            below[i, c] = k = found[i]
            if k < last and columns[c, i] > knots[k]:
                fraction[i, c] = (columns[c, i] - knots[k]) / (knots[k + 1] - knots[k])


def interpolate(values: Array, below: Array, fraction: Array) -> Array:
    rises = np.append(values[1:] - values[:-1], 0)
    return np.asarray(values.take(below) + fraction * rises.take(below))
