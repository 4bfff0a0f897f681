"""The eigendecomposition of a Gram matrix, and every decision about its rounding errors."""

from dataclasses import dataclass, replace

import numpy as np

from eigenfit._compute.tolerances import LEAST_RIDGE, NEGATIVE_EIGENVALUE, least_eigenvalue
from eigenfit._solve.filters import Filter, Ridge
from eigenfit._types import Array

WORKSPACE = 5  # decomposing a matrix takes this many of its size


@dataclass(frozen=True)
class Spectrum:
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
        """The least ridge that means anything: below it, a score measures rounding noise."""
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
        """g(e)/e."""
        gain = filter.gain(self.eigenvalues, self.n)
        if self._would_amplify_noise(filter):
            gain[self.rank :] = 0
        return gain

    def complement(self, filter: Filter) -> Array:
        """1 − g(e). It is never zero, so that leave-one-out has a limit at interpolation."""
        least = Ridge(self.rounding).complement(self.eigenvalues, self.n)
        complement = np.maximum(filter.complement(self.eigenvalues, self.n), least)
        if self._would_amplify_noise(filter):
            complement[self.rank :] = 1
        return complement

    def rounding_gain(self, filter: Filter) -> float:
        """About how far rounding error moves a fit, as a share of its residuals."""
        return self.rounding * float(self.gain(filter).max(initial=0))

    def _would_amplify_noise(self, filter: Filter) -> bool:
        """Such a filter stops at the numerical rank, as a pseudo-inverse does."""
        return bool(filter.complement(np.array([self.rounding]), self.n)[0] < 0.25)


def clipped(eigenvalues: Array, norm: float) -> Array:
    """Set to zero what rounding made negative, and refuse anything worse."""
    if eigenvalues.min(initial=0) < -NEGATIVE_EIGENVALUE * norm:
        raise ValueError(
            f"An eigenvalue is materially negative ({eigenvalues.min():.3g}, where the largest "
            f"size is {norm:.3g}), so this is no kernel matrix. Use a positive semi-definite "
            "kernel, or clip its eigenvalues at zero."
        )
    return np.asarray(np.maximum(eigenvalues, 0))


def resolved(eigenvalues: Array, norm: float) -> Array:
    """The eigenvalues, with those that rounding cannot tell from zero set to zero."""
    tolerance = least_eigenvalue(len(eigenvalues), norm)
    return np.where(eigenvalues > tolerance, eigenvalues, 0.0)
