"""An F-test on each degree's block of harmonics.

One Cholesky factorisation of the normal matrix fits every degree at once, since the models are
nested. A ridge at the level of rounding keeps it stable where the sites leave the harmonics
dependent; a direction that the ridge swallows then counts as a fraction of a degree of freedom.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.special
from numpy.typing import ArrayLike

from eigenfit._compute.basis import Moments, combine, evaluate
from eigenfit._compute.tolerances import NESTED_FITS_RIDGE
from eigenfit._data.records import count_records, sampled_records
from eigenfit._data.training import TrainingSet
from eigenfit._sphere.degrees import column_degrees, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_GROSS = 6  # median absolute residuals, which is four standard deviations of normal noise
_MOST_GROSS = 200


@dataclass(frozen=True)
class Verdict:
    degree: int
    statistics: Array  # for each degree
    p_values: Array
    threshold: float


@dataclass(frozen=True)
class NestedFits:
    """Least squares up to each degree."""

    inverse: Array  # of the Cholesky factor, whose rows make the harmonics orthonormal at the sites
    effects: Array  # the target along those
    sampled: Array  # the residuals at the sample's rows, a column for each degree
    gains: Array  # the fall in the sum of squares that each degree brings
    freedom: Array  # its degrees of freedom
    total: float  # the sum of squares
    residual: float  # what the highest degree leaves of it

    @classmethod
    def of(cls, data: TrainingSet, sums: Moments, degree: int) -> "NestedFits":
        size, degrees = sums.size, column_degrees(data.d, degree)
        gram, total = sums.matrix[:size, :size].copy(), sums.matrix[-1, -1]
        ridge = rounding_ridge(gram)
        gram.flat[:: size + 1] += ridge
        upper = scipy.linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
        # Solved, since multiplying by the inverse would be too coarse for noise-free data.
        effects = scipy.linalg.solve_triangular(upper, sums.matrix[:size, -1], trans="T")
        inverse = scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0].T
        gains = np.bincount(degrees, effects**2)
        freedom = np.bincount(degrees, 1 - ridge * np.einsum("ij,ij->i", inverse, inverse)).clip(1)
        starts = np.searchsorted(degrees, np.arange(degree + 1))
        coefficients = np.add.reduceat(inverse * effects[:, None], starts).cumsum(axis=0)
        penalties = ridge * (coefficients**2).sum(axis=1)
        residual = max(total - gains.sum() - penalties[-1], _resolution(total))
        # With no noise, what the ridge held back at one degree shows as a gain at the next.
        gains = np.maximum(gains - 4 * np.append(0, penalties[:-1]) - _resolution(total), 0)
        fitted = combine(Harmonics(data.d, degree), coefficients.T, data.sample.X, data.resources)
        return cls(inverse, effects, data.sample.y - fitted, gains, freedom, total, residual)

    def clipped(self, data: TrainingSet, degree: int, lower: int) -> tuple[float, float] | None:
        """A degree's gain and residual, once any gross residuals of a lower fit are clipped."""
        sample, root = data.sample, np.sqrt(data.sample.weights)
        residuals = root * self.sampled[:, lower]
        sizes = np.abs(residuals)
        reach = _GROSS * np.median(sizes)
        rows = np.argsort(-sizes)[: min(np.count_nonzero(sizes > reach), _MOST_GROSS)]
        if not len(rows):
            return None
        basis, excess = Harmonics(data.d, degree), residuals[rows] * (1 - reach / sizes[rows])
        removed = evaluate(basis, sample.X[rows]) @ (root[rows] * excess)
        effects = self.effects[: basis.size] - self.inverse[: basis.size, : basis.size] @ removed
        total = self.total + excess @ (excess - 2 * root[rows] * sample.y[rows, 0])
        own = effects[projection_rank(data.d, degree - 1) :]
        return float(own @ own), max(float(total - effects @ effects), _resolution(self.total))


def f_test(data: TrainingSet, fits: NestedFits, significance: float) -> Verdict:
    threshold = significance / max(len(fits.gains) - 1, 1)
    copies, sample = data.count / count_records(data), data.sample

    def judge(inflation: float) -> Verdict:
        spent = min(inflation, copies) * fits.freedom.cumsum()
        left = np.maximum(data.count - spent, 1) / inflation
        f = fits.gains / fits.freedom / (fits.residual / left[-1])
        f[0] = 0
        p = scipy.special.fdtrc(fits.freedom, left[-1], f)
        confirmed = _without_outliers(data, fits, p, left, threshold)
        degree = int(np.flatnonzero(confirmed < threshold).max(initial=0))
        return Verdict(degree, f, np.append(p[: degree + 1], confirmed[degree + 1 :]), threshold)

    if copies == 1 and np.ptp(sample.weights / sample.copies) == 0:
        return judge(1.0)
    cautious = judge(_inflation(data, sample.weights)).degree
    squares = sample.weights * fits.sampled[:, cautious] ** 2
    return judge(_inflation(data, squares + sample.scatter[:, 0]))


def _without_outliers(
    data: TrainingSet, fits: NestedFits, p_values: Array, left: Array, threshold: float
) -> Array:
    """The p-values, with each that passes tested again once outliers are clipped.

    One outlier at a lone site can make high degrees pass. It shows in the residuals of the last
    degree that is beyond doubt: one that passes even when all above it count as noise.
    """
    higher = np.append(fits.gains[:0:-1].cumsum()[::-1], 0)
    is_firm = _p_value(fits.gains, fits.freedom, fits.residual + higher, left) < threshold
    p_values, firm = p_values.copy(), 0
    for degree in np.flatnonzero(p_values < threshold).tolist():
        if (clipped := fits.clipped(data, degree, firm)) is not None:
            p_values[degree] = _p_value(clipped[0], fits.freedom[degree], clipped[1], left[degree])
        if is_firm[degree] and p_values[degree] < threshold:
            firm = degree
    return p_values


def rounding_ridge(gram: Array) -> float:
    vector = np.ones(len(gram))
    for _ in range(4):
        vector = gram @ (vector / np.linalg.norm(vector))
    return float(NESTED_FITS_RIDGE * np.linalg.norm(vector) * max(1, np.sqrt(len(gram) / 2000)))


def _p_value(gain: ArrayLike, freedom: ArrayLike, residual: ArrayLike, left: ArrayLike) -> Array:
    f = np.divide(gain, freedom) / np.divide(residual, left)
    return np.asarray(scipy.special.fdtrc(freedom, left, f))


def _resolution(total: float) -> float:
    return float(max(NESTED_FITS_RIDGE * total, np.finfo(float).tiny))


def _inflation(data: TrainingSet, squares: Array) -> float:
    """How far weights and copies overstate the evidence: a sandwich variance over the usual one.

    It is 1 for weights that are inverse variances and for repeated measurements, and more for
    weights of any other kind and for duplicated records. `squares` are weighted.
    """
    sample = data.sample
    sandwich = (sample.weights / sampled_records(data)) @ squares / sample.weights.sum()
    usual = squares.sum() / sample.copies.sum()
    return max(float(sandwich / usual), 1.0) if usual > 0 else 1.0
