"""The degree of a target, among those whose normal matrix is small enough to write out."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.basis import Moments
from eigenfit._data.records import count_records
from eigenfit._data.training import TrainingSet
from eigenfit._harmonics.ftest import NestedFits, f_test
from eigenfit._harmonics.grouped import cross_validate
from eigenfit._harmonics.rings import sum_moments
from eigenfit._messages import Remedy, warn
from eigenfit._solve.sizes import basis_size_within, require_basis
from eigenfit._sphere.degrees import degree_within, projection_rank
from eigenfit._types import Array

SIGNIFICANCE = 1e-3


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
        """The highest degree tried."""
        return len(self.p_values) - 1


@dataclass(frozen=True)
class DegreeTest:
    selection: DegreeSelection
    sums: Moments  # up to the highest degree tried, so that a fit needs no further pass
    residuals: Array  # at the sample's rows, of least squares at the degree found


def find_degree(
    data: TrainingSet, max_degree: int | None, significance: float = SIGNIFICANCE
) -> tuple[DegreeSelection, Moments]:
    test = run_degree_test(data, tested_ranges(data, max_degree), significance=significance)
    return test.selection, test.sums


def run_degree_test(
    data: TrainingSet,
    ranges: list[int],
    alpha: float | None = None,
    significance: float = SIGNIFICANCE,
) -> DegreeTest:
    """By an F-test. Groups may then lower its degree, by their errors at the ridge `alpha`."""
    for top in ranges:
        sums = harmonic_moments(data, top, setting="max_degree")
        fits = NestedFits.of(data, sums, top)
        verdict = f_test(data, fits, significance)
        if verdict.degree < top:
            break
    if data.groups is not None:
        verdict = cross_validate(data, sums, verdict.degree, alpha, significance)
    untried = (0, top + 1 - len(verdict.p_values))
    is_high = top == 0 or verdict.degree >= max(top - 1, 1)
    selection = DegreeSelection(
        verdict.degree,
        is_high and sums.size < data.distinct,  # more could only fit the same sites again
        np.pad(verdict.statistics, untried),
        np.pad(verdict.p_values, untried, constant_values=1),
        verdict.threshold,
    )
    return DegreeTest(selection, sums, fits.sampled[:, verdict.degree])


def tested_ranges(data: TrainingSet, max_degree: int | None) -> list[int]:
    """The highest degree to try at first, and perhaps a higher one to try if that one matters."""
    if max_degree is not None:
        require_rows(data, projection_rank(data.d, max_degree) + 1, f"max_degree={max_degree}")
        return [max_degree]
    effort, records = data.resources.effort, count_records(data)
    # Enough to fit each site's mean, even in a small region, where half of the harmonics are alike.
    ample = projection_rank(data.d, degree_within(data.d, 2 * data.distinct) + 1)
    most = min(ample, basis_size_within(data.resources))
    quick = max(effort.tested_harmonics, np.sqrt(effort.widened_flops / data.count))
    usual = min(records / 2, effort.tested_harmonics, most)
    widened = min(0.8 * records, effort.widened_harmonics, quick, most)
    return sorted({degree_within(data.d, usual), degree_within(data.d, widened)})


def harmonic_moments(data: TrainingSet, degree: int, *, setting: str) -> Moments:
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


def warn_if_saturated(selection: DegreeSelection, data: TrainingSet) -> None:
    if not selection.saturated:
        return
    rank = projection_rank(data.d, selection.max_degree + 1)
    remedy: Remedy | str = Remedy("raise {}", "max_degree")
    if rank >= count_records(data):
        remedy = "add rows"
    elif rank > basis_size_within(data.resources):
        remedy = Remedy("raise {}", "max_memory")
    warn_of_ceiling(selection.degree, selection.max_degree, remedy)


def warn_of_ceiling(degree: int, tried: int, remedy: Remedy | str) -> None:
    warn(
        f"Degree {degree} matters, and the highest tried was {tried}, so the target may hold "
        "higher degrees.",
        remedy,
        Remedy("use {}", "SpectralRegressor"),
    )
