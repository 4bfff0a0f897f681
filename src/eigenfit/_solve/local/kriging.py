"""Exact solves on some of the rows, and what each would predict with a fold left out.

With A = K + ridges and the coefficients c = A⁻¹y, the rows g of a fold have the held-out residuals
r_g = ([A⁻¹]_gg)⁻¹ c_g, and the fit without them has the coefficients c − [A⁻¹]_·g r_g.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from eigenfit._compute.lapack import factorise, invert_factor
from eigenfit._compute.tolerances import LEAST_RIDGE
from eigenfit._kernels.kernel import Kernel
from eigenfit._solve.cholesky import STRIP, upper_gram
from eigenfit._solve.validation import group_members
from eigenfit._types import Array


@dataclass(frozen=True)
class Sites:
    """A Gaussian process, and where it was measured."""

    kernel: Kernel
    X: Array
    ridges: Array  # α over each row's weight

    def factor(self, rows: Array) -> Array:
        """L, where L Lᵀ = K + ridges on these rows. Only its lower triangle is set."""
        X = self.X[rows]
        matrix = (upper_gram(self.kernel, X) if len(X) > STRIP else self.kernel.gram(X)).T
        diagonal = np.einsum("ii->i", matrix)
        diagonal += np.maximum(self.ridges[rows], LEAST_RIDGE * diagonal.sum())
        try:
            factorise(matrix)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The kernel is not positive definite on neighbouring rows. Check it, and compute "
                "it in float64, or raise alpha."
            ) from None
        return matrix

    def whitened(self, factor: Array, rows: Array, X: Array) -> Array:
        """L⁻¹ k(rows, X). A column's sum of squares is the variance that the rows explain."""
        columns = self.kernel(X, self.X[rows]).T
        options = {"lower": True, "overwrite_b": True, "check_finite": False}
        return np.asarray(scipy.linalg.solve_triangular(factor, columns, **options))


@dataclass(frozen=True)
class CellFit:
    members: Array
    coefficients: Array
    predictions: Array  # of the scored rows, each without its fold
    variances: Array  # of those predictions' errors; zero where the row is not a member


def fit_cell(sites: Sites, y: Array, folds: Array, members: Array, scored: Array) -> CellFit:
    """Solve on the rows `members`, and predict the rows `scored`, some of which are among them."""
    # With the rows to leave out last, their corner of A⁻¹ comes from that corner of L alone.
    is_left_out = _find(folds[members], np.sort(folds[scored]))[0]
    kept, left_out = members[~is_left_out], np.sort(members[is_left_out])
    members = np.concatenate([kept, left_out])
    factor = sites.factor(members)
    coefficients = _solve(factor, y[members])
    predictions, variances = np.empty((len(scored), y.shape[1])), np.zeros(len(scored))
    corner = slice(len(kept), None)
    residuals, spreads = _leave_out(factor[corner, corner], coefficients[corner], folds[left_out])

    inside, places = _find(scored, left_out)
    predictions[inside], variances[inside] = y[scored[inside]] - residuals[places], spreads[places]

    if len(outside := scored[~inside]):
        columns = sites.kernel(sites.X[outside], sites.X[members])
        fitted, same_fold = columns @ coefficients, folds[outside, None] == folds[left_out]
        if (affected := same_fold.any(axis=1)).any():
            influence = _solve(factor, columns[affected].T)[corner].T
            fitted[affected] -= (influence * same_fold[affected]) @ residuals
        predictions[~inside] = fitted
    return CellFit(members, coefficients, predictions, variances)


def _leave_out(factor: Array, coefficients: Array, folds: Array) -> tuple[Array, Array]:
    """The held-out residuals of the last rows, and their variances."""
    inverse = np.array(factor, order="F")
    invert_factor(inverse)
    columns = np.triu(inverse.T)  # of L⁻¹, whose inner products are the entries of A⁻¹
    variances = 1 / np.einsum("ij,ij->i", columns, columns)
    residuals = variances[:, None] * coefficients
    if (folds[1:] > folds[:-1]).all():  # each row is a fold of its own
        return residuals, variances
    for rows in group_members(folds):
        covariances = np.linalg.inv(columns[rows] @ columns[rows].swapaxes(1, 2))
        residuals[rows] = covariances @ coefficients[rows]
        variances[rows] = np.einsum("gii->gi", covariances)
    return residuals, variances


def _find(values: Array, ordered: Array) -> tuple[Array, Array]:
    """Which values are among the ordered ones, and where. It is quicker than `np.isin`."""
    places = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    is_found = ordered[places] == values
    return is_found, places[is_found]


def _solve(factor: Array, right: Array) -> Array:
    return np.asarray(scipy.linalg.lapack.dpotrs(factor, right, lower=True)[0])
