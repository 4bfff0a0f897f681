"""The field that a target shares with others, and what it adds to the target's error bars.

A target that lends is measured as g(x) + e, a process and its noise. One that borrows from it is

    y(x) = ρ g(x) + γ e + δ(x),

where δ is a process and a noise of its own. This is a linear model of coregionalisation whose
loadings are triangular, so the lender can be fitted first, on any route (Kennedy and O'Hagan's
model, in Le Gratiet's recursive form). The lender's estimates of g and e are then two more columns
of the borrower's trend, with the slopes ρ and γ. The estimate of e is 0 where it was not measured.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eigenfit._backend.resources import Resources
from eigenfit._kernels.transforms import Affine, Transform, transformed
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._solvers.solution import Function
from eigenfit._types import Array
from eigenfit._validation.replicates import KnownInputs


@dataclass(frozen=True)
class SharedField:
    """A lender's fitted process. Its methods take the borrower's scaled rows."""

    rescale: Affine  # from those to the lender's own
    function: Function
    bars: KernelBars
    measured: KnownInputs  # Its two means are a row's residuals: in the fit, and when held out.

    def __call__(self, X: Array) -> Array:
        """Return the estimates of g and of e, as two columns."""
        return np.hstack([self.function(self.rescale(X)), self.residuals(X)[1][:, :1]])

    def residuals(self, X: Array) -> tuple[Array, Array]:
        """Return which rows were measured, and their two residuals, with zeros in the others."""
        is_measured, residuals = np.zeros(len(X), bool), np.zeros((len(X), 2))
        rows, inputs = self.measured.find(self.rescale(X))
        is_measured[rows], residuals[rows] = True, self.measured.means[inputs]
        return is_measured, residuals


@dataclass(frozen=True)
class Drift(Affine):
    """The basis of a trend, chosen from the columns of the rows and then those of the fields."""

    fields: tuple[SharedField, ...]

    def __call__(self, X: Array) -> Array:
        return super().__call__(np.hstack([X, *(field(X) for field in self.fields)]))

    def times(self, factors: Array | float) -> "Drift":
        return replace(self, factors=self.factors * factors, shifts=self.shifts * factors)


class _LenderError(NamedTuple):
    """The error that one lender passes on to some rows."""

    bars: KernelBars
    rows: Array  # in the lender's scaling
    factors: Array  # on the errors of its process
    noise: Array  # the variance of γ e, which is independent between rows
    variance: Array  # of the two together


@dataclass(frozen=True, kw_only=True)
class BorrowingBars(KernelBars):
    """A target's own error bars, plus the errors in the lenders' estimates of ρ g + γ e.

    Those errors were in the training rows too, where δ has absorbed them. So only the variance
    beyond that of an average training row is added.
    """

    before: tuple[Transform, ...]  # take the scaled rows to those of the fields
    fields: tuple[SharedField, ...]
    loadings: Array  # (fields, 2): ρ and γ
    absorbed: Array  # of each field's variance

    def trained_on(self, X: Array) -> "BorrowingBars":
        """Return the bars for a δ fitted to these rows, which absorbed no more than its noise."""
        whole = copy.deepcopy(self)  # A copy, so that the model keeps no factor of the lenders'.
        errors = replace(whole, absorbed=np.zeros(len(self.fields)))._errors(X)
        means = [each.variance.mean() for each in errors]
        return replace(self, absorbed=np.minimum(means, self.noise))

    @property
    def size(self) -> int:
        return max(super().size, *(field.bars.size for field in self.fields))

    @property
    def factor_floats(self) -> int:
        return super().factor_floats + sum(field.bars.factor_floats for field in self.fields)

    @property
    def floats_per_draw(self) -> int:
        return super().floats_per_draw + max(field.bars.floats_per_draw for field in self.fields)

    @property
    def has_covariance(self) -> bool:
        return all(field.bars.has_covariance for field in self.fields)

    def ready(self) -> None:
        super().ready()
        for field in self.fields:
            field.bars.ready()

    def latent(self, X: Array) -> Array:
        return np.asarray(super().latent(X) + sum(each.variance for each in self._errors(X)))

    def covariance(self, X: Array) -> Array:
        covariance = super().covariance(X)
        for bars, rows, factors, noise, _ in self._errors(X):
            covariance += np.outer(factors, factors) * bars.covariance(rows) + np.diag(noise)
        return covariance

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        draws = super().draws(X, count, rng, resources)
        for bars, rows, factors, noise, _ in self._errors(X):
            draws += factors[:, None] * bars.draws(rows, count, rng, resources)
            draws += np.sqrt(noise)[:, None] * rng.standard_normal(draws.shape)
        return draws

    def lent(self, X: Array) -> Array:
        """Return how much each prediction owes to the lenders' measurements of that very row."""
        total, X = np.zeros(len(X)), transformed(X, self.before)
        for field, (of_process, of_noise) in zip(self.fields, self.loadings, strict=True):
            fitted, held_out = field.residuals(X)[1].T
            total += of_process * (held_out - fitted) + of_noise * fitted
        return total

    def _errors(self, X: Array) -> Iterator[_LenderError]:
        X = transformed(X, self.before)
        for field, (of_process, of_noise), absorbed in zip(
            self.fields, self.loadings, self.absorbed, strict=True
        ):
            is_measured, ratio = field.residuals(X)[0], field.bars.scale / self.scale
            # Where g + e was measured, an error in g is the opposite error in e.
            factors, rows = np.sqrt(ratio) * (of_process - of_noise * is_measured), field.rescale(X)
            noise = ratio * of_noise**2 * field.bars.noise * ~is_measured
            whole = factors**2 * field.bars.latent(rows) + noise
            kept = np.maximum(whole - absorbed, 0) / np.maximum(whole, 1e-300)
            yield _LenderError(
                field.bars, rows, np.sqrt(kept) * factors, kept * noise, kept * whole
            )
