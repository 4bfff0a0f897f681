"""A regression problem, decomposed once and then solved or scored under any filter.

With H the hat matrix, the residual of row i when it is left out of the fit is

    (y − Hy)_i / (1 − H_ii).

That is exact for ridge, and an estimate for the other filters. Weights enter by scaling each row
by √w. An unpenalised intercept adds the constant direction to H, and takes it out of the kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenfit._compute.basis import Moments
from eigenfit._data.sample import Sample
from eigenfit._solve.filters import Filter
from eigenfit._solve.spectrum import Spectrum, clipped
from eigenfit._types import Array


@dataclass(frozen=True)
class HeldOut:
    """Leave-one-out residuals of a sample's rows, under each of several filters."""

    sample: Sample
    residuals: Array  # (rows, filters, targets)
    correction: Array  # (filters, targets): the error of all rows over that of the sample

    @property
    def mean_square(self) -> Array:
        return np.asarray(self.correction * self.sample.mean_square(self.residuals))


@dataclass(frozen=True)
class DualProblem:
    """The side of the rows: an n × n Gram matrix, and one coefficient for each row."""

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
        U, (rows, targets) = self.spectrum.eigenvectors, self.sample.y.shape
        leaves = np.column_stack([self.spectrum.leaves(filter) for filter in filters])
        left = leaves[:, :, None] * self.projected[:, None, :]
        residuals = (U @ left.reshape(len(left), -1)).reshape(rows, len(filters), targets)
        residuals /= (np.sqrt(self.sample.weights)[:, None] * (U**2 @ leaves))[:, :, None]
        return HeldOut(self.sample, residuals, np.ones((len(filters), targets)))

    def solve(self, filter: Filter) -> tuple[Array, Array]:
        """The coefficients and the intercept."""
        weights, n = self.sample.weights, self.spectrum.n
        scaled = self.spectrum.eigenvectors @ (self.spectrum.gain(filter)[:, None] * self.projected)
        coefficients = np.sqrt(weights)[:, None] * scaled
        if self.mean_column is None:
            return coefficients, np.zeros(coefficients.shape[1])
        coefficients -= np.outer(weights, coefficients.sum(axis=0) / n)  # zero but for rounding
        return coefficients, weights @ self.sample.y / n - self.mean_column @ coefficients


def gram_eigenvalues(gram: Array, weights: Array, *, intercept: bool) -> Array:
    """The eigenvalues of a `DualProblem`, at half the cost. This overwrites `gram`."""
    norm = weights @ np.diag(gram)
    if intercept:
        gram -= weights @ gram / weights.sum()
        gram -= (gram @ weights / weights.sum())[:, None]
    gram *= np.sqrt(weights)
    gram *= np.sqrt(weights)[:, None]
    return clipped(np.linalg.eigvalsh(gram), norm)


@dataclass(frozen=True)
class PrimalProblem:
    """The side of a basis: its normal equations, and one coefficient for each function."""

    spectrum: Spectrum
    projected: Array  # Vᵀ Σ w φ y
    squares: Array  # Σ w y²
    mean_features: Array  # this and the next are zero without an intercept
    mean_y: Array
    intercept: bool

    @classmethod
    def of(cls, moments: Moments, *, intercept: bool) -> "PrimalProblem":
        """Decompose `moments`, overwriting them."""
        matrix, size = moments.matrix, moments.size
        n = float(matrix[size, size])
        means = matrix[size] / n * intercept
        matrix -= np.outer(n * means, means)
        spectrum = Spectrum.of(matrix[:size, :size], n, norm=n * means[:size] @ means[:size])
        projected = spectrum.eigenvectors.T @ matrix[:size, size + 1 :]
        squares = np.maximum(np.diag(matrix)[size + 1 :], 0)
        return cls(spectrum, projected, squares, means[:size], means[size + 1 :], intercept)

    def solve(self, filter: Filter) -> tuple[Array, Array]:
        """The coefficients and the intercept."""
        coefficients = self.spectrum.eigenvectors @ self._coordinates(filter)
        return coefficients, self.mean_y - self.mean_features @ coefficients

    def residual_squares(self, filter: Filter) -> Array:
        """The weighted sum of squared residuals over all rows, with no pass over them."""
        coordinates = self._coordinates(filter)
        fitted = self.spectrum.eigenvalues[:, None] * coordinates
        return np.asarray(self.squares - (coordinates * (2 * self.projected - fitted)).sum(axis=0))

    def held_out(
        self, filters: Sequence[Filter], sample: Sample, features: Array, *, is_all: bool
    ) -> HeldOut:
        """Score the rows of a sample, whose (size, rows) `features` are overwritten."""
        features -= self.mean_features[:, None]
        rotated = features.T @ self.spectrum.eigenvectors
        coordinates = np.stack([self._coordinates(filter) for filter in filters], axis=1)
        y = (sample.y - self.mean_y)[:, None, :]
        fitted = y - np.tensordot(rotated, coordinates, axes=1)
        gains = np.column_stack([self.spectrum.gain(filter) for filter in filters])
        leverage = np.square(rotated, out=rotated) @ gains + self.intercept / self.spectrum.n
        slack = (1 - sample.weights[:, None] * leverage)[:, :, None]
        # The other rows say nothing about a row that alone determines some coefficient.
        residuals = np.where(slack > 1e-7, fitted / np.maximum(slack, 1e-7), y)
        correction = np.ones(coordinates.shape[1:])
        if not is_all:
            # The training error of all rows is known, which takes most of the luck out of the
            # sample. But it is a difference of large sums, and useless when nearly zero.
            everywhere = np.array([self.residual_squares(filter) for filter in filters])
            noise = 1e-15 * self.squares + self.spectrum.rounding * (coordinates**2).sum(axis=0)
            sampled = self.spectrum.n * sample.mean_square(fitted)
            np.divide(
                everywhere,
                sampled,
                out=correction,
                where=np.minimum(everywhere, sampled) > 30 * noise,
            )
        return HeldOut(sample, residuals, correction)

    def _coordinates(self, filter: Filter) -> Array:
        return np.asarray(self.spectrum.gain(filter)[:, None] * self.projected)
