"""From the settings `route` and `n_landmarks` to a solver, and the reasons for it."""

from dataclasses import dataclass, replace

from eigenfit._arguments import choice, integer, is_auto
from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import GIVEN, Choice
from eigenfit._kernels.kernel import Kernel
from eigenfit._messages import InputError, Remedy
from eigenfit._selection.routes import (
    Route,
    best_route,
    fits_exactly,
    landmark_solver,
    obstacle_to_local,
)
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.local import LocalFunction, LocalSolver
from eigenfit._solvers.nystrom import NystromSolver
from eigenfit._solvers.posterior import CholeskySolver
from eigenfit._solvers.solution import Solution, Solver
from eigenfit._solvers.spectrum import Ridge, require_basis, require_exact
from eigenfit._solvers.tuning import FilterChoice

ROUTES = ("auto", "exact", "landmarks", "local")
_AUTOMATIC = Remedy("leave {} at 'auto'", "route")


@dataclass(frozen=True)
class Routing:
    """A solver to choose the kernel with, and a rival that is tried with the chosen kernel."""

    solver: Solver
    reason: str = GIVEN
    rival: LocalSolver | None = None

    def settle(
        self, kernel: Kernel, solved: Solution | None = None, noise: float | None = None
    ) -> Route:
        """`solved` is the solver's solution, and `noise` the ridge that was learnt, if any."""
        solver = _with_noise(self.solver, noise)
        if self.rival is not None:
            return best_route(kernel, solver, _with_noise(self.rival, noise), solved)
        return Route(solver, solved or solver.solve(kernel), self.reason)

    def without_rival(self) -> "Routing | None":
        """With all the landmarks that are quick, if the rival was standing in for some of them."""
        if self.rival is None or not isinstance(few := self.solver, NystromSolver):
            return None
        many = landmark_solver(few.data, few.choice, intercept=few.intercept)
        reason = "The target has no noise, and more landmarks fit it better than local cells"
        return Routing(many, reason) if many.size > few.size else None


def takes_learned_noise(solver: Solver) -> bool:
    """Whether a ridge that the user left open is set by the kernel's noise, and not tuned."""
    if isinstance(solver, NystromSolver):
        return solver.takes_noise
    if isinstance(solver, LocalSolver):
        return solver.choice.setting is not None
    return isinstance(solver, CholeskySolver)


def _with_noise(solver: Solver, noise: float | None) -> Solver:
    if isinstance(solver, NystromSolver):
        return replace(solver, noise=noise)
    if isinstance(solver, LocalSolver) and noise and solver.choice.setting is None:
        return solver.fixed(Ridge(noise), solver.data)
    return solver


@dataclass(frozen=True)
class RouteRequest:
    route: str
    landmarks: int | None  # None leaves their number open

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
        return cls(implied, count)

    def kept_rows(self, n: int, resources: Resources) -> int:
        """The sample must hold the rows that the model keeps. Refuse before drawing too many."""
        if self.route == "exact":
            require_exact(resources, n, Remedy("leave route and {} at 'auto'", "n_landmarks"))
            return n
        if self.landmarks is None:
            return 0
        size = min(self.landmarks, n)
        require_basis(resources, size, "landmarks", Remedy("lower {}", "n_landmarks"))
        return size

    def routing(self, data: TrainingSet, smoothing: FilterChoice, *, intercept: bool) -> Routing:
        exact, local = ExactSolver(data, smoothing, intercept), LocalSolver(data, smoothing)
        if self.route == "exact":
            return Routing(exact)
        if self.landmarks is not None:
            size = min(self.landmarks, len(data.sample))
            return Routing(NystromSolver(data, smoothing, intercept, size))
        if self.route == "landmarks":
            return Routing(landmark_solver(data, smoothing, intercept=intercept))
        if self.route == "auto" and fits_exactly(data):
            return Routing(exact, "The rows are few enough for an exact solve")
        obstacle = obstacle_to_local(data, smoothing)
        if self.route == "local":
            purpose = f"The local route on {data.count:,} rows"
            data.resources.require(local.least_floats, purpose, _AUTOMATIC)
            if obstacle:
                raise InputError(f"{obstacle}.", _AUTOMATIC)
            return Routing(local)
        if obstacle:
            return Routing(landmark_solver(data, smoothing, intercept=intercept), obstacle)
        few = landmark_solver(data, smoothing, intercept=intercept, has_rival=True)
        return Routing(few, rival=local)

    def choices(self, route: Route) -> dict[str, Choice]:
        function = route.solution.function
        if isinstance(route.solver, NystromSolver):
            why = GIVEN if self.landmarks else "As many as is quick, with some in rare regions"
            return {
                "route": Choice("landmarks", route.reason),
                "n_landmarks": Choice(function.size, why),
            }
        choices = {"n_landmarks": Choice(None, "Every row is kept")}
        if not isinstance(function, LocalFunction):
            return {"route": Choice("exact", route.reason), **choices}
        why = "Larger neighbourhoods would gain little, or take too much time or memory"
        return {
            "route": Choice("local", route.reason),
            "neighbourhood_rows": Choice(function.neighbourhoods.largest, why),
            **choices,
        }
