"""Maps of the rows. One can stand before any kernel, and knows nothing of which."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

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
