"""A random effect for each rare category: a term that is 1 within a category, and 0 between two.

In standard deviations, a rare level of a 0/1 column lies so far from all other rows that it could
share nothing with them, and a batch holds too few of its rows to learn better. With an offset of
its own, it can lie close to them in the other terms.
"""

from dataclasses import dataclass

import numpy as np

from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import Affine, Transform
from eigenfit._learning.family import Parameters, Prior, Pullback
from eigenfit._types import Array

_RARE = 0.005  # a share of the rows
_APART = 100.0  # the distance between levels: far enough for each to get cells of its own


@dataclass(frozen=True)
class OffsetFamily:
    """Only the amplitude is learned."""

    levels: Affine
    start: Parameters
    prior = Prior.block(0, 0, 1)
    profiles = (PROFILES["rbf"],)

    @classmethod
    def of(cls, X: Array, y: Array) -> "OffsetFamily | None":
        low, high = X.min(axis=0), X.max(axis=0)
        is_high = high == X
        shares = is_high.mean(axis=0)
        is_binary = (is_high | (low == X)).all(axis=0) & (low < high)
        columns = np.flatnonzero(is_binary & (np.minimum(shares, 1 - shares) < _RARE))
        if not len(columns):
            return None
        is_rare = (is_high[:, columns] != (shares[columns] > 0.5)).any(axis=1)
        amplitude = max(float(np.mean(y[is_rare] ** 2)), 0.1)
        levels = Affine(columns, _APART / (high - low)[columns], np.zeros(len(columns)))
        return cls(levels, Parameters(np.empty(0), np.array([amplitude]), noise=1.0))

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        return [self.levels(X)], lambda _: np.empty(0)

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        return [(self.levels,)]
