"""The degree by cross-validation on whole groups, whose rows an F-test would take as independent.

For each fold and ridge, one Cholesky factorisation gives the damped fit up to every degree.
"""

import numpy as np
import scipy.linalg
import scipy.special

from eigenfit._compute.basis import Moments, combine
from eigenfit._compute.lapack import factorise
from eigenfit._compute.tolerances import NEGLIGIBLE_ERROR
from eigenfit._data.training import TrainingSet
from eigenfit._harmonics.folds import Folds
from eigenfit._harmonics.ftest import Verdict, rounding_ridge
from eigenfit._harmonics.prior import ridge_penalties
from eigenfit._harmonics.rings import sum_moments
from eigenfit._sphere.degrees import column_degrees, degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_SIZES = (150, 500, 1000)  # of the bases tried before the whole range
_ALL_RIDGES = 10.0 ** np.arange(0, -13, -1)  # over the total weight
_NEARBY_RIDGES = 10.0 ** np.array([0.7, 0, -0.7])
_NEAR_TOP = 0.8


def cross_validate(
    data: TrainingSet, sums: Moments, most: int, alpha: float | None, significance: float
) -> Verdict:
    """The lowest degree, up to `most`, that predicts held-out groups about as well as any."""
    # A held-out gain has half the t statistic of the same gain in the fit.
    threshold = float(scipy.special.ndtr(scipy.special.ndtri(significance) / 2))
    folds = Folds.of(data)
    alphas = _ALL_RIDGES * sums.matrix[0, 0] if alpha is None else np.array([alpha])
    for top in sorted({min(degree_within(data.d, size), most) for size in _SIZES} | {most}):
        squares = _held_out_squares(data, sums, folds, top, alphas)
        ridge, best = np.unravel_index(squares.sum(axis=0).argmin(), squares.shape[1:])
        t = _excess(squares[:, ridge, :best], squares[:, ridge, best], folds.sample.weights.sum())
        # Degree l passes if no lower one will do.
        t = np.concatenate([[0], np.minimum.accumulate(t).clip(0), np.zeros(top - best)])
        p_values = np.where(t > 0, scipy.special.ndtr(-t), 1)
        degree = int(np.count_nonzero(p_values < threshold))
        if 0 < degree < min(_NEAR_TOP * top, top - 2):
            break
        if alpha is None:
            alphas = alphas[ridge] * _NEARBY_RIDGES
    return Verdict(degree, t**2, p_values, threshold)


def _held_out_squares(
    data: TrainingSet, sums: Moments, folds: Folds, degree: int, alphas: Array
) -> Array:
    """Each group's weighted sum of squared errors: (groups, ridges, degrees)."""
    basis, degrees = Harmonics(data.d, degree), column_degrees(data.d, degree)
    whole = sums.subset(slice(projection_rank(data.d, degree))).matrix
    unit_penalties = ridge_penalties(1, data.d, degree)[degrees]
    floor, squares = rounding_ridge(whole[:-2, :-2]), []
    for rows in folds.members:
        held = folds.sample[rows]
        rest = whole - sum_moments(held.rows, degree, data.resources).matrix
        fits = [_nested(rest, alpha * unit_penalties + floor, degrees) for alpha in alphas]
        errors = held.y - combine(basis, np.hstack(fits), held.X, data.resources)
        codes, owners = np.unique(np.asarray(held.groups), return_inverse=True)
        squares.append(np.zeros((len(codes), errors.shape[1])))
        np.add.at(squares[-1], owners, held.weights[:, None] * errors**2)
    return np.vstack(squares).reshape(-1, len(alphas), degree + 1)


def _nested(matrix: Array, penalties: Array, degrees: Array) -> Array:
    """The coefficients of the fit up to each degree, one fit to a column."""
    lower = np.array(matrix[:-2, :-2]).T
    lower[np.diag_indices_from(lower)] += penalties
    factorise(lower)
    effects = scipy.linalg.solve_triangular(lower, matrix[:-2, -1], lower=True, check_finite=False)
    truncated = effects[:, None] * (degrees[:, None] <= np.arange(degrees[-1] + 1))
    return np.asarray(
        scipy.linalg.solve_triangular(lower, truncated, "T", lower=True, check_finite=False)
    )


def _excess(squares: Array, least: Array, weight: float) -> Array:
    """Paired t statistics, over the groups, for how much worse each column is than `least`."""
    differences = squares - least[:, None]
    error = np.sqrt(len(differences)) * differences.std(axis=0, ddof=1)
    return np.asarray(differences.sum(axis=0) / (error + weight * NEGLIGIBLE_ERROR**2))
