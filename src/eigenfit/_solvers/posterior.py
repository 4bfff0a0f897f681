"""A Gaussian process given some rows, from one Cholesky factor: L Lᵀ = K + diag(noise).

This is Algorithm 2.1 of Rasmussen and Williams. With P the inverse of L Lᵀ, the mean has the
coefficients Py. Rows g that are left out have the covariance P_gg⁻¹, and the residuals
P_gg⁻¹ (Py)_g (their equation 5.12). A constant with a flat prior subtracts P11ᵀP / 1ᵀP1 from P.

A draw of the fit's error is a path from the prior, less the mean given that path and its noise at
the rows (Matheron's rule). It takes no factor of the new points, so they may be any number.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eigenfit._backend.basis import combine, evaluate
from eigenfit._backend.linalg import call, factorise, invert_factor, solve_by_factor
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import map_array
from eigenfit._backend.tolerances import LEAST_RIDGE
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._kernels.paths import WAVES, prior_paths
from eigenfit._solvers.held_out import group_members
from eigenfit._types import Array

# Past this many rows, and with noise this large beside K's diagonal, the factor is inverted in
# float32. That halves its time, and leaves three digits or more in each held-out residual.
_SINGLE_ROWS, _SINGLE_NOISE = 1500, 1e-5


class LeftOut(NamedTuple):
    residuals: Array  # (rows, targets)
    variances: Array  # that the process expects of them


class Conditioned(NamedTuple):
    coefficients: Array
    constant: Array
    left_out: LeftOut
    lost: Array  # the constant subtracts lost lostᵀ from P


class Factorised:
    """A frozen dataclass with a large factor, which is worked out on first use and never stored."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Posterior(Factorised):
    kernel: Kernel
    X: Array
    noise: Array  # the variance of each row

    def __getitem__(self, rows: Array) -> "Posterior":
        return Posterior(self.kernel, self.X[rows], self.noise[rows])

    @property
    def floats_per_row(self) -> int:
        return len(self.X)

    @property
    def floats_per_draw(self) -> int:
        return 3 * len(self.X) + 4 * WAVES

    @property
    def factor_floats(self) -> int:
        return 2 * len(self.X) ** 2

    @cached_property
    def columns(self) -> KernelColumns:
        return KernelColumns(self.kernel, self.X)

    @cached_property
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

    def ready(self) -> None:
        """Factorise now, and not in each of the threads that will need it."""
        self.factor  # noqa: B018

    def solve(self, values: Array) -> Array:
        """P @ values."""
        return solve_by_factor(self.factor, values)

    def whitened(self, X: Array) -> Array:
        """L⁻¹ k(rows, X). A column's sum of squares is the variance that the rows explain."""
        columns = evaluate(self.columns, X)
        call("blas", "trsm", b"R", b"L", b"T", b"N", *columns.T.shape, 1.0, self.factor, columns.T)
        return columns

    def variance(self, X: Array) -> Array:
        whitened = self.whitened(X)
        explained = np.einsum("ij,ij->j", whitened, whitened)
        return np.asarray(np.maximum(self.kernel.diagonal(X) - explained, 0))

    def covariance(self, X: Array) -> Array:
        whitened, covariance = self.whitened(X), self.kernel.gram(X)
        covariance -= whitened.T @ whitened
        return covariance

    def prior_draws(
        self, X: Array, count: int, rng: np.random.Generator, resources: Resources
    ) -> tuple[Array, Array]:
        """Paths from the prior: at X, and with their noise at the rows."""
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
        """The mean given `y`, and what it would be at each row without that row's group."""
        solved = self.solve(np.column_stack([y, np.ones(len(y))]))
        coefficients, ones = solved[:, :-1], solved[:, -1] * has_constant
        total = ones.sum() or 1.0
        constant = ones @ y / total
        coefficients = coefficients - np.outer(ones, constant)
        is_single = groups is None and len(y) > _SINGLE_ROWS
        is_single = is_single and (self.noise / self.kernel.diagonal(self.X)).min() > _SINGLE_NOISE
        factor = self.factor.astype(np.float32 if is_single else np.float64)
        lost = ones / np.sqrt(total)
        left_out = leave_out_by_factor(factor, coefficients, groups, lost)
        return Conditioned(coefficients, constant, left_out, lost)


def leave_out_by_factor(
    factor: Array, coefficients: Array, groups: Array | None, lost: Array
) -> LeftOut:
    """P = (L Lᵀ)⁻¹ − lost lostᵀ. The factor L is overwritten."""
    invert_factor(factor)
    root = factor.T
    if groups is None:
        variances = 1 / (np.einsum("ij,ij->i", root, root, dtype=np.float64) - lost**2)
        return LeftOut(variances[:, None] * coefficients, variances)
    residuals, variances = np.empty_like(coefficients), np.empty(len(root))
    for rows in group_members(groups):
        part, outer = root[rows], lost[rows][:, :, None] * lost[rows][:, None]
        covariances = np.linalg.inv(part @ part.swapaxes(1, 2) - outer)
        residuals[rows] = covariances @ coefficients[rows]
        variances[rows] = np.einsum("gii->gi", covariances)
    return LeftOut(residuals, variances)
