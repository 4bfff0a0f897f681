"""The Gaussian process's posterior, from one Cholesky factor.

Kernel ridge at a known ridge, from one Cholesky factor: a tenth of an eigendecomposition's cost.

Let P be the inverse of K + α diag(1 / w). An unpenalised intercept subtracts P11ᵀP / 1ᵀP1 from it.
The coefficients are then Py, and the residuals of rows g that are left out are P_gg⁻¹ (Py)_g.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from eigenfit._backend.basis import evaluate
from eigenfit._backend.linalg import factorise, invert_factor, multiply_lower
from eigenfit._backend.threads import spans
from eigenfit._backend.tolerances import LEAST_RIDGE
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solvers.held_out import Validation, group_members, leave_out
from eigenfit._solvers.solution import Expansion, Solution
from eigenfit._solvers.spectrum import Filter, GradientDescent, Ridge
from eigenfit._types import Array

STRIP = 256
# Past this many rows, and with ridges this large beside K's diagonal, the factor is inverted in
# float32. That halves its time, and leaves three digits or more in each held-out residual.
_SINGLE_ROWS, _SINGLE_RIDGE = 2000, 1e-5


@dataclass(frozen=True)
class CholeskySolver:
    data: TrainingSet
    alpha: float
    intercept: bool

    @property
    def size(self) -> int:
        return len(self.data.sample)

    def shrunk(self, size: int) -> "CholeskySolver":
        return replace(self, data=self.data.head(size))

    def fixed(self, filter: Filter, data: TrainingSet) -> "CholeskySolver":
        return replace(self, data=data, alpha=filter.setting)

    def solve(self, kernel: Kernel, pilot: Filter | None = None) -> Solution:
        sample, diagonal = self.data.sample, kernel.diagonal(self.data.sample.X)
        # The floor is the factorisation's rounding error, which only a huge weight falls below.
        ridges = np.maximum(self.alpha / sample.weights, self.size * np.spacing(diagonal))
        factor = upper_gram(kernel, sample.X).T
        factor[np.diag_indices(self.size)] += ridges
        factorise(factor)
        right = np.column_stack([sample.y, np.ones(self.size)])
        solved = scipy.linalg.cho_solve((factor, True), right, check_finite=False)
        coefficients, ones = solved[:, :-1], solved[:, -1] * self.intercept
        total = ones.sum() or 1.0
        intercept = ones @ sample.y / total
        coefficients = coefficients - np.outer(ones, intercept)

        is_well_conditioned = sample.groups is None and (ridges / diagonal).min() > _SINGLE_RIDGE
        if self.size > _SINGLE_ROWS and is_well_conditioned:
            factor = factor.astype(np.float32)
        invert_factor(factor)
        validation = _validation(sample, factor.T, ones / np.sqrt(total), coefficients, ridges)
        function = Expansion(KernelColumns(kernel, sample.X), coefficients, intercept)
        return Solution(function, validation, Ridge(self.alpha))


def upper_gram(kernel: Kernel, X: Array) -> Array:
    gram = np.zeros((len(X), len(X)))
    for rows in spans(len(X), STRIP):
        gram[rows, rows.start :] = kernel(X[rows], X[rows.start :])
        gram[rows, rows] = np.triu(gram[rows, rows])
    return gram


def _validation(
    sample: Sample, root: Array, lost: Array, coefficients: Array, ridges: Array
) -> Validation:
    """P = root rootᵀ − lost lostᵀ."""
    if sample.groups is None:
        diagonal = np.einsum("ij,ij->i", root, root, dtype=np.float64) - lost**2
        residuals = coefficients / diagonal[:, None]
        return Validation(sample, residuals, sample.mean_square(residuals), 1 - ridges * diagonal)
    residuals = np.empty_like(coefficients)
    for rows in group_members(sample.groups):
        part, outer = root[rows], lost[rows][:, :, None] * lost[rows][:, None]
        residuals[rows] = leave_out(part @ part.swapaxes(1, 2) - outer, coefficients[rows])
    return Validation(sample, residuals, sample.mean_square(residuals))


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
