"""The degree of a target, by an F-test on each degree's block of harmonics.

One Cholesky factorisation of the normal matrix fits every degree at once, since the models are
nested. A ridge at the level of rounding keeps it stable where the sites leave the harmonics
dependent; a direction that the ridge swallows then counts as a fraction of a degree of freedom.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.special

from eigenfit._compute.basis import Moments, combine, moments
from eigenfit._compute.tolerances import NESTED_FITS_RIDGE
from eigenfit._data.training import TrainingSet
from eigenfit._harmonics.rings import moments_by_rings
from eigenfit._messages import Remedy, warn
from eigenfit._solve.sizes import basis_size_within, require_basis
from eigenfit._sphere.degrees import column_degrees, degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

SIGNIFICANCE = 1e-3
_RINGS_FLOPS, _RINGS_DEGREE = 4e9, 12  # below either, the plain sum is as quick


@dataclass(frozen=True)
class DegreeSelection:
    """The degree found, and the evidence. The arrays are indexed by degree, from 0.

    Attributes
    ----------
    degree : the highest degree whose p-value is under `threshold`, or 0
    saturated : whether one of the two highest degrees tried still matters
    f_statistics : what each degree explains for each degree of freedom, over the noise
    p_values : the chance that noise alone would explain as much; degree 0 is not tested
    threshold : the significance level, divided by the number of tests
    """

    degree: int
    saturated: bool
    f_statistics: Array
    p_values: Array
    threshold: float

    @property
    def max_degree(self) -> int:
        """The highest degree tried."""
        return len(self.p_values) - 1


def harmonic_moments(
    data: TrainingSet, degree: int, *, setting: str, spare_rows: int = 0
) -> Moments:
    rank = projection_rank(data.d, degree)
    require_rows(data, rank + spare_rows, f"{setting}={degree}")
    require_basis(
        data.resources, rank, f"harmonics, up to degree {degree},", Remedy("lower {}", setting)
    )
    if data.d == 3 and data.count * rank**2 > _RINGS_FLOPS and degree >= _RINGS_DEGREE:
        return moments_by_rings(data.rows, degree, data.resources)
    return moments(data.rows, Harmonics(data.d, degree), data.resources)


def require_rows(data: TrainingSet, needed: int, setting: str) -> None:
    if data.distinct < needed:
        raise ValueError(
            f"There are too few rows for {setting}: it needs at least {needed:,} different rows "
            f"at d = {data.d}, and there are {data.distinct:,}. Lower it, or add rows."
        )


def find_degree(
    data: TrainingSet, max_degree: int | None, significance: float = SIGNIFICANCE
) -> tuple[DegreeSelection, Moments]:
    """Test the degrees. The moments come back too, so that a fit needs no further pass."""

    def test_up_to(degree: int) -> tuple[DegreeSelection, Moments]:
        sums = harmonic_moments(data, degree, setting="max_degree", spare_rows=1)
        return _test(data, sums, degree, significance), sums

    if max_degree is not None:
        return test_up_to(max_degree)
    effort, fitting = data.resources.effort, basis_size_within(data.resources)
    usual = degree_within(data.d, min(data.distinct / 2, effort.tested_harmonics, fitting))
    selection, sums = test_up_to(usual)
    quick = max(effort.tested_harmonics, np.sqrt(effort.widened_flops / data.count))
    widened = degree_within(
        data.d, min(0.8 * data.distinct, effort.widened_harmonics, quick, fitting)
    )
    if widened > usual and selection.degree == usual:
        return test_up_to(widened)
    return selection, sums


def warn_if_saturated(selection: DegreeSelection) -> None:
    if selection.saturated:
        warn(
            f"Degree {selection.degree} matters, and the highest tried was {selection.max_degree}, "
            "so the target may hold higher degrees.",
            Remedy("give {} if you know it", "degree"),
            "add rows",
            Remedy("raise {}", "max_degree"),
            Remedy("use {}", "SpectralRegressor"),
        )


def _test(
    data: TrainingSet, sums: Moments, max_degree: int, significance: float
) -> DegreeSelection:
    size, degrees = sums.size, column_degrees(data.d, max_degree)
    gram, total = sums.matrix[:size, :size].copy(), sums.matrix[-1, -1]
    ridge = NESTED_FITS_RIDGE * _norm(gram) * max(1, np.sqrt(size / 2000))
    gram.flat[:: size + 1] += ridge
    upper = scipy.linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
    # Solved, since multiplying by the inverse would be too coarse for noise-free data.
    effects = scipy.linalg.solve_triangular(upper, sums.matrix[:size, -1], trans="T")
    inverse = scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0].T
    gains = np.bincount(degrees, effects**2)
    freedom = np.bincount(degrees, 1 - ridge * np.einsum("ij,ij->i", inverse, inverse)).clip(1)
    starts = np.searchsorted(degrees, np.arange(max_degree + 1))
    coefficients = np.add.reduceat(inverse * effects[:, None], starts).cumsum(axis=0)
    penalties = ridge * (coefficients**2).sum(axis=1)
    # With no noise, what the ridge held back at one degree shows as a gain at the next.
    artefacts = 4 * np.append(0, penalties[:-1]) + NESTED_FITS_RIDGE * total
    residual = max(
        total - gains.sum() - penalties[-1], NESTED_FITS_RIDGE * total, np.finfo(float).tiny
    )
    threshold = significance / max(max_degree, 1)

    def judge(inflation: float) -> DegreeSelection:
        copies = min(inflation, data.count / data.distinct)
        residual_freedom = max(data.count - copies * freedom.sum(), 1) / inflation
        f = np.maximum(gains - artefacts, 0) / freedom / (residual / residual_freedom)
        f[0] = 0
        p = scipy.special.fdtrc(freedom, residual_freedom, f)
        degree = int(np.flatnonzero(p < threshold).max(initial=0))
        saturated = max_degree == 0 or degree >= max(max_degree - 1, 1)
        return DegreeSelection(degree, saturated, f, p, threshold)

    sample = data.sample
    if (sample.copies == 1).all() and np.ptp(sample.weights) == 0:
        return judge(1.0)
    cautious = judge(_inflation(data, np.ones(len(sample)), scatter=0.0)).degree
    basis = Harmonics(data.d, cautious)
    fitted = combine(basis, coefficients[cautious, : basis.size, None], sample.X, data.resources)
    return judge(_inflation(data, (sample.y - fitted)[:, 0] ** 2, float(sample.scatter.sum())))


def _inflation(data: TrainingSet, squared_residuals: Array, scatter: float) -> float:
    """How far weights and copies overstate the evidence: a sandwich variance over the usual one.

    It is 1 for weights that are inverse variances and for repeated measurements, and more for
    weights of any other kind and for duplicated records.
    """
    weights = data.sample.weights
    sandwich = weights**2 @ squared_residuals / weights.sum()
    usual = (weights @ squared_residuals + scatter) / data.sample.copies.sum()
    return max(float(sandwich / usual), 1.0) if usual > 0 else 1.0


def _norm(gram: Array) -> float:
    vector = np.ones(len(gram))
    for _ in range(4):
        vector = gram @ (vector / np.linalg.norm(vector))
    return float(np.linalg.norm(vector))
