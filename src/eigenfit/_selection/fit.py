"""The whole of a kernel fit, for any likelihood. docs/architecture.md shows it with its callers."""

from dataclasses import dataclass, replace
from datetime import timedelta

from eigenfit._kernels.named import LearnedKernel
from eigenfit._likelihoods.likelihood import Process, settled
from eigenfit._selection.auto import KernelSettings, Model, select_model
from eigenfit._selection.learning import screening
from eigenfit._selection.likelihoods import LikelihoodOptions
from eigenfit._selection.routes import RouteRequest
from eigenfit._selection.search import Candidate, Trial, Tried, candidates, is_settled, search
from eigenfit._selection.simulators import checked_against_gaussian
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.precision import in_fastest_precision
from eigenfit._solvers.solution import Route, Solution
from eigenfit._solvers.tuning import FilterChoice

_TUNED_RIDGE = FilterChoice("ridge")
_CHEAP_FLOPS = 3e8  # of a solve that may be repeated until the observations settle to rounding


@dataclass(frozen=True)
class FitSettings:
    """The user's settings of a kernel fit, apart from those of its likelihood."""

    kernel: KernelSettings
    route: RouteRequest
    length_scale: float | None = None  # None tunes it
    smoothing: FilterChoice = _TUNED_RIDGE
    horizon: str | timedelta = "auto"  # of the backtest


@dataclass(frozen=True)
class KernelFit:
    """A fitted kernel model: what was chosen, how it was solved, and the process that came out."""

    model: Model
    candidate: Candidate  # the kernel, at its length scale
    solver: Route
    route_reason: str
    takes_noise: bool  # the ridge is the noise that was learned with the kernel
    process: Process
    tried: list[Tried]


def fit_kernel_model(options: LikelihoodOptions, settings: FitSettings) -> KernelFit:
    """Choose a model among these likelihoods, and fit it to all the rows."""
    # 1. The likelihood, the kernel and the trend. Kernels are learned and compared here.
    model = select_model(options, settings.kernel)
    keeps_learned_settings = (
        settings.length_scale in (None, 1) and settings.smoothing == _TUNED_RIDGE
    )
    may_be_named = settings.kernel.kernel == "auto" and settings.kernel.trend != "linear"
    if keeps_learned_settings and may_be_named:
        model = checked_against_gaussian(model)
    likelihood, data, smoothing = model.likelihood, model.likelihood.data, settings.smoothing
    kernels = candidates(model.kernels, settings.length_scale, data)
    noise = _learned_noise(model, kernels[0]) if keeps_learned_settings else None
    routes = settings.route.routes(data, smoothing, model.trend, noise).under(likelihood)
    _check_rank(smoothing, routes.first.size)

    # 2. For named kernels, the best of them and its length scale.
    best, tried = kernels[0], list[Tried]()
    screened = model.final.trained.screened if model.final and keeps_learned_settings else None
    solved = screened if _is_on_all_rows(screened, routes.first) else None
    if not is_settled(kernels):
        (best, solved), tried = search(routes.first, kernels)

    # 3. The posterior given all the rows, on the best route.
    start = None if screened is None else screened.filter
    solver, solution, route_reason = routes.solve(best.kernel, solved, start)
    if not tried or solution is not solved:
        tried = [*tried, Trial(best, solution).summary(data.count)]
    takes_noise = solver.takes_noise
    is_precise = smoothing.setting is not None or data.distinct * solver.size**2 < _CHEAP_FLOPS
    likelihood, solver, solution = settled(
        likelihood, solver, best.kernel, solution, is_precise=is_precise
    )

    function = in_fastest_precision(solution.function, solution.validation)
    solution = replace(solution, function=function)

    # 4. Error bars at the size of the held-out errors.
    process = model.process(solution)
    bars, expected = solver.error_bars(best.kernel, replace(solution, validation=process.corrected))
    process = replace(process, bars=bars, expected=expected, is_tuned=smoothing.setting is None)
    model = replace(model, likelihood=likelihood)
    return KernelFit(model, best, solver, route_reason, takes_noise, process, tried)


def _learned_noise(model: Model, candidate: Candidate) -> float | None:
    """Return the noise that was learned with the kernel.

    A kernel that was learned on other rows or targets gets a ridge tuned on the screening rows.
    """
    if model.final is not None:
        return model.final.trained.noise
    kernel, data = model.kernels[0], model.likelihood.data
    if not isinstance(kernel, LearnedKernel) or data.groups is not None:
        return None
    if kernel.noise is not None and kernel.fingerprint == model.likelihood.original.fingerprint:
        return kernel.noise
    few = screening(model.likelihood)
    if len(few.data.sample) == data.distinct:
        return None
    return (
        few.solver(ExactSolver(few.data, _TUNED_RIDGE, model.trend)).solve(candidate.kernel).alpha
    )


def _is_on_all_rows(solution: Solution | None, route: Route) -> bool:
    """Return whether the solution on the screening rows is already this route's."""
    rows = 0 if solution is None else len(solution.validation.sample)
    return route.name == "exact" and rows == route.size


def _check_rank(smoothing: FilterChoice, size: int) -> None:
    if smoothing.kind == "cutoff" and (smoothing.setting or 0) > size:
        raise ValueError(
            f"rank={smoothing.setting} is more than the {size:,} different rows or landmarks that "
            "the fit has. Lower the rank."
        )
