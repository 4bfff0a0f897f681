"""What each method hands to the shared `fit`, and how the `Fitted` record is made from it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from eigenfit._choices import Choice, chosen
from eigenfit._data.geometry import GEOMETRIES
from eigenfit._data.locations import Locations
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import Evidence, Filtering, Fitted
from eigenfit._estimators.inputs import Inputs
from eigenfit._kernels.named import LearnedKernel
from eigenfit._likelihoods.gaussian import Gaussian
from eigenfit._likelihoods.huber import Huber
from eigenfit._likelihoods.likelihood import Likelihood, Process
from eigenfit._messages import holding_warnings, issue
from eigenfit._selection.fit import KernelFit
from eigenfit._selection.forecasting import backtest
from eigenfit._selection.new_rows import Validator, score_new_rows
from eigenfit._selection.search import Candidate
from eigenfit._selection.series import time_basis
from eigenfit._solvers.solution import Solution
from eigenfit._types import Array
from eigenfit._validation.dependence import warn_if_groups_are_few
from eigenfit._validation.giveaways import giveaways

_HUBER_ROUNDS = 5
_SETTLED = 0.1  # the fall in held-out squared error under which a round of Huber's is the last


@dataclass(frozen=True)
class Outcome:
    """A method's fit of the process, before that is calibrated to the user's target."""

    description: str
    likelihood: Likelihood
    process: Process
    choices: dict[str, Choice]
    # Solves again at the same settings, for the same rows with other weights or groups.
    refit: Callable[[TrainingSet], Solution]
    evidence: Evidence = field(default_factory=Evidence)
    kernel_fit: KernelFit | None = None  # if the method is a kernel model
    scoring_power: float = 0.0  # of the deviance, if the target is a count or an amount
    horizon: float | None = None  # of the backtest, in days, if it was given

    @property
    def score(self) -> float:
        return self.likelihood.validated(self.process.inflated).score


def solve_robustly(solve: Callable[[TrainingSet], Outcome], data: TrainingSet) -> Outcome:
    """Fit under Huber's likelihood. Each round reweights the rows and chooses new settings.

    The loop is outside the kernel fit, since it chooses the kernel again, and harmonics use it too.
    """

    def under(factors: Array, outcome: Outcome) -> Huber:
        assert isinstance(outcome.likelihood, Gaussian)
        return Huber(**vars(outcome.likelihood), factors=factors)

    factors = np.ones(data.rows.shape[0])
    with holding_warnings():
        outcome = solve(data)
    for _ in range(_HUBER_ROUNDS):
        with holding_warnings():
            before, huber = outcome.score, under(factors, outcome).updated(outcome.process.solution)
            factors = huber.updated(outcome.refit(huber.data)).factors
        with holding_warnings() as warnings:
            outcome = solve(data.reweighted(factors))
        if outcome.score > (1 - _SETTLED) * before:
            break
    for warning in warnings:
        issue(warning)
    return replace(outcome, likelihood=under(factors, outcome))


def calibrate_and_score(outcome: Outcome, inputs: Inputs) -> Fitted:
    """Calibrate the process to the target, score it for each kind of new row, and record it all."""
    likelihood, process, data = outcome.likelihood, outcome.process, outcome.likelihood.original
    calibrated, locations = likelihood.calibrated(process), Locations.of(data)
    scores, validator = calibrated.scores, Validator(likelihood, process.solution, outcome.refit)
    fit, choices = outcome.kernel_fit, outcome.choices | calibrated.choices
    forecast = backtest(fit, likelihood, calibrated.predictor, outcome.horizon) if fit else None
    if forecast is not None:
        choices["horizon"] = forecast.horizon
    new_rows = score_new_rows(validator, process, scores, fit, locations, forecast)
    warn_if_groups_are_few(data)
    predictor = replace(
        calibrated.predictor,
        is_flat=inputs.is_flat and calibrated.predictor.n_targets == 1,
        scoring_power=outcome.scoring_power,
        mean_weight=float(scores.weights.mean()),
    )
    if fit is not None and predictor.variance is not None:
        predictor = replace(predictor, extent=_extent(data, fit), widening=new_rows.widening)
    if data.exposure is not None and scores.exposures is not None:
        mean = float(np.average(scores.exposures, weights=scores.weights))
        predictor = replace(predictor, exposure=data.exposure.column, mean_exposure=mean)
    return Fitted(
        outcome.description,
        predictor,
        new_rows.scores,
        choices | _giveaway_choice(data),
        outcome.evidence,
        inputs.target,
        inputs.preparation,
        locations=locations,
        cv_scores=new_rows.errors,
        cv_kind=new_rows.kind,
        row_scores=None if new_rows.scores is scores else scores,
    )


def _giveaway_choice(data: TrainingSet) -> dict[str, Choice]:
    reason = "Each alone predicts the target almost perfectly. Check that it is known beforehand"
    return {"giveaways": Choice(names, reason)} if (names := giveaways(data)) else {}


def _extent(data: TrainingSet, fit: KernelFit) -> Array:
    """Return the range past which error bars widen. A learned kernel's terms in time need none."""
    extent = np.array([data.sample.X.min(axis=0), data.sample.X.max(axis=0)])
    if isinstance(fit.candidate.family.name, LearnedKernel) and (times := time_basis(data)):
        extent[:, times.columns] = 0
    return extent


def scale_choice(best: Candidate, given: float | None) -> Choice:
    if given is None and not best.family.has_scale:
        return Choice(best.length_scale, "This kernel has no one scale to choose")
    return chosen(best.length_scale, given)


def geometry_choice(data: TrainingSet) -> Choice:
    name = data.scaling.geometry.name
    return Choice(name, GEOMETRIES[name])


def filtering_of(solution: Solution) -> Filtering | None:
    spectrum = solution.spectrum
    if spectrum is None:
        return None
    return Filtering(spectrum.rates, spectrum.eigenvalues * spectrum.gain(solution.filter))
