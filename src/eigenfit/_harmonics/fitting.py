"""The choice of route for a harmonic fit: dense, or at d = 3 iterative with no normal matrix."""

from dataclasses import replace

from eigenfit._backend.basis import Moments
from eigenfit._data.training_set import TrainingSet
from eigenfit._harmonics.conjugate_gradients import is_even
from eigenfit._harmonics.continuation import (
    Stage,
    coverage_of,
    learn_damping,
    neighbours_agree,
    search_degrees,
)
from eigenfit._harmonics.degree import (
    DegreeSelection,
    DegreeTest,
    harmonic_moments,
    require_rows,
    run_degree_test,
    tested_ranges,
    warn_if_saturated,
    warn_of_ceiling,
)
from eigenfit._harmonics.dense import HarmonicFit, fit_harmonics
from eigenfit._harmonics.iterative import (
    fit_at_penalties,
    fit_at_ridge,
    iterative_floats,
    refit_at_penalties,
)
from eigenfit._harmonics.normal_equations import Equations, sum_equations
from eigenfit._messages import Remedy
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import basis_size_within
from eigenfit._sphere.degrees import degree_within
from eigenfit._sphere.harmonics import MAX_DEGREE, Harmonics

_DEFAULT_MAX_DEGREE = 720
_QUICK_SIZE, _QUICK_ROWS = 700, 10  # harmonics, and rows for each, at which iterating is quicker
_LEAST_SEARCHED_SITES = 200  # fewer cannot show the shape of a spectrum
_LEAST_COVERAGE = 0.05  # a kernel serves a smaller region better than ever higher degrees do
_NEAR_TOP = 0.7  # a degree above this share of the highest one tested starts the search
_AGREEMENT = 2  # the search must find more than this many degrees above the test's


def fit_given_degree(data: TrainingSet, degree: int, alpha: float | None) -> HarmonicFit:
    """Return the fit at this degree, by the quicker route. An `alpha` of None is learned."""
    size, effort = Harmonics(data.d, degree).size, data.resources.effort
    if alpha == 0:
        require_rows(data, size, f"degree={degree} with no damping")
    fits_densely = size <= basis_size_within(data.resources)
    is_small = fits_densely and size <= effort.tested_harmonics
    is_quick = (
        alpha == 0 and data.groups is None and _QUICK_SIZE < size <= data.distinct / _QUICK_ROWS
    )
    if data.d != 3 or (is_small and not is_quick):
        return _dense(data, degree, alpha)
    data.resources.require(
        iterative_floats(degree), f"A fit up to degree {degree}", Remedy("lower {}", "degree")
    )
    if alpha is None:
        return _learned(data, learn_damping(data, degree), degree)
    equations = sum_equations(data, degree)
    if is_small and not is_even(equations.weight_sums):
        return _dense(data, degree, alpha)
    return _at_ridge(data, equations, alpha)


def fit_any_degree(
    data: TrainingSet, max_degree: int | None, alpha: float | None
) -> tuple[HarmonicFit, DegreeSelection | None]:
    """Choose the degree and fit. Return the fit, and the degree test if that decided it.

    At d = 3, a search of higher degrees follows the test if the data seem to hold them.
    """
    ceiling, remedies = _ceiling(data, max_degree, alpha)
    quick = degree_within(3, data.resources.effort.tested_harmonics)
    ranges = sorted({min(top, quick) for top in tested_ranges(data, None)})
    may_search = data.d == 3 and data.distinct >= _LEAST_SEARCHED_SITES and ceiling > ranges[-1]
    if may_search and max_degree is None:
        may_search = coverage_of(data.sample.X) >= _LEAST_COVERAGE
    test = run_degree_test(data, ranges if may_search else tested_ranges(data, max_degree), alpha)
    selection = test.selection
    if may_search and _may_be_higher(data, test):
        stage = search_degrees(data, selection.max_degree, ceiling)
        if (degree := stage.useful_degree) > _degree_to_beat(data, selection):
            if stage.damped.degree == ceiling and stage.is_saturated:
                warn_of_ceiling(degree, ceiling, *remedies)
            if alpha is None:
                return _learned(data, stage, degree), None
            return _at_ridge(data, stage.equations.up_to(degree), alpha), None
        selection = replace(selection, saturated=False)
    warn_if_saturated(selection, data)
    return _dense(data, selection.degree, alpha, test.sums), selection


def refit(data: TrainingSet, fit: HarmonicFit) -> Solution:
    """Return the fit with the same penalties, on the rows under other weights or groups."""
    if fit.learned_penalties is None:
        return fit_given_degree(data, fit.degree, fit.solution.filter.setting).solution
    return refit_at_penalties(data, fit, fit.learned_penalties)


def _ceiling(
    data: TrainingSet, max_degree: int | None, alpha: float | None
) -> tuple[int, list[Remedy | str]]:
    """Return the highest degree that the search may reach, and what would let it go higher."""
    degree = _DEFAULT_MAX_DEGREE if max_degree is None else max_degree
    remedies: list[Remedy | str] = [Remedy("raise {}", "max_degree")]
    if degree >= MAX_DEGREE:
        degree, remedies = MAX_DEGREE, []
    if alpha == 0 and (determined := degree_within(3, data.distinct / 4)) <= degree:
        degree, remedies = determined, ["add rows", Remedy("damp by leaving out {}", "alpha")]
    while degree and not data.resources.fits(iterative_floats(degree)):
        degree, remedies = degree - 1, [Remedy("raise {}", "max_memory")]
    return degree, remedies


def _may_be_higher(data: TrainingSet, test: DegreeTest) -> bool:
    """Return whether the data may hold degrees above those that the test tried."""
    selection = test.selection
    if selection.degree >= _NEAR_TOP * selection.max_degree:
        return True
    if data.groups is not None:  # a group's residuals agree with their neighbours in any case
        return False
    return neighbours_agree(data.sample.X, test.residuals())


def _degree_to_beat(data: TrainingSet, selection: DegreeSelection) -> int:
    """Return the degree that the search must exceed for it to replace the test's choice."""
    if data.groups is not None:
        return selection.max_degree
    return min(selection.degree + _AGREEMENT, selection.max_degree)


def _learned(data: TrainingSet, stage: Stage, degree: int) -> HarmonicFit:
    penalties = stage.damped.penalties[: degree + 1]
    return fit_at_penalties(data, stage.equations.up_to(degree), penalties, stage.damped)


def _at_ridge(data: TrainingSet, equations: Equations, alpha: float) -> HarmonicFit:
    return fit_at_ridge(data, equations, alpha) or _dense(data, equations.degree, alpha)


def _dense(
    data: TrainingSet, degree: int, alpha: float | None, sums: Moments | None = None
) -> HarmonicFit:
    sums = harmonic_moments(data, degree, setting="degree") if sums is None else sums
    return fit_harmonics(data, Harmonics(data.d, degree), sums, alpha)
