"""A Gaussian process given some rows, from one Cholesky factor: L Lᵀ = K + diag(noise).

This is Algorithm 2.1 of Rasmussen and Williams. With P the inverse of L Lᵀ, the mean has the
coefficients Py. Rows g that are left out have the covariance P_gg⁻¹, and the residuals
P_gg⁻¹ (Py)_g (their equation 5.12). A constant with a flat prior subtracts P11ᵀP / 1ᵀP1 from P.

A draw of the fit's error is a path from the prior, less the mean given that path and its noise at
the rows (Matheron's rule). It takes no factor of the new points, so they may be any number.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from eigenfit._backend.basis import combine, evaluate
from eigenfit._backend.jit import compiled_sum
from eigenfit._backend.linalg import add_outer, call, factorise, invert_factor, solve_by_factor
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import map_array
from eigenfit._backend.substitution import PackedFactor
from eigenfit._backend.threads import unlocked_cached_property
from eigenfit._backend.tolerances import FLOAT32_FLOOR, FLOAT32_NOISE, FLOAT32_PIVOT, LEAST_RIDGE
from eigenfit._kernels.kernel import Centred, Kernel, KernelColumns
from eigenfit._kernels.paths import WAVES, prior_paths
from eigenfit._solvers.held_out import group_members
from eigenfit._types import Array

FLOAT32_ROWS = 1500  # On no more rows than this, float32 would save too little time to be used.


class LeftOut(NamedTuple):
    residuals: Array  # (rows, targets)
    variances: Array  # that the process expects of them


class Conditioned(NamedTuple):
    coefficients: Array
    constant: Array
    left_out: LeftOut
    lost: Array  # the constant subtracts lost lostᵀ from P
    root: Array  # L⁻ᵀ, from which `leave_out_by_root` leaves out any other groups


class Factorised:
    """A base for frozen dataclasses that compute a large factor on first use, and never save it."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Posterior(Factorised):
    kernel: Kernel
    X: Array
    noise: Array  # the variance of each row
    whole_rows: int = 0  # how many rows the whole model has, if these are only some of them

    def __getitem__(self, rows: Array) -> "Posterior":
        """Return the posterior given only some of the rows."""
        whole_rows = max(self.whole_rows, len(self.X))
        return Posterior(self.kernel, self.X[rows], self.noise[rows], whole_rows)

    @property
    def is_large(self) -> bool:
        """Whether the model is large enough to use float32, where its noise allows."""
        return max(self.whole_rows, len(self.X)) > FLOAT32_ROWS

    @property
    def floats_per_row(self) -> int:
        return len(self.X)

    @property
    def floats_per_draw(self) -> int:
        return 3 * len(self.X) + 4 * WAVES

    @property
    def factor_floats(self) -> int:
        return 2 * len(self.X) ** 2

    @unlocked_cached_property
    def columns(self) -> KernelColumns:
        return KernelColumns(self.kernel, self.X)

    @unlocked_cached_property
    def factor(self) -> Array:
        """L, in column-major order."""
        upper = np.zeros((len(self.X), len(self.X)))
        self.kernel.fill_upper(self.X, upper)
        diagonal = np.einsum("ii->i", upper)
        diagonal += np.maximum(self.noise, LEAST_RIDGE * diagonal.sum())  # its rounding error
        try:
            factorise(upper.T)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The kernel is not positive definite on these rows. Check it, and compute it in "
                "float64, or raise alpha."
            ) from None
        return upper.T

    def fastest_factor(self) -> Array:
        """Return L, in float32 if the model is large and that is accurate enough.

        A kernel of one term stays exact, so that other programs can repeat its fit.
        """
        rounded = self._float32_factor() if self.is_large and self.kernel.n_terms > 1 else None
        return rounded[0] if rounded else self.factor

    def _float32_factor(self) -> tuple[Array, Centred] | None:
        """Return L and the kernel in float32, which halves the time, unless that is too inexact."""
        if not self._has_float32_noise:
            return None
        basis = self.kernel.against(self.X, "float32")
        basis.fill_upper(upper := np.zeros((len(self.X), len(self.X)), np.float32))
        add_outer(upper.T, np.ones((len(upper), 1), np.float32), FLOAT32_FLOOR)
        diagonal = np.einsum("ii->i", upper)
        diagonal[:] = self._priors + self.noise
        try:
            factorise(upper.T)
        except np.linalg.LinAlgError:
            return None
        return (upper.T, basis) if (diagonal**2 > FLOAT32_PIVOT * self._priors).all() else None

    @property
    def _has_float32_noise(self) -> bool:
        return self.kernel.is_positive and bool((self.noise > FLOAT32_NOISE * self._priors).all())

    @unlocked_cached_property
    def _priors(self) -> Array:
        return self.kernel.diagonal(self.X)

    @unlocked_cached_property
    def _for_variance(self) -> tuple[PackedFactor, Centred] | None:
        """The factor and the kernel in float32, if the variance is to use them."""
        rounded = self._float32_factor() if self.is_large else None
        return rounded and (PackedFactor(rounded[0]), rounded[1])

    def ready(self) -> None:
        """Factorise now, and not in each of the threads that will need the variance."""
        self._for_variance or self.factor  # noqa: B018

    def solve(self, values: Array) -> Array:
        """Return P @ values."""
        return solve_by_factor(self.factor, values)

    def whitened(self, X: Array) -> Array:
        """Return L⁻¹ k(rows, X). A column's sum of squares is the variance explained."""
        columns = evaluate(self.columns, X)
        call("blas", "trsm", b"R", b"L", b"T", b"N", *columns.T.shape, 1.0, self.factor, columns.T)
        return columns

    def variance(self, X: Array) -> Array:
        """Return the posterior variance of the process at each row of X, without the noise."""
        prior = self.kernel.diagonal(X)
        if self._for_variance is None:
            whitened = self.whitened(X)
            explained = np.einsum("ij,ij->j", whitened, whitened)
        else:
            factor, basis = self._for_variance
            explained = factor.whitened_squares(evaluate(basis, X), np.sqrt(prior))
        return np.asarray(np.maximum(prior - explained, 0))

    def covariance(self, X: Array) -> Array:
        whitened, covariance = self.whitened(X), self.kernel.gram(X)
        covariance -= whitened.T @ whitened
        return covariance

    def prior_draws(
        self, X: Array, count: int, rng: np.random.Generator, resources: Resources
    ) -> tuple[Array, Array]:
        """Draw paths from the prior. Return their values at X, and with noise at the rows."""
        paths = prior_paths(self.kernel, X.shape[1], count, rng)
        options: Any = {"columns": count, "block_rows": resources.block_rows(2 * WAVES + 4 * count)}
        new, observed = (
            map_array(lambda block, _: paths(block), rows, label="Drawing paths", **options)
            for rows in (X, self.X)
        )
        observed += np.sqrt(self.noise)[:, None] * rng.standard_normal(observed.shape)
        return new, observed

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        new, observed = self.prior_draws(X, count, rng, resources)
        return new - combine(self.columns, self.solve(observed), X, resources)

    def condition(self, y: Array, groups: Array | None, *, has_constant: bool) -> Conditioned:
        """Return the mean given `y`, and each row's residual with its group left out."""
        values = np.column_stack([y, np.ones(len(y))])
        may_round = groups is None and len(y) > FLOAT32_ROWS and self._has_float32_noise
        factor = self.fastest_factor() if may_round else self.factor
        if factor.dtype == np.float32:
            solved = self._refined_solution(factor, values)
        else:
            solved = self.solve(values)
            # An inverse in float32 leaves three digits or more in each held-out residual.
            factor = factor.astype(np.float32 if may_round else np.float64)
        coefficients, ones = solved[:, :-1], solved[:, -1] * has_constant
        total = ones.sum() or 1.0
        constant = ones @ y / total
        coefficients = coefficients - np.outer(ones, constant)
        lost = ones / np.sqrt(total)
        left_out = leave_out_by_factor(factor, coefficients, groups, lost)
        return Conditioned(coefficients, constant, left_out, lost, factor.T)

    def _refined_solution(self, factor: Array, values: Array) -> Array:
        """Return P @ values from a float32 factor, with one step of iterative refinement."""
        basis = self.kernel.against(self.X, "float32")
        solved = solve_by_factor(factor, values).astype(np.float64)
        residuals = values - basis.apply(solved, self.X) - self.noise[:, None] * solved
        return np.asarray(solved + solve_by_factor(factor, residuals))


def leave_out_by_factor(
    factor: Array, coefficients: Array, groups: Array | None, lost: Array
) -> LeftOut:
    """Return the held-out residuals and variances, where P = (L Lᵀ)⁻¹ − lost lostᵀ.

    The factor L is overwritten.
    """
    invert_factor(factor)
    return leave_out_by_root(factor.T, coefficients, groups, lost)


def leave_out_by_root(
    root: Array, coefficients: Array, groups: Array | None, lost: Array
) -> LeftOut:
    """The same, from the upper triangular L⁻ᵀ."""
    if groups is None:
        _sum_upper_squares(root, diagonal := np.empty(len(root)))
        variances = 1 / (diagonal - lost**2)
        return LeftOut(variances[:, None] * coefficients, variances)
    residuals, variances = np.empty_like(coefficients), np.empty(len(root))
    for rows in group_members(groups):
        part, outer = root[rows], lost[rows][:, :, None] * lost[rows][:, None]
        covariances = np.linalg.inv(part @ part.swapaxes(1, 2) - outer)
        residuals[rows] = covariances @ coefficients[rows]
        variances[rows] = np.einsum("gii->gi", covariances)
    return LeftOut(residuals, variances)


@compiled_sum
def _sum_upper_squares(upper: Array, out: Array) -> None:
    for i in range(len(upper)):
        total = 0.0
        for j in range(np.uintp(i), np.uintp(len(upper))):
            total += np.float64(upper[i, j]) ** 2
        out[i] = total
