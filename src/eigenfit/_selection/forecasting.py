"""The backtest of a fitted kernel model: its error in forecasts, and how that grows with the lead.

The kernel stays as it was learned on all the rows. A long table is thinned first: its rows are kept
with a chance that falls with their age.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from eigenfit._backend.rows import Block, MappedRows
from eigenfit._choices import Choice, chosen
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, is_replicated
from eigenfit._kernels.transforms import Affine
from eigenfit._likelihoods.likelihood import Likelihood
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._likelihoods.probit import Probit
from eigenfit._likelihoods.probit_routes import propagated, with_constant
from eigenfit._likelihoods.propagation import Normal, for_and_against, matched
from eigenfit._messages import InputError, Remedy, counted, warn
from eigenfit._selection.fit import KernelFit
from eigenfit._selection.series import date_columns, days_in, effect_of, input_codes
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.spectrum import exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array
from eigenfit._validation.backtest import (
    Cutoffs,
    Forecasts,
    forecasts,
    taken,
    tested_days,
    usual_step,
)
from eigenfit._validation.horizon import duration_text
from eigenfit._validation.scores import Scores
from eigenfit._validation.widening import ByLead

_MOST_ROWS, _FEWEST_DATES = 3000, 6
_AUTOMATIC = 0.1  # the horizon, as a share of the dates' span
_MATTERS = 1e-3  # the share of the predictions' variance that a date must account for
_ALONE, _FILLED = 0.95, 0.4  # of a series: the rows alone at their date, and its dates with a row


class Backtest(NamedTuple):
    scores: Scores
    horizon: Choice
    is_series: bool
    is_reported: bool  # as the model's own score: it is a series, or the horizon was given
    by_lead: ByLead | None  # if the model has error bars


def require_dates(data: TrainingSet, horizon: float | None) -> None:
    if horizon is not None and not len(date_columns(data)):
        raise InputError(
            "A horizon is given, but no input is a date that varies, so nothing can be forecast.",
            "give a column of dates, and not of numbers",
            Remedy("leave {} at 'auto'", "horizon"),
        )


def backtest(
    fit: KernelFit, whole: Likelihood, predictor: Predictor, given: float | None
) -> Backtest | None:
    """Return the backtest over the given days, or None if no date matters or they are few."""
    data, column = whole.original, _leading_date(fit, is_wanted=given is not None)
    if column is None or (n_dates := len(np.unique(data.sample.X[:, column]))) < _FEWEST_DATES:
        return None
    to_days, latest = days_in(data, column), _latest_rows(data, column)
    seen, recent = to_days(data.sample.X)[:, 0], to_days(latest.X)[:, 0]
    last, step = recent.max(), usual_step(recent if np.ptp(recent) else seen)
    horizon = _horizon(given, span := last - seen.min(), step)
    window = tested_days(span, horizon, step, data.count)
    rows = _thinned(whole, to_days, last, window)
    days = to_days(rows.X)[:, 0]
    if not np.ptp(days) or not len((cutoffs := Cutoffs.of(days, window, horizon, step)).days):
        return None
    likelihood, ahead = whole.on(data.of_sample(rows)), cutoffs.ahead(days)
    observed, tested = _in_order(likelihood.data), np.r_[tuple(ahead)]
    try:
        process = _forecasts_of(observed, fit, likelihood, cutoffs, to_days)
    except ValueError:  # A user's kernel need not be positive definite.
        return None

    method = (
        f"forecasts up to {duration_text(horizon)} ahead, from {counted(len(ahead), 'cut-off')}"
    )
    method += f", estimated from {len(rows):,} sampled rows" * (len(rows) < data.count)
    method += ", with outliers discounted" * (whole.name == "huber")
    scores = replace(_scores(whole, predictor, rows[tested], process.means), method=method)
    by_lead = None
    if isinstance(predictor.variance, KernelBars):
        leads = days[tested] - np.repeat(cutoffs.days, [each.stop - each.start for each in ahead])
        ratios = _variance_ratios(fit, predictor, observed[tested], process)
        by_lead = ByLead.of(to_days, last, leads, scores, ratios)
    is_series = 0 < _series_count(data, latest, column) <= n_dates
    choice = chosen(duration_text(horizon), given, "A tenth of the span of the dates")
    return Backtest(scores, choice, is_series, is_series or given is not None, by_lead)


def _leading_date(fit: KernelFit, *, is_wanted: bool) -> int | None:
    """Return the column of the date that matters most to the predictions, if any does."""
    data, function = fit.model.likelihood.data, fit.process.solution.function
    inputs, columns = input_codes(data), date_columns(data)
    if not len(columns) or not np.ptp(inputs):
        return int(columns[0]) if len(columns) else None
    effects = [effect_of(function, data, inputs == inputs[column]) for column in columns]
    is_wanted = is_wanted or max(effects) > _MATTERS * effect_of(function, data, inputs >= 0)
    return int(columns[np.argmax(effects)]) if is_wanted else None


def _latest_rows(data: TrainingSet, column: int) -> Sample:
    """Return all the rows if they are few, and otherwise those of the last dates."""
    if data.is_all_sampled:
        return data.sample
    since = np.quantile(data.sample.X[:, column], 1 - len(data.sample) / (2 * data.distinct))
    return data.sampler.draw(MappedRows(data.rows, partial(_since, column, since), data.d))


def _since(column: int, least: float, block: Block) -> Block:
    return block.where(block.X[:, column] >= least)


def _horizon(given: float | None, span: float, step: float) -> float:
    """Return the horizon in days: at least one step, and at most half of the span."""
    if given is not None and given > span / 2 + step:
        warn(
            f"The dates span {duration_text(span)}, so the backtest looks only half of that ahead, "
            f"and not {duration_text(given)}. Forecasts for later dates may err by more.",
            "add earlier rows",
            Remedy("shorten {}", "horizon"),
        )
    return min(max(given or step * round(_AUTOMATIC * span / step), step), (span + step) / 2)


def _thinned(likelihood: Likelihood, to_days: Affine, last: float, window: float) -> Sample:
    """Return as many rows as one quick factor holds, in order of time."""
    data = likelihood.original
    effort = data.resources.effort
    most = effort.screening_rows if isinstance(likelihood, Probit) else _MOST_ROWS
    most = min(most, exact_rows_within(data.resources))

    def recency(rows: Sample) -> Array:
        return np.asarray(window / np.maximum(last - to_days(rows.X)[:, 0], window))

    # A row is kept with the chance min(1, level · recency).
    levels, sample = np.geomspace(most / data.count, 1e6, 300), data.sample
    shares = np.minimum(np.outer(levels, recency(sample)), 1) @ sample.copies / sample.copies.sum()
    level = np.interp(most / data.count, shares, levels) if data.count > most else np.inf

    def is_kept(rows: Sample) -> Array:
        return np.asarray(rows.keys[:, 0] / 2.0**64 <= level * recency(rows))

    rows = data.sampler.gather(data.rows, is_kept)
    rows = rows[: 2 * most]  # Many copies of one row come all together or not at all.
    return replace(rows, groups=None)[np.lexsort((rows.positions, to_days(rows.X)[:, 0]))]


def _in_order(data: TrainingSet) -> Sample:
    """Return every row, unmerged, in the order of their positions."""
    rows = data.sampler.gather(data.rows, lambda block: np.ones(len(block), bool))
    return rows[np.argsort(rows.positions)]


def _forecasts_of(
    rows: Sample, fit: KernelFit, likelihood: Likelihood, cutoffs: Cutoffs, to_days: Affine
) -> Forecasts:
    """Forecast unmerged rows, from a factor in which those with equal inputs are merged."""
    merged = likelihood.data.sample[np.argsort(likelihood.data.sample.positions)]
    ahead, merged_ahead = (cutoffs.ahead(to_days(each.X)[:, 0]) for each in (rows, merged))
    index, places, first = merged.index_of(rows), [], 0
    for own, among in zip(ahead, merged_ahead, strict=True):
        places.append(first + index[own] - among.start)
        first += among.stop - among.start
    process = _process_forecasts(fit, likelihood, merged, merged_ahead)
    return Forecasts(*(each[np.concatenate(places)] for each in process))


def _process_forecasts(
    fit: KernelFit, likelihood: Likelihood, rows: Sample, ahead: list[slice]
) -> Forecasts:
    """Forecast the process. Labels enter as their Gaussian sites of expectation propagation."""
    kernel, trend, ridge = fit.candidate.kernel, fit.model.trend, fit.process.solution.alpha
    if not isinstance(likelihood, Probit):
        posterior = Posterior(trend.added_to(kernel), rows.X, ridge / rows.weights)
        return forecasts(posterior, rows.y, ahead, has_constant=trend.has_constant)
    solver = ExactSolver(replace(likelihood.data, sample=rows), FilterChoice("ridge"), trend)
    cavities, kernel = propagated(solver, kernel, ridge).held_out, with_constant(kernel, trend)
    each = []
    for means, variances, counts in zip(
        *(c.T for c in cavities), for_and_against(rows), strict=True
    ):
        precisions, shifts = matched(Normal(means, variances), counts)
        precisions = np.maximum(precisions, 1e-8)
        posterior = Posterior(kernel, rows.X, ridge / precisions)
        each.append(forecasts(posterior, shifts / precisions, ahead, has_constant=False))
    return Forecasts(np.hstack([process.means for process in each]), each[0].variances)


def _scores(likelihood: Likelihood, predictor: Predictor, rows: Sample, z: Array) -> Scores:
    """Score forecasts of the process against the rows' targets, and keep them in their order."""
    noise, scaling = predictor.noise, predictor.scaling
    means = scaling.outputs(predictor.link(z + noise.lift * noise(rows.X, z) if noise else z))
    means = means if predictor.limits is None else predictor.limits(means)
    if isinstance(likelihood, Probit):
        shares = likelihood.original.scaling.outputs(rows.y).round(12) + 0.0
        weights = rows.weights * (shares @ likelihood.class_weights)
        rows = replace(rows, y=shares, weights=weights)
    scores = likelihood.scores(Validation.of(rows, scaling.targets(means)))
    scores = taken(scores, np.argsort(np.argsort(rows.positions)))  # They came sorted by position.
    return replace(scores, truth=scores.truth.clip(*predictor.bounds))  # Scaling has rounded it.


def _variance_ratios(
    fit: KernelFit, predictor: Predictor, rows: Sample, process: Forecasts
) -> Array:
    """Return each forecast's squared error, over the variance that the error bars would give it."""
    bars = cast(KernelBars, predictor.variance)
    latent = process.variances + fit.process.solution.alpha / rows.weights - bars.noise
    expected = bars.total(rows.X, latent)
    if predictor.noise is not None:
        expected = expected * predictor.noise(rows.X, process.means)
    errors = fit.process.optimism * (rows.y - process.means)  # The kernel has seen these rows.
    return np.asarray((errors**2 / expected.clip(1e-100)).mean(axis=1))


def _series_count(data: TrainingSet, rows: Sample, column: int) -> int:
    """Return how many series are stacked, each with one row for a date, or 0 if it is not so.

    Several series are named by one input, or by all the categories together.
    """
    records = np.where(is_replicated(rows), rows.copies, 1).sum()
    inputs = input_codes(data)
    labels = [(data.labels or ())[each] for each in data.scaling.columns]
    is_category = np.array([bool(label.levels) or label.level is not None for label in labels])
    others = [inputs == each for each in np.unique(inputs) if each != inputs[column]]
    dates = np.unique(rows.X[:, column], return_inverse=True)[1]
    for names in [inputs < 0, is_category, *others]:
        series = np.unique(rows.X[:, names], axis=0, return_inverse=True)[1].ravel()
        n_dates, n_series = dates.max() + 1, series.max() + 1
        pairs = len(np.unique(dates * n_series + series))
        if pairs >= max(_ALONE * records, _FILLED * n_dates * n_series):
            return int(n_series)
    return 0
