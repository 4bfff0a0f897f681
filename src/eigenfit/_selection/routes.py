"""The choice of route for all the rows: an exact solve, Nyström's landmarks, or local kriging."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._arguments import choice, integer, is_auto
from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import TrainingSet, outlying_rows
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.trend import Trend
from eigenfit._likelihoods.likelihood import Likelihood
from eigenfit._messages import GIVEN, InputError, Remedy
from eigenfit._selection.comparison import preferred
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.local import LocalSolver
from eigenfit._solvers.nystrom import NystromSolver
from eigenfit._solvers.solution import Route, Solution
from eigenfit._solvers.spectrum import (
    Filter,
    basis_size_within,
    exact_rows_within,
    require_basis,
    require_exact,
)
from eigenfit._solvers.tuning import FilterChoice

ROUTES = ("auto", "exact", "landmarks", "local")
_NEGLIGIBLE = 0.01  # of the noise. A gain this small counts as a tie, which the landmarks win
_AUTOMATIC = Remedy("leave {} at 'auto'", "route")


@dataclass(frozen=True)
class Routes:
    """The route on which kernels are searched, and the local one if that may predict better."""

    first: Route
    reason: str = GIVEN  # why there is no other
    local: Route | None = None
    landmarks: NystromSolver | None = None  # with a local route: `first`, under no likelihood
    wrapped: Callable[[Route], Route] = lambda route: route  # puts a route under the likelihood

    def under(self, likelihood: Likelihood) -> "Routes":
        local = self.local and likelihood.solver(self.local)
        first = likelihood.solver(self.first)
        return replace(self, first=first, local=local, wrapped=likelihood.solver)

    def solve(
        self, kernel: Kernel, solved: Solution | None = None, start: Filter | None = None
    ) -> tuple[Route, Solution, str]:
        """Return the route with the lowest held-out loss, its solution, and the reason.

        `solved` is the first route's solution, if that is known. `start` is a filter to tune from.
        """
        first, local, landmarks = self.first, self.local, self.landmarks
        if local is None or landmarks is None:
            return first, solved or first.solve(kernel, start), self.reason
        # By the kernel's own account, the local route can gain only what the landmarks miss.
        missed = landmarks.missed_variance(kernel)
        if landmarks.noise is not None and missed < _NEGLIGIBLE * landmarks.noise:
            reason = "The landmarks miss almost none of the kernel's variance, beside the noise"
            first = first if solved else self.wrapped(landmarks.economical(kernel))
            return first, solved or first.solve(kernel, start), reason
        cells = local.solve(kernel, start)
        if not solved and cells.validation.loss is None:
            if missed > cells.alpha:
                return local, cells, "Landmarks would miss more variance than the noise has"
            if _is_out_of_reach(cells.validation, kernel, first):
                return local, cells, "Its held-out error is below the training error of landmarks"
        fits = {
            f"{first.size:,} landmarks": (first, solved or first.solve(kernel, start)),
            "the local route": (local, cells),
        }
        name, reason = preferred({name: fit.validation.losses for name, (_, fit) in fits.items()})
        return *fits[name], reason


@dataclass(frozen=True)
class RouteRequest:
    """The settings `route` and `n_landmarks`."""

    route: str
    landmarks: int | None  # None leaves their number open
    undo: Remedy = _AUTOMATIC  # names the setting that asked for the route

    @classmethod
    def of(cls, route: str, n_landmarks: int | str | None) -> "RouteRequest":
        choice("route", route, ROUTES)
        if is_auto(n_landmarks):
            return cls(route, None)
        implied, count = "exact", None
        if n_landmarks is not None:
            implied = "landmarks"
            count = integer("n_landmarks", n_landmarks, 1, also=", None or 'auto'")
        if route not in ("auto", implied):
            raise InputError(
                f"n_landmarks={n_landmarks} asks for the route {implied!r}, not {route!r}.",
                Remedy("leave {} at 'auto'", "n_landmarks"),
                Remedy("change {}", "route"),
            )
        return cls(implied, count, Remedy("leave route and {} at 'auto'", "n_landmarks"))

    def kept_rows(self, n: int, resources: Resources) -> int:
        """Return how many rows the sample must hold, or raise if the model would not fit."""
        if self.route == "exact":
            require_exact(resources, n, self.undo)
            return n
        if self.landmarks is None:
            return 0
        size = min(self.landmarks, n)
        require_basis(resources, size, "landmarks", Remedy("lower {}", "n_landmarks"))
        return size

    def routes(
        self, data: TrainingSet, smoothing: FilterChoice, trend: Trend, noise: float | None = None
    ) -> Routes:
        model = data, smoothing, trend, noise
        if self.route == "exact":
            return Routes(ExactSolver(*model))
        if self.route == "landmarks":
            return Routes(landmark_solver(*model, size=self.landmarks))
        if self.route == "auto" and fits_exactly(data):
            return Routes(ExactSolver(*model), "The rows are few enough for an exact solve")
        local = LocalSolver(*model)
        if self.route == "local":
            purpose = f"The local route on {data.count:,} rows"
            data.resources.require(local.least_floats, purpose, _AUTOMATIC)
            if obstacle := _obstacle(local):
                raise InputError(f"{obstacle}.", _AUTOMATIC)
            return Routes(local)
        if obstacle := _obstacle(local):
            return Routes(landmark_solver(*model), obstacle)
        landmarks = landmark_solver(*model, size=_within_limits(data, 0))
        return Routes(landmarks, local=local, landmarks=landmarks)


def fits_exactly(data: TrainingSet) -> bool:
    return data.is_all_sampled and data.distinct <= exact_rows_within(data.resources)


def landmark_solver(
    data: TrainingSet,
    choice: FilterChoice,
    trend: Trend,
    noise: float | None = None,
    *,
    size: int | None = None,
) -> NystromSolver:
    """Return the solver on this many landmarks, or on as many as a quick pass allows."""
    quick = math.isqrt(int(data.resources.effort.landmark_flops / data.count))
    size = min(size or _within_limits(data, quick), len(data.sample))
    require_basis(data.resources, size, "landmarks", "use fewer rows")
    rare = min(2 * size, max(size // 4, data.resources.room_for(40 * data.row_floats)))
    return NystromSolver(data, choice, trend, size, outlying_rows(data, rare), noise)


def _within_limits(data: TrainingSet, landmarks: int) -> int:
    effort = data.resources.effort
    landmarks = min(max(landmarks, effort.fewest_landmarks), effort.most_landmarks)
    return min(landmarks, max(basis_size_within(data.resources), 10))


def _obstacle(local: LocalSolver) -> str | None:
    """Return the reason why the local route cannot be taken, or None if it can."""
    if local.choice.kind != "ridge":
        return f"The local route smooths by a ridge, and the filter is {local.choice.kind!r}"
    if not local.data.resources.fits(local.least_floats):
        return "The local route keeps every row, and these are too many for the memory limit"
    return None


def _is_out_of_reach(local: Validation, kernel: Kernel, landmarks: Route) -> bool:
    """Return whether even the landmarks' squared training error on the sample is clearly higher.

    That saves their pass over all the rows, where those are many times the sample.
    """
    data = landmarks.data
    if data.distinct < 10 * len(data.sample):
        return False
    sample, fitted = data.sample, landmarks.shrunk(landmarks.size).solve(kernel).function
    training = Validation(sample, sample.y - fitted(sample.X), np.zeros(1))
    return preferred({"landmarks": training.losses, "local": local.losses})[0] == "local"
