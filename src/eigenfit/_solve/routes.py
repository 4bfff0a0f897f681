"""Which solver fits a kernel when the user has not said."""

import math

from eigenfit._data.training import TrainingSet
from eigenfit._solve.exact import ExactSolver
from eigenfit._solve.nystrom import NystromSolver
from eigenfit._solve.sizes import basis_size_within, exact_rows_within, require_basis
from eigenfit._solve.solution import Solver
from eigenfit._solve.tuning import FilterChoice


def fits_exactly(data: TrainingSet) -> bool:
    return data.is_all_sampled and data.distinct <= exact_rows_within(data.resources)


def default_solver(data: TrainingSet, choice: FilterChoice, *, intercept: bool) -> Solver:
    """Exact while that is quick and fits; then as many landmarks as a quick pass allows."""
    if fits_exactly(data):
        return ExactSolver(data, choice, intercept)
    effort = data.resources.effort
    quick = math.isqrt(int(effort.landmark_flops / data.count))
    quick = min(max(quick, effort.fewest_landmarks), effort.most_landmarks)
    size = min(quick, len(data.sample), max(basis_size_within(data.resources), 10))
    require_basis(data.resources, size, "landmarks", "use fewer rows")
    return NystromSolver(data, choice, intercept, size)
