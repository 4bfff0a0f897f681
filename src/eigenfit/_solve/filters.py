"""Filters g on the eigenvalues e of a Gram matrix: f(x) = k(x)ᵀ U diag(g(e)/e) Uᵀy.

Each gives its `gain` g(e)/e and its `complement` 1 − g(e), both without cancellation and both
defined at e = 0. Eigenvalues are those of K, in descending order, and n is the total weight.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eigenfit._types import Array

LEARNING_RATE = 0.9  # stable for any kernel whose diagonal is at most 1


@dataclass(frozen=True)
class Ridge:
    """g = e / (e + α)"""

    alpha: float

    @property
    def setting(self) -> float:
        return self.alpha

    def gain(self, e: Array, n: float) -> Array:
        return _divide(1.0, e + self.alpha, at_zero=0.0)

    def complement(self, e: Array, n: float) -> Array:
        return _divide(self.alpha, e + self.alpha, at_zero=1.0)


@dataclass(frozen=True)
class GradientDescent:
    """g = 1 − (1 − ηe/n)^t"""

    n_steps: int
    learning_rate: float = LEARNING_RATE

    @property
    def setting(self) -> float:
        return self.n_steps

    def gain(self, e: Array, n: float) -> Array:
        rate, steps = self.learning_rate * e / n, float(self.n_steps)
        slow = -np.expm1(steps * np.log1p(-np.minimum(rate, 0.5)))
        passed = np.where(rate < 0.5, slow, 1 - self.complement(e, n))
        return _divide(passed, e, at_zero=self.learning_rate * steps / n)

    def complement(self, e: Array, n: float) -> Array:
        rate, steps = self.learning_rate * e / n, float(self.n_steps)
        slow = np.exp(steps * np.log1p(-np.minimum(rate, 0.5)))
        return np.where(rate < 0.5, slow, (1 - rate) ** steps)


@dataclass(frozen=True)
class CutOff:
    """g = 1 on the top eigenvalues and 0 on the rest: GDP at infinite width, converged."""

    rank: int

    @property
    def setting(self) -> float:
        return self.rank

    def gain(self, e: Array, n: float) -> Array:
        return _divide(1 - self.complement(e, n), e, at_zero=0.0)

    def complement(self, e: Array, n: float) -> Array:
        return np.where((np.arange(len(e)) < self.rank) & (e > 0), 0.0, 1.0)


Filter: TypeAlias = Ridge | GradientDescent | CutOff


def _divide(numerator: Array | float, denominator: Array, *, at_zero: float) -> Array:
    out = np.full(denominator.shape, at_zero)
    return np.asarray(np.divide(numerator, denominator, out=out, where=denominator > 0))
