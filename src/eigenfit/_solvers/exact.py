"""Kernel regression on every distinct row: their Gram matrix, decomposed once for any filter.

Weights enter by scaling each row by √w. An unpenalised intercept adds the constant direction to the
hat matrix H, and takes it out of the kernel, so that I − H = U diag(1 − g(e)) Uᵀ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._kernels.trend import Trend
from eigenfit._solvers.error_bars import Expected, KernelBars
from eigenfit._solvers.held_out import HeldOut, Validation, group_members, leave_out
from eigenfit._solvers.posterior import Conditioned, Posterior, leave_out_by_root
from eigenfit._solvers.solution import Expansion, Solution
from eigenfit._solvers.spectrum import Filter, Ridge, Spectrum, clipped
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

_SAFE_RIDGE = 1e-9  # times the trace of K: with a smaller ridge, a Cholesky factor is unreliable


@dataclass(frozen=True)
class DualProblem:
    """The weighted Gram matrix of a sample, in the coordinates of its eigenvectors U."""

    sample: Sample
    spectrum: Spectrum
    projected: Array  # Uᵀ √w y
    mean_column: Array | None  # the weighted mean of K's rows, if there is an intercept

    @classmethod
    def of(cls, gram: Array, sample: Sample, *, intercept: bool) -> "DualProblem":
        """Decompose `gram`, overwriting it."""
        weights, root = sample.weights, np.sqrt(sample.weights)
        n = float(weights.sum())
        mean_column, norm, shift = None, 0.0, 0.0
        if intercept:
            mean_column = weights @ gram / n
            # Centring leaves the constant direction at zero, among any others. Moving it well
            # below zero makes it the first eigenvector, to be dropped.
            shift = (abs(weights @ np.diag(gram)) or 1.0) / (n * len(sample))
            norm = max(abs(weights @ mean_column), n * shift)
            gram -= mean_column
            gram -= (mean_column - weights @ mean_column / n + shift)[:, None]
        if (weights != 1).any():
            gram *= root
            gram *= root[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        kept = slice(int(intercept), None)
        spectrum = Spectrum.from_pairs(eigenvalues[kept], eigenvectors[:, kept], n, norm=norm)
        y = sample.y - intercept * (weights @ sample.y / n)
        return cls(sample, spectrum, spectrum.eigenvectors.T @ (root[:, None] * y), mean_column)

    def held_out(self, filters: Sequence[Filter]) -> HeldOut:
        U, sample = self.spectrum.eigenvectors, self.sample
        complements = np.column_stack([self.spectrum.complement(filter) for filter in filters])
        unfitted = (complements[:, :, None] * self.projected[:, None, :]).reshape(U.shape[1], -1)
        residuals = (U @ unfitted).reshape(len(sample), len(filters), -1)
        root = np.sqrt(sample.weights)[:, None, None]
        if sample.groups is None:
            diagonal = U**2 @ complements
            residuals /= root * diagonal[:, :, None]
            return HeldOut(sample, residuals, leverage=1 - diagonal)
        for rows in group_members(sample.groups):
            vectors = U[rows]
            for k, complement in enumerate(complements.T):
                half = vectors * np.sqrt(complement)
                residuals[rows, k] = leave_out(half @ half.swapaxes(1, 2), residuals[rows, k])
        return HeldOut(sample, residuals / root)

    def solve(self, filter: Filter) -> tuple[Array, Array]:
        """Return the coefficients and the intercept."""
        weights, n = self.sample.weights, self.spectrum.n
        scaled = self.spectrum.eigenvectors @ (self.spectrum.gain(filter)[:, None] * self.projected)
        coefficients = np.sqrt(weights)[:, None] * scaled
        if self.mean_column is None:
            return coefficients, np.zeros(coefficients.shape[1])
        coefficients -= np.outer(weights, coefficients.sum(axis=0) / n)  # zero but for rounding
        return coefficients, weights @ self.sample.y / n - self.mean_column @ coefficients


def gram_eigenvalues(gram: Array, weights: Array, *, intercept: bool) -> Array:
    """Return the eigenvalues of a `DualProblem` at half its cost, overwriting `gram`."""
    norm = weights @ np.diag(gram)
    if intercept:
        gram -= weights @ gram / weights.sum()
        gram -= (gram @ weights / weights.sum())[:, None]
    gram *= np.sqrt(weights)
    gram *= np.sqrt(weights)[:, None]
    return clipped(np.linalg.eigvalsh(gram), norm)


@dataclass(frozen=True)
class ExactSolver:
    """The solver on all the rows.

    A known ridge needs only a Cholesky factor, which takes a tenth of the time of the
    eigendecomposition from which a filter is tuned.
    """

    data: TrainingSet
    choice: FilterChoice
    trend: Trend
    noise: float | None = None
    name = "exact"

    @property
    def size(self) -> int:
        return len(self.data.sample)

    @property
    def takes_noise(self) -> bool:
        return self.noise is not None and self.choice == FilterChoice("ridge")

    def shrunk(self, size: int) -> "ExactSolver":
        return replace(self, data=self.data.head(size))

    def fixed(self, filter: Filter, data: TrainingSet) -> "ExactSolver":
        if self.takes_noise:
            return replace(self, data=data, noise=filter.setting)
        return replace(self, data=data, choice=replace(self.choice, setting=filter.setting))

    def decompose(self, kernel: Kernel) -> DualProblem:
        sample, kernel = self.data.sample, self.trend.added_to(kernel)
        return DualProblem.of(kernel.gram(sample.X), sample, intercept=self.trend.has_constant)

    def solve(self, kernel: Kernel, start: Filter | None = None) -> Solution:
        sample = self.data.sample
        columns = KernelColumns(self.trend.added_to(kernel), sample.X)
        if (ridge := self._known_ridge(columns.kernel)) is None:
            problem = self.decompose(kernel)
            filter, validation = self.choice.tune(problem)
            function = Expansion(columns, *problem.solve(filter))
            return Solution(function, validation, filter, problem.spectrum.without_vectors())
        posterior = Posterior(columns.kernel, sample.X, ridge / sample.weights)
        fit = posterior.condition(sample.y, sample.groups, has_constant=self.trend.has_constant)
        function = Expansion(columns, fit.coefficients, fit.constant)
        validated = partial(_validation, sample, posterior.noise, fit)
        return Solution(function, validated(sample.groups), Ridge(ridge), leave_out=validated)

    def error_bars(self, kernel: Kernel, solution: Solution) -> tuple[KernelBars, Expected]:
        validation, alpha, kernel = solution.validation, solution.alpha, self.trend.added_to(kernel)
        if solution.spectrum is not None:  # The floor lets a fit that interpolates be factorised.
            alpha = max(alpha, 100 * solution.spectrum.rounding)
        sample = validation.sample
        posterior = Posterior(kernel, sample.X, alpha / sample.weights)
        if validation.variances is None:
            # On a copy, so that the model holds no factor until it is asked for error bars.
            fit = replace(posterior).condition(sample.y[:, :1], sample.groups, has_constant=False)
            validation = replace(validation, variances=fit.left_out.variances)
        return KernelBars.of(posterior, validation, alpha, is_exact=True)

    def _known_ridge(self, kernel: Kernel) -> float | None:
        """Return the ridge, if it is known and the matrix is safe to factorise with it."""
        if self.takes_noise:
            return self.noise
        sample, ridge = self.data.sample, self.choice.setting
        if self.choice.kind != "ridge" or ridge is None or not kernel.is_positive:
            return None
        return ridge if ridge > _SAFE_RIDGE * sample.weights @ kernel.diagonal(sample.X) else None


def _validation(sample: Sample, noise: Array, fit: Conditioned, groups: Array | None) -> Validation:
    """Return the validation of a fit under its own groups, or under any others."""
    residuals, variances = fit.left_out
    if groups is not sample.groups:
        residuals, variances = leave_out_by_root(fit.root, fit.coefficients, groups, fit.lost)
    leverage = 1 - noise / variances if groups is None else None
    sample = replace(sample, groups=groups)
    variances = 1 / (1 / variances + fit.lost**2)  # Error bars take the constant as known.
    mean_square = sample.mean_square(residuals)
    return Validation(sample, residuals, mean_square, leverage, variances=variances)
