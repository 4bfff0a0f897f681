"""A fit at d = 3 that never forms the normal matrix: its solve, validation and error bars."""

from dataclasses import replace
from typing import cast

import numpy as np

from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import TrainingSet, count_records
from eigenfit._harmonics.conjugate_gradients import (
    Folds,
    Gram,
    Refits,
    System,
    dot,
    preconditioned_degree,
)
from eigenfit._harmonics.covariance import ExactPosterior, Posterior, SampledPosterior
from eigenfit._harmonics.dense import HarmonicFit
from eigenfit._harmonics.normal_equations import Equations, pass_floats, sum_equations
from eigenfit._harmonics.prior import (
    RESOLUTION,
    PenalisedFit,
    hat_traces,
    ridge_penalties,
    solve_within_noise,
)
from eigenfit._harmonics.synthesis import Field
from eigenfit._messages import Remedy, warn
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import Ridge, basis_size_within
from eigenfit._types import Array

_TOLERANCE, _SMALL_TOLERANCE = 1e-7, 1e-11  # relative; a small fit matches the dense route
_MISFIT_TOLERANCE = 1e-7
_COSTLY_DEGREE = 100  # above it, only a few folds are validated:
_COSTLY_FOLDS, _REFIT_FOLDS = 6, 2  # this many for a fit, and this many for a rough refit


def iterative_floats(degree: int) -> int:
    """Return the floats of working memory that a fit needs, apart from the rows."""
    return pass_floats(degree) + 40 * (degree + 1) ** 2


def fit_at_ridge(data: TrainingSet, equations: Equations, alpha: float) -> HarmonicFit | None:
    """Return the fit at a given ridge.

    Return None if the solve does not converge and the dense route is small enough to take over.
    """
    degree, resources, sums = equations.degree, data.resources, equations.target_sums
    is_small = len(sums) <= resources.effort.dense_harmonics
    penalties = ridge_penalties(alpha, 3, degree)
    system = Gram.of(equations.weight_sums, preconditioned_degree(resources)).damped(penalties)
    tolerance = (_SMALL_TOLERANCE if is_small else _TOLERANCE) ** 2
    with task("Solving for the coefficients", None):
        iterate = system.solve_relative(sums - system.penalties * equations.origin, tolerance)
    if not iterate.converged and is_small and len(sums) <= basis_size_within(resources):
        return None

    field, freedom = Field(equations.origin + iterate.values), max(data.count - len(sums), 1.0)
    if alpha > 0:
        _, traces, hat_squares = hat_traces(system, data.count, None)
        freedom = max(float(data.count - 2 * traces.sum() + hat_squares.sum()), 1)
    squares = equations.squares + dot(iterate.values, system.gram(iterate.values) - 2 * sums)
    validation, refits, squares = _validate(data, equations, system, field, squares)
    _warn_unless(iterate.converged and refits.converged, degree)
    noise = squares / freedom * data.count / equations.total_weight
    variance = _posterior(equations, penalties, noise, data.count, resources)
    if data.groups is not None or (alpha > 0 and isinstance(variance, SampledPosterior)):
        variance = _calibrated(variance, validation, refits)
    elif alpha > 0 and isinstance(variance, ExactPosterior):
        variance = replace(variance, estimated_freedom=freedom)
    return HarmonicFit(degree, Solution(field, validation, Ridge(alpha)), variance, noise)


def fit_at_penalties(
    data: TrainingSet, equations: Equations, penalties: Array, start: PenalisedFit
) -> HarmonicFit:
    """Return the fit at learned penalties, solved until its error is negligible beside the noise.

    `start` may be a solution at another degree.
    """
    resources, records = data.resources, count_records(data)
    gram = Gram.of(equations.weight_sums, preconditioned_degree(resources))
    with task("Solving for the coefficients", None):
        damped = PenalisedFit.solved(equations, gram, penalties, records, start, _MISFIT_TOLERANCE)
    field, squares = Field(damped.coefficients), damped.residual_squares
    validation, refits, squares = _validate(data, equations, gram.damped(penalties), field, squares)
    _warn_unless(damped.converged and refits.converged, equations.degree)
    noise = damped.unit_noise * squares / damped.residual_squares * records / equations.total_weight
    variance = _posterior(equations, penalties, noise, records, resources)
    solution = Solution(field, validation, Ridge(_equivalent_ridge(damped)))
    variance = _calibrated(variance, validation, refits)
    return HarmonicFit(equations.degree, solution, variance, noise, penalties)


def refit_at_penalties(data: TrainingSet, fit: HarmonicFit, penalties: Array) -> Solution:
    """Return a rough solve that starts from `fit`, on the rows under other weights or groups."""
    equations = sum_equations(data, fit.degree)
    system = Gram.of(equations.weight_sums, preconditioned_degree(data.resources)).damped(penalties)
    start = cast(Field, fit.solution.function).coefficients
    iterate, squares = solve_within_noise(equations, system, start)
    field = Field(iterate.values)
    validation, _, _ = _validate(data, equations, system, field, squares, _REFIT_FOLDS)
    return Solution(field, validation, fit.solution.filter)


def _warn_unless(converged: bool, degree: int) -> None:
    if not converged:
        warn(
            f"A solve at degree {degree} did not converge, so its coefficients and errors are "
            "approximate. The sites leave gaps in which the harmonics are nearly free.",
            Remedy("give a larger {}", "alpha"),
            Remedy("a lower {}", "degree"),
        )


def _validate(
    data: TrainingSet,
    equations: Equations,
    system: System,
    field: Field,
    squares: float,
    costly_folds: int = _COSTLY_FOLDS,
) -> tuple[Validation, Refits, float]:
    """Cross-validate the fit. Return the validation, the refits, and the residual sum of squares.

    That sum is `squares`, unless rounding has spoilt it, when it is estimated from the sample.
    """
    folds = Folds.of(data)
    if equations.degree > _COSTLY_DEGREE:
        folds = folds.first(costly_folds)
    refits = Refits.of(folds, equations.weight_sums, system, field)
    sample, residuals = folds.sample, refits.residuals[:, None]
    mean_square = sample.mean_square(residuals)
    sampled = equations.total_weight * sample.mean_square(refits.training[:, None]).item()
    if min(squares, sampled) <= 30 * RESOLUTION * equations.squares:
        squares = sampled
    elif data.groups is None:
        # The training error of all rows is known, which removes most of the sampling error.
        mean_square *= squares / sampled
    # A held-out residual is the training one over 1 − H_ii, which gives the typical leverage.
    weighted = sample.weights * refits.residuals
    rest = weighted @ refits.training / (weighted @ refits.residuals or 1)
    leverage = np.full(len(sample), np.clip(1 - rest, 0, 1)) if data.groups is None else None
    validation = Validation(sample, residuals, mean_square, leverage, folds=len(folds.members))
    return validation, refits, squares


def _posterior(
    equations: Equations, penalties: Array, noise: float, records: int, resources: Resources
) -> Posterior:
    """Return the exact posterior if it is small enough, and otherwise the sampled one."""
    exact = ExactPosterior(equations.weight_sums, penalties, noise, records)
    if exact.size <= resources.effort.dense_harmonics and resources.fits(exact.factor_floats):
        return exact
    corner = preconditioned_degree(resources)
    return SampledPosterior(equations.weight_sums, penalties, noise, records, corner)


def _calibrated(variance: Posterior, validation: Validation, refits: Refits) -> Posterior:
    """Return the posterior scaled so that its mean variance at held-out rows is their error."""
    held = refits.last_rows
    draw = Field(refits.last_system.sample(np.random.default_rng(0)))(held.X)[:, 0]
    spread = np.average(draw**2, weights=held.weights)
    over_noise = 1 + spread * float(variance.weight_sums[0, 0].real) / variance.records
    return replace(variance, noise=float(validation.score / over_noise))


def _equivalent_ridge(damped: PenalisedFit) -> float:
    """Return the α for which α/μ_l is nearest the penalties, over the degrees where they matter."""
    if damped.degree == 0:
        return 0.0
    alphas = damped.penalties[1:] / ridge_penalties(1, 3, damped.degree)[1:]
    weights = (damped.freedom * (1 - damped.shares))[1:]
    return float(np.exp(np.average(np.log(alphas), weights=weights)))
