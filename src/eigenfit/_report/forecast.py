"""The section on time: a series, its forecast, its error by horizon, its cycles and its shifts."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from eigenfit._estimators.base import Regressor, fitted_of, has_error_bars, predict_rows
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.intervals import Quantiles
from eigenfit._messages import spelled
from eigenfit._report import dates
from eigenfit._report.given_rows import GivenRows
from eigenfit._report.page import Block, Picture
from eigenfit._report.plots import png
from eigenfit._report.privacy import once_each
from eigenfit._report.sections import leading_date
from eigenfit._tables.encoder import encoded_alone
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array
from eigenfit._validation.backtest import usual_step
from eigenfit._validation.horizon import duration_text
from eigenfit._validation.widening import ByLead

_FUTURE_DATES, _LATEST_ROWS = 400, 20  # the most that a forecast is drawn at, and averaged over


def over_time(
    model: Regressor, sample: GivenRows, name: str, bounds: list[Array], coverage: float
) -> Iterator[Block]:
    """Yield the blocks on the first target, if a date matters. `bounds` are the rows' intervals."""
    fitted = fitted_of(model)
    by_lead = fitted.predictor.widening.by_lead if fitted.predictor.widening else None
    column = fitted.predictor.scaling.columns[by_lead.column] if by_lead else leading_date(model)
    if column is None:
        return
    scores, days, truth = once_each(fitted.scores), sample.X[:, column], sample.truth[:, 0]
    if sample.validated_X is None:
        yield "These are the rows given to this report. Any after the training rows are forecasts."
        figure = dates.series(days, truth, sample.predicted[:, 0], [b[:, 0] for b in bounds])
    elif by_lead is None or fitted.cv_kind != "forecast":
        yield "Each training row is predicted here from the rows before and after it."
        figure = dates.series(
            sample.validated_X[:, column], scores.truth[:, 0], scores.held_out[:, 0], []
        )
    else:
        future = _forecast(model, sample, by_lead, coverage)
        yield "The backtest shows the latest rows as they were forecast a horizon earlier."
        if len(future) > 2:
            yield f"The band is the {coverage:.0%} interval of the forecast."
        elif len(cast(Preparation, fitted.preparation).inputs) > 1:
            yield "The forecast is a mean, with the other inputs as they were in the last rows."
        tested = sample.validated_X[:, column], scores.truth[:, 0], scores.held_out[:, 0]
        figure = dates.forecast((days, truth), tested, future, _found(fitted, "shifts"))
    yield Picture(png(figure), f"Measurements and predictions of {name}, by date")
    yield from _cycles_and_shifts(fitted)
    if by_lead is not None:
        yield (
            f"The backtest forecast up to {fitted.choices['horizon'].value} ahead from earlier "
            "dates. Intervals after the last date are widened wherever its errors call for that."
        )
        figure = dates.errors_by_lead(by_lead.leads, by_lead.errors, fitted.cv_scores["rows"])
        yield Picture(png(figure), "The error of a forecast, by how far ahead it is")


def _forecast(model: Regressor, sample: GivenRows, by_lead: ByLead, coverage: float) -> list[Array]:
    """Return later dates and their forecasts, with intervals if the date is the only input."""
    fitted = fitted_of(model)
    preparation, scaling = cast(Preparation, fitted.preparation), fitted.predictor.scaling
    column = scaling.columns[by_lead.column]
    days, index = sample.X[:, column], preparation.input_index[column]
    last = scaling.x_centre[by_lead.column] + by_lead.unit * by_lead.last
    step = usual_step(days) if np.ptp(days) else by_lead.leads[0]
    step *= np.ceil(by_lead.leads[-1] / step / _FUTURE_DATES)
    future = last + step * np.arange(1, max(np.ceil(by_lead.leads[-1] / step), 2) + 1)
    is_own = preparation.input_index == index
    latest = sample.X[np.argsort(days)[-1 if is_own.all() else -_LATEST_ROWS :]]
    X = np.tile(latest, (len(future), 1))
    X[:, is_own] = np.repeat(encoded_alone(preparation.inputs[index], future), len(latest), axis=0)
    curves = [future, predict_rows(model, X).reshape(len(future), len(latest), -1)[..., 0].mean(1)]
    if is_own.all() and has_error_bars(model):
        ends = np.split(Quantiles(model, coverage=coverage)(X), 4, axis=1)[2:]
        curves += [end[:, 0] for end in ends]
    return curves


def _cycles_and_shifts(fitted: Fitted) -> Iterator[str]:
    if cycles := _found(fitted, "cycles"):
        yield f"It repeats every {', and every '.join(map(duration_text, cycles))}."
    if shifts := _found(fitted, "shifts"):
        yield f"Its level shifts at {', and at '.join(map(spelled, shifts))}."


def _found(fitted: Fitted, name: str) -> tuple[Any, ...]:
    return tuple(fitted.choices[name].value) if name in fitted.choices else ()
