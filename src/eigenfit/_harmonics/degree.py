"""The degree of a target: by an F-test on each degree's harmonics, or by holding out whole groups.

One Cholesky factorisation of the normal matrix fits every degree at once, since the models are
nested. A ridge at the level of rounding keeps it stable where the sites leave the harmonics
dependent; a direction that the ridge swallows then counts as a fraction of a degree of freedom.

An F-test would take a group's rows as independent. So with groups its degree is an upper bound,
under which cross-validation chooses, with one factorisation for each fold and ridge.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg
import scipy.special
from numpy.typing import ArrayLike

from eigenfit._backend.basis import Moments, combine, evaluate
from eigenfit._backend.linalg import factorise, invert_factor
from eigenfit._backend.tolerances import NEGLIGIBLE_ERROR, NESTED_FITS_RIDGE
from eigenfit._data.training_set import TrainingSet, count_records, sampled_records
from eigenfit._harmonics.conjugate_gradients import Folds
from eigenfit._harmonics.main_field import find_main_field
from eigenfit._harmonics.normal_equations import sum_moments
from eigenfit._harmonics.prior import ridge_penalties
from eigenfit._messages import Remedy, warn
from eigenfit._solvers.spectrum import basis_size_within, require_basis
from eigenfit._sphere.degrees import column_degrees, degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

SIGNIFICANCE = 1e-3
_MOST_HARMONICS = 0.8  # for each row, which leaves degrees of freedom to measure the noise
_WIDENED_FLOPS = 1e11  # rows × harmonics², the most that a second, wider test may cost
_RESOLVED = 1e-9  # the least residual sum of squares, over the total, that the test can trust
_GROSS = 6  # median absolute residuals, which is four standard deviations of normal noise
_MOST_GROSS = 200  # the most residuals that are clipped at once
_CLIPPING_ROUNDS = 4
_SIZES = (150, 500, 1000)  # with groups, bases of these sizes are tried before the whole range
_ALL_RIDGES = 10.0 ** np.arange(0, -13, -1)  # over the total weight
_NEARBY_RIDGES = 10.0 ** np.array([0.7, 0, -0.7])
_NEAR_TOP = 0.8


@dataclass(frozen=True)
class DegreeSelection:
    """The degree found, and the evidence. The arrays are indexed by degree, from 0.

    Attributes
    ----------
    degree : the highest degree that passed, with a p-value under `threshold`; or 0
    saturated : whether one of the two highest degrees tried still matters
    f_statistics : what each degree explains for each degree of freedom, over the noise. With
        groups, the squared t statistic by which the best lower degree predicts them worse
    p_values : the chance that noise alone would explain as much; degree 0 is not tested
    threshold : the significance level of each test
    """

    degree: int
    saturated: bool
    f_statistics: Array
    p_values: Array
    threshold: float

    @property
    def max_degree(self) -> int:
        """Return the highest degree tried."""
        return len(self.p_values) - 1


@dataclass(frozen=True)
class DegreeTest:
    """The degree found, with what a fit or a further search can reuse."""

    selection: DegreeSelection
    sums: Moments  # up to the highest degree tried, so that a fit needs no further pass
    residuals: Callable[[], Array]  # at the sample's rows, of a robust fit at the degree found
    is_resolved: bool  # whether the noise stands clear of the rounding in the sums


def find_degree(
    data: TrainingSet, max_degree: int | None, significance: float = SIGNIFICANCE
) -> tuple[DegreeSelection, Moments]:
    """Return the degree found, and the normal equations up to the highest degree tried."""
    test = run_degree_test(data, tested_ranges(data, max_degree), significance=significance)
    return test.selection, test.sums


def run_degree_test(
    data: TrainingSet,
    ranges: list[int],
    alpha: float | None = None,
    significance: float = SIGNIFICANCE,
) -> DegreeTest:
    """Find the degree by an F-test, trying each of `ranges` in turn as the highest.

    With groups, their held-out errors at the ridge `alpha` may then lower it. If strong low degrees
    hide the noise in rounding error, they are subtracted and the test is run again.
    """
    coarse = _test(data, ranges, alpha, significance)
    if coarse.is_resolved or (main := find_main_field(data, ranges[0])) is None:
        return coarse
    fine = _test(main.subtracted(data, main.remainder), ranges, alpha, significance)
    low, high, split = coarse.selection, fine.selection, main.basis.degree + 1
    selection = DegreeSelection(
        max(main.basis.degree, high.degree),
        low.saturated or high.saturated,
        np.append(low.f_statistics[:split], high.f_statistics[split:]),
        np.append(low.p_values[:split], high.p_values[split:]),
        high.threshold,
    )
    if high.max_degree > low.max_degree:
        coarse = replace(coarse, sums=harmonic_moments(data, high.max_degree, setting="max_degree"))
    return replace(fine, selection=selection, sums=coarse.sums)


def _test(
    data: TrainingSet, ranges: list[int], alpha: float | None, significance: float
) -> DegreeTest:
    for top in ranges:
        sums = harmonic_moments(data, top, setting="max_degree")
        fits = _NestedFits.of(data, sums, top)
        verdict = _f_test(data, fits, significance)
        if not _is_near_top(verdict.degree, top):
            break
    if data.groups is not None:
        verdict = _cross_validate(data, sums, verdict.degree, alpha, significance)
    untried = (0, top + 1 - len(verdict.p_values))
    is_high = _is_near_top(verdict.degree, top)
    selection = DegreeSelection(
        verdict.degree,
        is_high and sums.size < data.distinct,  # more could only fit the same sites again
        np.pad(verdict.statistics, untried),
        np.pad(verdict.p_values, untried, constant_values=1),
        verdict.threshold,
    )
    residuals = partial(_robust_residuals, data, fits, verdict.degree)
    return DegreeTest(selection, sums, residuals, fits.residual > _RESOLVED * fits.total)


def _is_near_top(degree: int, top: int) -> bool:
    """Return whether higher degrees may matter. An even or odd target skips every other one."""
    return top == 0 or degree >= max(top - 1, 1)


def tested_ranges(data: TrainingSet, max_degree: int | None) -> list[int]:
    """Return the highest degree to try at first, and perhaps a higher one for a second test."""
    if max_degree is not None:
        require_rows(data, projection_rank(data.d, max_degree) + 1, f"max_degree={max_degree}")
        return [max_degree]
    effort, records = data.resources.effort, count_records(data)
    # Enough to fit each site's mean, even in a small region, where half of the harmonics are alike.
    ample = projection_rank(data.d, degree_within(data.d, 2 * data.distinct) + 1)
    most = min(ample, basis_size_within(data.resources))
    quick = max(effort.tested_harmonics, np.sqrt(_WIDENED_FLOPS / data.count))
    usual = min(records / 2, effort.tested_harmonics, most)
    widened = min(_MOST_HARMONICS * records, effort.dense_harmonics, quick, most)
    return sorted({degree_within(data.d, usual), degree_within(data.d, widened)})


def harmonic_moments(data: TrainingSet, degree: int, *, setting: str) -> Moments:
    """Return the normal equations up to a degree. `setting` is named if they do not fit memory."""
    rank = projection_rank(data.d, degree)
    require_basis(
        data.resources, rank, f"harmonics, up to degree {degree},", Remedy("lower {}", setting)
    )
    return sum_moments(data.rows, degree, data.resources)


def require_rows(data: TrainingSet, needed: int, setting: str) -> None:
    if (records := count_records(data)) < needed:
        raise ValueError(
            f"There are too few rows for {setting}: it needs at least {needed:,} different rows "
            f"at d = {data.d}, and there are {records:,}. Lower it, or add rows."
        )


def warn_if_saturated(
    selection: DegreeSelection, data: TrainingSet, setting: str = "max_degree"
) -> None:
    """Warn if the target may hold degrees above those tested. `setting` would allow them."""
    if not selection.saturated:
        return
    rank = projection_rank(data.d, selection.max_degree + 1)
    remedy: Remedy | str = Remedy("raise {}", setting)
    if rank > _MOST_HARMONICS * count_records(data):
        remedy = "add rows"
    elif rank > basis_size_within(data.resources):
        remedy = Remedy("raise {}", "max_memory")
    warn_of_ceiling(selection.degree, selection.max_degree, remedy)


def warn_of_ceiling(degree: int, tried: int, *remedies: Remedy | str) -> None:
    warn(
        f"Degree {degree} matters, and the highest tried was {tried}, so the target may hold "
        "higher degrees.",
        *remedies,
        Remedy("use {}", "SpectralRegressor"),
    )


@dataclass(frozen=True)
class _Verdict:
    """The degree that one test chooses, with its statistics."""

    degree: int
    statistics: Array  # for each degree
    p_values: Array
    threshold: float


@dataclass(frozen=True)
class _NestedFactor:
    """The factorised Gram matrix, which serves the least-squares fit up to every degree."""

    inverse: Array  # of the Cholesky factor, whose rows make the harmonics orthonormal at the sites
    ridge: float
    degrees: Array  # of each harmonic
    freedom: Array  # the degrees of freedom of each degree


@dataclass(frozen=True)
class _NestedFits:
    """The least-squares fits up to each degree, for one target."""

    factor: _NestedFactor
    effects: Array  # the target's coordinates in the orthonormalised harmonics
    total: float  # its sum of squares
    targets: Array  # at the sample's rows
    sampled: Array  # the residuals there, a column for each degree
    gains: Array  # the fall in the sum of squares that each degree brings
    residual: float  # the residual sum of squares at the highest degree

    @classmethod
    def of(cls, data: TrainingSet, sums: Moments, degree: int) -> "_NestedFits":
        size, degrees = sums.size, column_degrees(data.d, degree)
        ridge = _rounding_ridge(sums.matrix[:size, :size])
        lower, effects = _factor_and_effects(sums.matrix, ridge)
        invert_factor(lower)
        inverse = np.tril(lower)
        freedom = np.bincount(degrees, 1 - ridge * np.einsum("ij,ij->i", inverse, inverse)).clip(1)
        factor = _NestedFactor(inverse, ridge, degrees, freedom)
        return cls._from_effects(data, factor, effects, sums.matrix[-1, -1], data.sample.y[:, 0])

    @classmethod
    def _from_effects(
        cls, data: TrainingSet, factor: _NestedFactor, effects: Array, total: float, targets: Array
    ) -> "_NestedFits":
        gains, degree = np.bincount(factor.degrees, effects**2), int(factor.degrees[-1])
        starts = np.searchsorted(factor.degrees, np.arange(degree + 1))
        coefficients = np.add.reduceat(factor.inverse * effects[:, None], starts).cumsum(axis=0)
        penalties = factor.ridge * (coefficients**2).sum(axis=1)
        residual = max(total - gains.sum() - penalties[-1], _resolution(total))
        # With no noise, what the ridge held back at one degree shows as a gain at the next.
        gains = np.maximum(gains - 4 * np.append(0, penalties[:-1]) - _resolution(total), 0)
        fitted = combine(Harmonics(data.d, degree), coefficients.T, data.sample.X, data.resources)
        return cls(factor, effects, total, targets, targets[:, None] - fitted, gains, residual)

    def winsorised(self, data: TrainingSet, lower: int) -> "_NestedFits | None":
        """Return the fits with the gross residuals at degree `lower` clipped, if there are any."""
        clipped = self.clipped(data, int(self.factor.degrees[-1]), lower)
        return clipped and self._from_effects(data, self.factor, *clipped)

    def clipped(
        self, data: TrainingSet, degree: int, lower: int
    ) -> tuple[Array, float, Array] | None:
        """Clip the gross residuals of the fit at degree `lower`, or return None if none is gross.

        Return the new effects up to `degree`, the new sum of squares, and the new targets.
        """
        root, targets = np.sqrt(data.sample.weights), self.targets.copy()
        residuals = root * self.sampled[:, lower]
        sizes = np.abs(residuals)
        reach = _GROSS * np.median(sizes)
        rows = np.argsort(-sizes)[: min(np.count_nonzero(sizes > reach), _MOST_GROSS)]
        if not len(rows):
            return None
        basis, excess = Harmonics(data.d, degree), residuals[rows] * (1 - reach / sizes[rows])
        removed = evaluate(basis, data.sample.X[rows]) @ (root[rows] * excess)
        inverse = self.factor.inverse[: basis.size, : basis.size]
        total = self.total + excess @ (excess - 2 * root[rows] * targets[rows])
        targets[rows] -= excess / root[rows]
        return self.effects[: basis.size] - inverse @ removed, float(total), targets


def _f_test(data: TrainingSet, fits: _NestedFits, significance: float) -> _Verdict:
    """Return the highest degree whose F-test passes, after a Bonferroni correction."""
    threshold = significance / max(len(fits.gains) - 1, 1)
    copies, sample = data.count / count_records(data), data.sample

    def judge(inflation: float) -> _Verdict:
        spent = min(inflation, copies) * fits.factor.freedom.cumsum()
        left = np.maximum(data.count - spent, 1) / inflation
        f = fits.gains / fits.factor.freedom / (fits.residual / left[-1])
        f[0] = 0
        p = scipy.special.fdtrc(fits.factor.freedom, left[-1], f)
        confirmed = _without_outliers(data, fits, p, left, threshold)
        degree = int(np.flatnonzero(confirmed < threshold).max(initial=0))
        return _Verdict(degree, f, np.append(p[: degree + 1], confirmed[degree + 1 :]), threshold)

    if copies == 1 and np.ptp(sample.weights / sample.copies) == 0:
        return judge(1.0)
    cautious = judge(_inflation(data, sample.weights)).degree
    squares = sample.weights * fits.sampled[:, cautious] ** 2
    return judge(_inflation(data, squares + sample.scatter[:, 0]))


def _without_outliers(
    data: TrainingSet, fits: _NestedFits, p_values: Array, left: Array, threshold: float
) -> Array:
    """Return the p-values, with each significant one tested again after outliers are clipped.

    One outlier at a lone site can make high degrees significant. It shows in the residuals of the
    last firm degree: one that is significant even when all the degrees above it count as noise.
    """
    freedom, higher = fits.factor.freedom, np.append(fits.gains[:0:-1].cumsum()[::-1], 0)
    is_firm = _p_value(fits.gains, freedom, fits.residual + higher, left) < threshold
    p_values, firm = p_values.copy(), 0
    for degree in np.flatnonzero(p_values < threshold).tolist():
        if (clipped := fits.clipped(data, degree, firm)) is not None:
            effects, total, _ = clipped
            own = effects[projection_rank(data.d, degree - 1) :]
            residual = max(total - effects @ effects, _resolution(fits.total))
            p_values[degree] = _p_value(own @ own, freedom[degree], residual, left[degree])
        if is_firm[degree] and p_values[degree] < threshold:
            firm = degree
    return p_values


def _robust_residuals(data: TrainingSet, fits: _NestedFits, degree: int) -> Array:
    """Return the sample's residuals, from a fit whose outliers were clipped in several rounds."""
    for _ in range(_CLIPPING_ROUNDS):
        if (winsorised := fits.winsorised(data, degree)) is None:
            break
        fits = winsorised
        degree = max(degree, _f_test(data, fits, SIGNIFICANCE).degree)
    return fits.sampled[:, degree]


def _factor_and_effects(moments: Array, penalties: Array | float) -> tuple[Array, Array]:
    """Return L, where L Lᵀ is the penalised Gram matrix, and L⁻¹ × the target's sums."""
    lower = np.array(moments[:-2, :-2]).T
    lower[np.diag_indices_from(lower)] += penalties
    factorise(lower)
    # Solved, since multiplying by the inverse would be too coarse for noise-free data.
    right = moments[:-2, -1]
    return lower, scipy.linalg.solve_triangular(lower, right, lower=True, check_finite=False)


def _rounding_ridge(gram: Array) -> float:
    """Return a ridge as large as the matrix's rounding error, from its norm by power iteration."""
    vector = np.ones(len(gram))
    for _ in range(4):
        vector = gram @ (vector / np.linalg.norm(vector))
    return float(NESTED_FITS_RIDGE * np.linalg.norm(vector) * max(1, np.sqrt(len(gram) / 2000)))


def _p_value(gain: ArrayLike, freedom: ArrayLike, residual: ArrayLike, left: ArrayLike) -> Array:
    f = np.divide(gain, freedom) / np.divide(residual, left)
    return np.asarray(scipy.special.fdtrc(freedom, left, f))


def _resolution(total: float) -> float:
    """Return the smallest sum of squares that rounding lets one tell from 0, beside `total`."""
    return float(max(NESTED_FITS_RIDGE * total, np.finfo(float).tiny))


def _inflation(data: TrainingSet, squares: Array) -> float:
    """Return the factor by which weights and copies overstate the evidence.

    It is the sandwich variance over the usual one. It is 1 for weights that are inverse variances
    and for repeated measurements, and more for other weights and for duplicated records. `squares`
    are the weighted squared residuals.
    """
    sample = data.sample
    sandwich = (sample.weights / sampled_records(data)) @ squares / sample.weights.sum()
    usual = squares.sum() / sample.copies.sum()
    return max(float(sandwich / usual), 1.0) if usual > 0 else 1.0


def _cross_validate(
    data: TrainingSet, sums: Moments, most: int, alpha: float | None, significance: float
) -> _Verdict:
    """Return the lowest degree, up to `most`, that predicts held-out groups about best."""
    # A held-out gain has half the t statistic of the same gain in the fit.
    threshold = float(scipy.special.ndtr(scipy.special.ndtri(significance) / 2))
    folds = Folds.of(data)
    alphas = _ALL_RIDGES * sums.matrix[0, 0] if alpha is None else np.array([alpha])
    for top in sorted({min(degree_within(data.d, size), most) for size in _SIZES} | {most}):
        squares = _held_out_squares(data, sums, folds, top, alphas)
        ridge, best = np.unravel_index(squares.sum(axis=0).argmin(), squares.shape[1:])
        t = _excess(squares[:, ridge, :best], squares[:, ridge, best], folds.sample.weights.sum())
        # Degree l is significant if every lower degree predicts clearly worse.
        t = np.concatenate([[0], np.minimum.accumulate(t).clip(0), np.zeros(top - best)])
        p_values = np.where(t > 0, scipy.special.ndtr(-t), 1)
        degree = int(np.count_nonzero(p_values < threshold))
        if 0 < degree < min(_NEAR_TOP * top, top - 2):
            break
        if alpha is None:
            alphas = alphas[ridge] * _NEARBY_RIDGES
    return _Verdict(degree, t**2, p_values, threshold)


def _held_out_squares(
    data: TrainingSet, sums: Moments, folds: Folds, degree: int, alphas: Array
) -> Array:
    """Return each held-out group's weighted sum of squared errors: (groups, ridges, degrees)."""
    basis, degrees = Harmonics(data.d, degree), column_degrees(data.d, degree)
    whole = sums.subset(slice(projection_rank(data.d, degree))).matrix
    unit_penalties = ridge_penalties(1, data.d, degree)[degrees]
    floor, squares = _rounding_ridge(whole[:-2, :-2]), []
    for rows in folds.members:
        held = folds.sample[rows]
        rest = whole - sum_moments(held.rows, degree, data.resources).matrix
        fits = [_nested(rest, alpha * unit_penalties + floor, degrees) for alpha in alphas]
        errors = held.y - combine(basis, np.hstack(fits), held.X, data.resources)
        codes, group_of = np.unique(np.asarray(held.groups), return_inverse=True)
        squares.append(np.zeros((len(codes), errors.shape[1])))
        np.add.at(squares[-1], group_of, held.weights[:, None] * errors**2)
    return np.vstack(squares).reshape(-1, len(alphas), degree + 1)


def _nested(matrix: Array, penalties: Array, degrees: Array) -> Array:
    """Return the coefficients of the fit up to each degree, one fit to a column."""
    lower, effects = _factor_and_effects(matrix, penalties)
    truncated = effects[:, None] * (degrees[:, None] <= np.arange(degrees[-1] + 1))
    return np.asarray(
        scipy.linalg.solve_triangular(lower, truncated, "T", lower=True, check_finite=False)
    )


def _excess(squares: Array, least: Array, weight: float) -> Array:
    """Return paired t statistics, over the groups, for how much each column exceeds `least`."""
    differences = squares - least[:, None]
    error = np.sqrt(len(differences)) * differences.std(axis=0, ddof=1)
    return np.asarray(differences.sum(axis=0) / (error + weight * NEGLIGIBLE_ERROR**2))
