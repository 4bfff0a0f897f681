"""What each method hands to the shared `fit`, and how the `Fitted` record is made from it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from eigenfit._data.geometry import GEOMETRIES
from eigenfit._data.locations import Locations
from eigenfit._data.training_set import TrainingSet, is_replicated
from eigenfit._estimators.fitted import Choice, Evidence, Filtering, Fitted, Predictor, Scores
from eigenfit._estimators.inputs import Inputs
from eigenfit._kernels.named import LearnedKernel
from eigenfit._messages import GIVEN, holding_warnings, issue
from eigenfit._selection.noise import NoiseModel, learn_noise
from eigenfit._selection.search import Candidate
from eigenfit._selection.series import time_basis
from eigenfit._solvers.error_bars import ErrorBars, Expected
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.likelihoods import Exponential, Gaussian
from eigenfit._solvers.solution import Solution
from eigenfit._types import Array
from eigenfit._validation.dependence import warn_if_dependent, warn_if_groups_are_few
from eigenfit._validation.outliers import (
    count_outliers,
    huber_weights,
    warn_of_outliers,
    without_outliers,
)
from eigenfit._validation.replicates import Replicates, by_row

_SETTLED = 0.1  # the fall in held-out squared error under which a round of Huber's is the last


@dataclass(frozen=True)
class Outcome:
    """All but the likelihood is of the process: of the log, say, and not of the user's target."""

    description: str
    likelihood: Gaussian
    solution: Solution
    choices: dict[str, Choice]
    # The same settings again, on the same rows with other weights or groups.
    refit: Callable[[TrainingSet], Solution]
    bars: ErrorBars | None = None
    evidence: Evidence = field(default_factory=Evidence)
    replicates: Replicates = "rows"
    reported: Validation | None = None  # where a better one than the solution's is known
    expected: Expected | None = None  # of the validation, by the error bars
    seeks_noise: bool = False  # whether the error bars may follow a noise model
    discounts: Array | None = None  # the factor that the Huber loss put on each row's weight

    @property
    def score(self) -> float:
        return self.likelihood.validated(self.solution.validation).score


def solve_robustly(solve: Callable[[TrainingSet], Outcome], data: TrainingSet) -> Outcome:
    """The Huber loss, by iteratively reweighted least squares. Each round chooses settings anew."""
    effort, factors = data.resources.effort, np.ones(data.rows.shape[0])
    with holding_warnings():
        outcome = solve(data)
    for _ in range(effort.huber_rounds):
        before, is_log = outcome.score, outcome.likelihood.link.name is not None
        rows = outcome.likelihood.data.reweighted(1 / factors)  # with the user's weights
        with holding_warnings():
            factors = huber_weights(rows, outcome.solution, centre=is_log)
            for _ in range(effort.huber_refits):
                factors = huber_weights(
                    rows, outcome.refit(rows.reweighted(factors)), centre=is_log
                )
        with holding_warnings() as warnings:
            outcome = solve(data.reweighted(factors))
        if outcome.score > (1 - _SETTLED) * before:
            break
    for warning in warnings:
        issue(warning)
    reason = (
        f"Set by the caller. It found {count_outliers(factors, data):,} of the rows to be outliers"
    )
    choices = outcome.choices | {"loss": Choice("huber", reason)}
    return replace(outcome, choices=choices, discounts=factors)


def record_of(outcome: Outcome, inputs: Inputs, *, has_huber: bool) -> Fitted:
    """In the target's own units, row by row, and with any warnings about the validation."""
    likelihood, solution, choices = outcome.likelihood, outcome.solution, outcome.choices
    data, own = likelihood.original, solution.validation
    rows = by_row(likelihood.data, own, outcome.replicates)[0]
    noise, factors = _noise_of(outcome, rows)

    def lifted(latent: Validation) -> Validation:
        if noise is None or not noise.lift.any():
            return latent
        return replace(latent, residuals=latent.residuals - noise.lift * factors)

    link = likelihood.unbiased_link(lifted(own))
    reported = likelihood.validated(lifted(outcome.reported or own), link)
    validation, known = by_row(data, reported, outcome.replicates)

    def validate(groups: Array | None) -> Validation:
        if groups is None:
            return validation
        grouped = likelihood.on(data.regrouped(groups))
        return grouped.validated(outcome.refit(grouped.data).validation)

    warn_if_dependent(inputs.rows, data, validate)
    warn_if_groups_are_few(data)
    caveat = ""
    if outcome.discounts is None:
        sizes = np.sqrt(factors[own.sample.index_of(rows.sample)])
        warn_of_outliers(likelihood, solution, rows, sizes, has_huber=has_huber)
    else:
        validation, caveat = without_outliers(data, validation, outcome.discounts)
    if known is not None:
        reason = "Their own means are kept, since they differ from the smooth fit beyond the noise"
        choices = choices | {"repeated_inputs": Choice(len(known.X), reason)}
    # A fit whose smoothing was given keeps the error bars of its formula.
    is_tuned = outcome.replicates == "nugget" and outcome.bars is not None
    extent = _extent(data, choices) if is_tuned else None
    predictor = Predictor(
        data.scaling, solution.function, outcome.bars, inputs.is_flat, known, extent, link, noise
    )
    scores = scores_of(
        data, validation, caveat, _variances(outcome, predictor, validation, factors)
    )
    return Fitted(
        outcome.description,
        predictor,
        replace(scores, held_out=np.maximum(scores.held_out, link.least)),
        choices,
        outcome.evidence,
        inputs.target,
        inputs.preparation,
        locations=Locations.of(data),
    )


def _noise_of(outcome: Outcome, rows: Validation) -> tuple[NoiseModel | None, Array]:
    """From the solver's own residuals, by row; and its held-out factor at each merged input."""
    inputs, link = outcome.solution.validation.sample, outcome.likelihood.link
    if outcome.expected is None or not outcome.seeks_noise:
        return None, np.ones_like(inputs.y)
    sample, index = rows.sample, inputs.index_of(rows.sample)
    variances = outcome.expected.of_rows(sample, alone=outcome.replicates != "together")
    units = np.where(is_replicated(inputs)[index], -1 - np.arange(len(index)), index)
    units = units if sample.groups is None else sample.groups
    sites = outcome.likelihood.data.scaling.geometry.site_columns
    noise, factors = learn_noise(rows, variances, units, sites)
    if isinstance(link, Exponential):
        noise = noise.lifted(rows, factors, link.slope)
    sums, counts = np.zeros_like(inputs.y), np.bincount(index, minlength=len(inputs))[:, None]
    np.add.at(sums, index, factors)
    return noise, np.where(counts, sums / np.maximum(counts, 1), 1)


def _extent(data: TrainingSet, choices: dict[str, Choice]) -> Array:
    """Past which error bars widen. A learned kernel's terms in time see to that themselves."""
    extent = np.array([data.sample.X.min(axis=0), data.sample.X.max(axis=0)])
    is_learned = "kernel" in choices and isinstance(choices["kernel"].value, LearnedKernel)
    if is_learned and (times := time_basis(data)):
        extent[:, times.columns] = 0
    return extent


def _variances(
    outcome: Outcome, predictor: Predictor, validation: Validation, factors: Array
) -> Array | None:
    """What the predictor would have said of each of these rows, without it."""
    if (expected := outcome.expected) is None:
        return None
    rows, known = validation.sample, predictor.known
    factors = factors[expected.inputs.index_of(rows)]
    latent = factors * expected.of_rows(rows, alone=outcome.replicates != "together")
    variances = predictor.link.variance(rows.y - validation.residuals, latent)
    if known is not None:
        found, inputs = known.find(rows.X)
        relative = rows.weights.mean() / rows.weights[found, None]
        variances[found] = factors[found] * known.variances[inputs] * relative
    return variances


def chosen(value: object, given: object, reason: str = "Lowest held-out error") -> Choice:
    """A setting that the user gave, or that was left to the data if `given` is None."""
    return Choice(value, reason if given is None else GIVEN)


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


def scores_of(
    data: TrainingSet, validation: Validation, caveat: str = "", variances: Array | None = None
) -> Scores:
    """In the order of the user's rows."""
    order, scaling = np.argsort(validation.sample.positions), data.scaling
    sample = validation.sample
    return Scores(
        scaling.rmse(validation.mean_square),
        _method(data, validation) + caveat,
        sample.positions[order],
        scaling.outputs(sample.y)[order],
        scaling.outputs(sample.y - validation.residuals)[order],
        sample.weights[order],
        None if variances is None else np.sqrt(variances[order]) * scaling.y_scale,
    )


def _method(data: TrainingSet, validation: Validation) -> str:
    sample = validation.sample
    name = "leave-one-out" if sample.groups is None else "leave-one-group-out"
    if validation.folds is not None:
        kind = "rows" if sample.groups is None else "rows of whole groups"
        folds = "one fold" if validation.folds == 1 else f"{validation.folds} folds"
        return f"{len(sample):,} {kind} held out in {folds}"
    if sample.copies.sum() < data.count:
        return f"{name} estimated from {len(sample):,} sampled rows"
    return f"{'exact' if validation.is_exact else 'approximate'} {name}"
