"""What the kernel regressor and the classifier share: one fit, and the record of its choices."""

from eigenfit._arguments import choice
from eigenfit._choices import Choice, chosen
from eigenfit._estimators.fitted import Evidence
from eigenfit._estimators.lengths import length_choices
from eigenfit._estimators.outcome import Outcome, filtering_of, geometry_choice, scale_choice
from eigenfit._kernels.named import LEARNABLE, KernelName, LearnedKernel
from eigenfit._kernels.profiles import NAMES
from eigenfit._selection.fit import FitSettings, KernelFit, fit_kernel_model
from eigenfit._selection.forecasting import require_dates
from eigenfit._selection.likelihoods import LikelihoodOptions
from eigenfit._selection.time_search import time_choices
from eigenfit._solvers.local import LocalFunction
from eigenfit._solvers.solution import Tilted
from eigenfit._validation.explanation import example_rows
from eigenfit._validation.horizon import horizon_days

FILTER_SETTINGS = {"ridge": "alpha", "gradient_descent": "n_steps", "cutoff": "rank"}


def check_kernel(kernel: KernelName, *other_names: str) -> None:
    if not callable(kernel) and not isinstance(kernel, LearnedKernel):
        choice("kernel", kernel, ("auto", *LEARNABLE, *other_names, *NAMES))


def kernel_outcome(description: str, options: LikelihoodOptions, settings: FitSettings) -> Outcome:
    """Fit a kernel model under the best of these likelihoods, and say what was chosen and why."""
    horizon = horizon_days(settings.horizon)
    require_dates(options.likelihoods[0].data, horizon)
    fit = fit_kernel_model(options, settings)
    model, best, solution = fit.model, fit.candidate, fit.process.solution
    data, setting = model.likelihood.data, FILTER_SETTINGS[settings.smoothing.kind]
    from_noise = "From the noise that was learned with the kernel"
    why_smoothing = from_noise if fit.takes_noise else "Lowest held-out error"
    choices = {
        "geometry": geometry_choice(data),
        "kernel": Choice(best.family.name, model.reasons["kernel"]),
        "length_scale": scale_choice(best, settings.length_scale),
        **length_choices(best, data),
        "trend": Choice(model.trend.name, model.reasons["trend"]),
        **time_choices(best.family.name, data, solution),
        setting: chosen(solution.filter.setting, settings.smoothing.setting, why_smoothing),
        **_route_choices(fit, settings),
    }
    examples = example_rows(data)
    if data.exposure is not None:  # The same in every row, so that it has no importance.
        examples[:, data.exposure.column] = data.exposure.mean
    results = model.results(fit.tried, fit.process, setting)
    return Outcome(
        description,
        model.likelihood,
        fit.process,
        choices,
        refit=lambda rows: fit.solver.fixed(solution.filter, rows).solve(best.kernel),
        evidence=Evidence(filtering_of(solution), results, examples=examples),
        kernel_fit=fit,
        scoring_power=options.scoring_power,
        horizon=horizon,
    )


def _route_choices(fit: KernelFit, settings: FitSettings) -> dict[str, Choice]:
    function = fit.process.solution.function
    choices = {
        "route": Choice(fit.solver.name, fit.route_reason),
        "n_landmarks": Choice(None, "Every row is kept"),
    }
    if fit.solver.name == "landmarks":
        why = "As many as is quick, with some in rare regions"
        choices["n_landmarks"] = chosen(function.size, settings.route.landmarks, why)
    if isinstance(
        cells := function.function if isinstance(function, Tilted) else function, LocalFunction
    ):
        why = "Larger neighbourhoods would gain little, or take too much time or memory"
        choices["neighbourhood_rows"] = Choice(cells.neighbourhoods.largest, why)
    return choices
