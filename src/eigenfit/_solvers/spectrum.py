"""The eigendecomposition of a Gram matrix: the filters on it, its rounding errors, and its size.

A filter g on the eigenvalues e gives the fit f(x) = k(x)ᵀ U diag(g(e)/e) Uᵀy.
Each gives its `gain` g(e)/e and its `complement` 1 − g(e), both without cancellation and both
defined at e = 0. Eigenvalues are those of K, in descending order, and n is the total weight.
"""

import math
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from eigenfit._backend.resources import FLOAT_BYTES, Resources
from eigenfit._backend.tolerances import LEAST_RIDGE, NEGATIVE_EIGENVALUE, least_eigenvalue
from eigenfit._messages import Remedy
from eigenfit._types import Array

LEARNING_RATE = 0.9  # stable for any kernel whose diagonal is at most 1


@dataclass(frozen=True)
class Ridge:
    """The filter of ridge regression: g = e / (e + α)."""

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
    """The filter of t steps of gradient descent: g = 1 − (1 − ηe/n)^t."""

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
    """The filter that is 1 on the top eigenvalues and 0 on the rest.

    Gradient Descent with Projection converges to it at infinite width.
    """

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


WORKSPACE = 5  # decomposing a matrix takes this many of its size


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues and eigenvectors of a Gram matrix K."""

    eigenvalues: Array  # of K, never of K/n; descending, and none negative
    eigenvectors: Array  # one to a column
    n: float  # the rows' total weight
    norm: float  # the size of the matrix before any centring, which sets its rounding error

    @classmethod
    def of(cls, gram: Array, n: float, *, norm: float = 0.0) -> "Spectrum":
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        return cls.from_pairs(eigenvalues, eigenvectors, n, norm=norm)

    @classmethod
    def from_pairs(
        cls, eigenvalues: Array, eigenvectors: Array, n: float, *, norm: float = 0.0
    ) -> "Spectrum":
        order = np.argsort(-eigenvalues, kind="stable")
        norm = max(norm, float(np.abs(eigenvalues).max(initial=0))) or 1.0
        return cls(clipped(eigenvalues[order], norm), eigenvectors.take(order, axis=1), n, norm)

    @property
    def rounding(self) -> float:
        """The smallest usable ridge. Below it, a score measures only rounding error."""
        return LEAST_RIDGE * self.norm

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(resolved(self.eigenvalues, self.norm)))

    @property
    def rates(self) -> Array:
        """The eigenvalues of K/n, which is the GDP paper's convention."""
        return self.eigenvalues / self.n

    def top(self, rank: int) -> "Spectrum":
        eigenvectors = np.ascontiguousarray(self.eigenvectors[:, :rank])
        return replace(self, eigenvalues=self.eigenvalues[:rank], eigenvectors=eigenvectors)

    def without_vectors(self) -> "Spectrum":
        return replace(self, eigenvectors=np.empty((0, len(self.eigenvalues))))

    def gain(self, filter: Filter) -> Array:
        """Return g(e)/e for each eigenvalue."""
        gain = filter.gain(self.eigenvalues, self.n)
        if self._would_amplify_noise(filter):
            gain[self.rank :] = 0
        return gain

    def complement(self, filter: Filter) -> Array:
        """Return 1 − g(e), kept above zero so that leave-one-out is defined at interpolation."""
        least = Ridge(self.rounding).complement(self.eigenvalues, self.n)
        complement = np.maximum(filter.complement(self.eigenvalues, self.n), least)
        if self._would_amplify_noise(filter):
            complement[self.rank :] = 1
        return complement

    def rounding_gain(self, filter: Filter) -> float:
        """Return about how far rounding error moves a fit, as a share of its residuals."""
        return self.rounding * float(self.gain(filter).max(initial=0))

    def _would_amplify_noise(self, filter: Filter) -> bool:
        """Return whether the filter passes eigenvalues as small as the rounding error.

        Such a filter is cut off at the numerical rank, as a pseudo-inverse is.
        """
        return bool(filter.complement(np.array([self.rounding]), self.n)[0] < 0.25)


def clipped(eigenvalues: Array, norm: float) -> Array:
    """Return the eigenvalues with negative rounding errors set to zero. Worse is an error."""
    if eigenvalues.min(initial=0) < -NEGATIVE_EIGENVALUE * norm:
        raise ValueError(
            f"An eigenvalue is materially negative ({eigenvalues.min():.3g}, where the largest "
            f"size is {norm:.3g}), so this is no kernel matrix. Use a positive semi-definite "
            "kernel, or clip its eigenvalues at zero."
        )
    return np.asarray(np.maximum(eigenvalues, 0))


def resolved(eigenvalues: Array, norm: float) -> Array:
    """Return the eigenvalues, with those that rounding cannot tell from zero set to zero."""
    tolerance = least_eigenvalue(len(eigenvalues), norm)
    return np.where(eigenvalues > tolerance, eigenvalues, 0.0)


_PRIMAL_WORKSPACE = WORKSPACE + 2  # the sums, and a factor or a second thread's share
_FEWEST_TARGETS = 100  # in one pass over the rows, however little memory there is


def exact_rows_within(resources: Resources) -> int:
    """Return the most rows that are solved exactly, unless the user asks for more."""
    within_memory = math.isqrt(resources.memory // (FLOAT_BYTES * WORKSPACE))
    return max(2, min(resources.effort.exact_rows, within_memory))


def basis_size_within(resources: Resources) -> int:
    """Return the most basis functions whose normal equations fit in memory."""
    return math.isqrt(resources.memory // (FLOAT_BYTES * _PRIMAL_WORKSPACE))


def targets_within(resources: Resources, size: int) -> int:
    """Return how many targets one pass can sum beside a basis of this size.

    Their sums share one square matrix with those of the basis, which is held more than once.
    """
    spare = max(resources.memory // FLOAT_BYTES - 2 * size**2, 0)  # less a factor and eigenvectors
    return max(math.isqrt(spare // 3) - size, _FEWEST_TARGETS)


def require_exact(resources: Resources, rows: int, remedy: Remedy | str) -> None:
    resources.require(WORKSPACE * rows**2, f"An exact solve on {rows:,} rows", remedy)


def require_basis(resources: Resources, size: int, functions: str, remedy: Remedy | str) -> None:
    resources.require(_PRIMAL_WORKSPACE * size**2, f"A fit on {size:,} {functions}", remedy)
