"""Which solver fits a kernel when the user has not said."""

import math
from dataclasses import dataclass

import numpy as np

from eigenfit._data.training_set import TrainingSet, outlying_rows
from eigenfit._kernels.kernel import Kernel
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.local import LocalSolver
from eigenfit._solvers.nystrom import NystromSolver
from eigenfit._solvers.solution import Solution, Solver
from eigenfit._solvers.spectrum import basis_size_within, exact_rows_within, require_basis
from eigenfit._solvers.tuning import FilterChoice

_TIE = 0.01  # of the squared error


@dataclass(frozen=True)
class Route:
    solver: Solver
    solution: Solution
    reason: str


def fits_exactly(data: TrainingSet) -> bool:
    return data.is_all_sampled and data.distinct <= exact_rows_within(data.resources)


def default_solver(data: TrainingSet, choice: FilterChoice, *, intercept: bool) -> Solver:
    """Exact while that is quick and fits; then landmarks."""
    if fits_exactly(data):
        return ExactSolver(data, choice, intercept)
    return landmark_solver(data, choice, intercept=intercept)


def landmark_solver(
    data: TrainingSet, choice: FilterChoice, *, intercept: bool, has_rival: bool = False
) -> NystromSolver:
    """As many as a quick pass allows, or few if the local route is there for finer detail."""
    effort = data.resources.effort
    quick = 0 if has_rival else math.isqrt(int(effort.landmark_flops / data.count))
    quick = min(max(quick, effort.fewest_landmarks), effort.most_landmarks)
    size = min(quick, len(data.sample), max(basis_size_within(data.resources), 10))
    require_basis(data.resources, size, "landmarks", "use fewer rows")
    rare = min(2 * size, max(size // 4, data.resources.room_for(40 * data.row_floats)))
    return NystromSolver(data, choice, intercept, size, outlying_rows(data, rare))


def obstacle_to_local(data: TrainingSet, choice: FilterChoice) -> str | None:
    """Why the local route cannot be taken, if it cannot."""
    if data.rows.is_on_cluster:
        return "The local route keeps every row, and these are in a Dask array"
    if choice.kind != "ridge":
        return f"The local route smooths by a ridge, and the filter is {choice.kind!r}"
    if not data.resources.fits(LocalSolver(data, choice).least_floats):
        return "The local route keeps every row, and these are too many for the memory limit"
    return None


def best_route(
    kernel: Kernel, landmarks: Solver, local: Solver, solved: Solution | None = None
) -> Route:
    """The lower held-out error, or in a tie the smaller model. `solved` is that of `landmarks`."""
    cells = local.solve(kernel)
    if solved is None and _is_out_of_reach(cells.validation, kernel, landmarks):
        return Route(local, cells, "Its held-out error is below the training error of landmarks")
    solved = solved or landmarks.solve(kernel)
    gain, standard_error = _gain(solved.validation, cells.validation)
    rival = f"{landmarks.size:,} landmarks"
    if gain > max(_TIE, standard_error):
        percent = f"{1 - math.sqrt(1 - gain):.1%}"
        return Route(local, cells, f"Its held-out error is {percent} below that of {rival}")
    if gain < -max(_TIE, standard_error):
        percent = f"{1 - 1 / math.sqrt(1 - gain):.1%}"
        return Route(
            landmarks, solved, f"Their held-out error is {percent} below the local route's"
        )
    return Route(landmarks, solved, "They tie with the local route, and make the smaller model")


def _is_out_of_reach(local: Validation, kernel: Kernel, landmarks: Solver) -> bool:
    """Whether even the training error on the sample is higher, which saves a pass over the rows."""
    data = landmarks.data
    if data.distinct < 4 * len(data.sample):
        return False
    sample, fitted = data.sample, landmarks.shrunk(landmarks.size).solve(kernel).function
    residuals = sample.y - fitted(sample.X)
    # The typical row must gain too: these landmarks miss rare rows that the real ones would reach.
    is_typical = np.median(local.residuals**2) < 0.9 * np.median(residuals**2)
    return bool(is_typical and local.score < 0.9 * sample.mean_square(residuals).mean())


def _gain(base: Validation, other: Validation) -> tuple[float, float]:
    """The share of squared error that `other` saves on rows that both scored, and its error."""
    positions = base.sample.positions, other.sample.positions
    _, own, theirs = np.intersect1d(*positions, return_indices=True)
    if len(own) < 2:
        return 1 - other.score / (base.score or 1), 0.0
    weights, scatter = base.sample.weights[own], base.sample.scatter[own].mean(axis=1)
    before, after = (
        r.mean(axis=1) for r in (base.residuals[own] ** 2, other.residuals[theirs] ** 2)
    )
    saved = weights * (before - after) / ((weights * before + scatter).mean() or 1)
    return float(saved.mean()), float(saved.std() / math.sqrt(len(saved)))
