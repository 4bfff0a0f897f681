"""Error bars for kernel models: a Gaussian process's shape, at the size of the held-out errors."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from eigenfit._compute.basis import evaluate
from eigenfit._compute.blas import multiply_lower
from eigenfit._compute.tolerances import LEAST_RIDGE
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solve.filters import GradientDescent, Ridge
from eigenfit._solve.solution import Solution
from eigenfit._solve.validation import group_members
from eigenfit._types import Array


class Factorised:
    """A frozen dataclass with a large factor, which is worked out on first use and never stored."""

    @property
    def factor_floats(self) -> int:
        """The working memory that it takes."""
        raise NotImplementedError

    @cached_property
    def factorised(self) -> Any:
        raise NotImplementedError

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class KernelVariance(Factorised):
    """The variance of a new measurement: s² (the posterior variance + the ridge).

    s² makes the held-out errors, divided by their own such variance, average 1.
    """

    columns: KernelColumns
    ridges: Array  # α over each row's weight
    noise: float  # the same for a new row of average weight
    copies: Array
    squared_errors: Array  # (rows, targets): held out, and averaged over a row's copies
    groups: Array | None = None  # that were left out whole

    @classmethod
    def of(cls, kernel: Kernel, solution: Solution, most_rows: int) -> "KernelVariance":
        sample = solution.validation.sample[:most_rows]
        if solution.spectrum is None:
            rounding = LEAST_RIDGE * float(sample.weights @ kernel.diagonal(sample.X))
        else:
            rounding = solution.spectrum.rounding
        # The floor keeps the factorisation possible when the fit interpolates.
        alpha = max(equivalent_ridge(solution), 100 * rounding)
        residuals = solution.validation.residuals[:most_rows]
        return cls(
            KernelColumns(kernel, sample.X),
            alpha / sample.weights,
            alpha * float(sample.copies.sum() / sample.weights.sum()),
            sample.copies,
            residuals**2 + sample.scatter / sample.weights[:, None],
            sample.groups,
        )

    @property
    def size(self) -> int:
        return self.columns.size

    @property
    def factor_floats(self) -> int:
        return 2 * self.size**2

    def __call__(self, X: Array) -> Array:
        inverse_factor, scale = self.factorised
        whitened = evaluate(self.columns, X)
        multiply_lower(inverse_factor, whitened)
        posterior = self.columns.kernel.diagonal(X) - np.einsum("ij,ij->j", whitened, whitened)
        return np.outer(np.maximum(posterior, 0) + self.noise, scale)

    @cached_property
    def factorised(self) -> tuple[Array, Array]:
        """L⁻¹, where L Lᵀ = K + ridges, and s²."""
        gram = self.columns.kernel.gram(self.columns.centres)
        gram.flat[:: len(gram) + 1] += self.ridges
        upper = scipy.linalg.cholesky(gram.T, overwrite_a=True)
        inverse = scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0].T
        # That is the variance of a mean over copies. One copy is noisier.
        variance = self._held_out_variance(inverse) + (self.copies - 1) * self.ridges
        scale = np.average(self.squared_errors / variance[:, None], axis=0, weights=self.copies)
        return np.ascontiguousarray(inverse), scale

    def _held_out_variance(self, inverse_factor: Array) -> Array:
        """Left out, the rows g have the covariance ([(K + ridges)⁻¹]_gg)⁻¹."""
        if self.groups is None:
            return np.asarray(1 / np.einsum("ij,ij->j", inverse_factor, inverse_factor))
        variance = np.empty(self.size)
        for rows in group_members(self.groups):
            part = inverse_factor.T[rows]
            variance[rows] = np.einsum("gii->gi", np.linalg.inv(part @ part.swapaxes(1, 2)))
        return variance


def extrapolation_variance(X: Array, extent: Array) -> Array:
    """A least variance: 0 within the rows' range, and the target's own at half a range beyond it.

    Validation never leaves that range, so it can favour a kernel that is far too sure outside it.
    """
    low, high = extent
    beyond = np.maximum(low - X, X - high) / np.where(high > low, high - low, np.inf)
    return np.asarray(np.clip(2 * beyond.max(axis=1, keepdims=True), 0, 1) ** 4)


def equivalent_ridge(solution: Solution) -> float:
    """The ridge that smooths about as much as the solution's filter."""
    filter, spectrum = solution.filter, solution.spectrum
    if isinstance(filter, Ridge) or spectrum is None:
        return filter.setting
    if isinstance(filter, GradientDescent):
        return spectrum.n / (filter.learning_rate * filter.n_steps)
    return float(spectrum.eigenvalues[: filter.rank][-1])
