"""Figures along a date: a series, its forecast and their errors, and its trend and cycles."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from eigenfit._report.plots import BLUE, GREY, INK, ORANGE, describe, panels
from eigenfit._report.privacy import GROUP_ROWS, group_means
from eigenfit._tables.calendar import DAY_OF_YEAR, HOUR, MONTH_STARTS, WEEKDAY
from eigenfit._types import Array

_CYCLES: dict[str, tuple[str, Array, Sequence[str]]] = {
    HOUR: ("Through the day", np.arange(0, 24, 6), ("0:00", "6:00", "12:00", "18:00")),
    WEEKDAY: ("Through the week", np.arange(0, 7, 2), ("Mon", "Wed", "Fri", "Sun")),
    DAY_OF_YEAR: ("Through the year", MONTH_STARTS[::3], ("Jan", "Apr", "Jul", "Oct")),
}


def placed(days: Array) -> Array:
    """Return days since 1970 as times, clipped so that an axis stays within the years 1 to 9999."""
    return np.asarray(np.rint(86400 * np.clip(days, -500_000, 2_000_000))).astype("datetime64[s]")


def series(days: Array, truth: Array, predicted: Array, bounds: Sequence[Array]) -> Figure:
    """Draw the predictions by date, and the means of a few measurements at a time.

    The predictions for rows of one date are averaged, and then have no interval.
    """
    centres, measured = group_means(days[:, None], truth)
    _, expected = group_means(days[:, None], np.where(np.isnan(truth), np.nan, predicted))
    days, places, counts = np.unique(days, return_inverse=True, return_counts=True)
    predicted, *bounds = (np.bincount(places, values) / counts for values in (predicted, *bounds))
    figure, (axes,) = panels(1, height=3.2)
    if bounds and counts.max() == 1:
        low, high = bounds
        axes.fill_between(placed(days), low, high, color=BLUE, alpha=0.2, lw=0, label="Interval")
    weight = min(1.4, 30 / len(days) ** 0.5)
    axes.plot(placed(days), predicted, color=BLUE, lw=weight, label="Predicted")
    times, size = placed(centres[:, 0]), 5 * weight
    label = f"Predicted: the mean of about {GROUP_ROWS} rows"
    axes.plot(times, expected, "o", color=BLUE, mfc="none", ms=size, mew=weight / 2, label=label)
    label = "Measured: the mean of the same rows"
    axes.plot(times, measured, ".", color=INK, ms=size, label=label)
    _along_dates(axes, 9)
    quantity = "Value" if counts.max() == 1 else "Mean of each date's rows"
    describe(axes, "Measured and predicted", "", quantity)
    return figure


def forecast(
    measured: Sequence[Array],
    tested: Sequence[Array],
    future: Sequence[Array],
    shifts: Sequence[datetime],
) -> Figure:
    """Draw the means of a few measurements at a time, the backtest, and the forecast.

    Each starts with its days and its values. The backtest goes on with its predictions, and the
    forecast with the ends of its interval, if it has one.
    """
    figure, (axes,) = panels(1, height=3.4)
    is_earlier = measured[0] < tested[0].min()
    earlier, later = _date_means(*(each[is_earlier] for each in measured)), _date_means(*tested)
    centres, means = np.hstack([earlier, later[:2]])
    label = f"Measured: the mean of {GROUP_ROWS} rows or more"
    axes.plot(placed(centres), means, ".-", color=INK, ms=4, lw=0.6, label=label)
    label = "Backtest: the mean for the same rows"
    axes.plot(placed(later[0]), later[2], color=ORANGE, lw=1.2, label=label)
    days, predicted, *bounds = future
    axes.plot(placed(days), predicted, color=BLUE, lw=1.2, label="Forecast")
    if bounds:
        axes.fill_between(placed(days), bounds[0], bounds[1], color=BLUE, alpha=0.2, lw=0)
    for k, time in enumerate(np.array(shifts, "datetime64[s]")):
        axes.axvline(time, color=GREY, ls="--", lw=1, label=None if k else "Shift in level")
    _along_dates(axes, 9)
    describe(axes, "The series and its forecast", "", "Value")
    return figure


def _date_means(days: Array, *values: Array) -> Array:
    """Return the means of the days and the values, in runs of whole dates that have enough rows."""
    columns = np.array([days, *values])[:, np.isfinite(values[0])]
    columns, means, start = columns[:, np.argsort(columns[0])], [], 0
    while start + GROUP_ROWS <= columns.shape[1]:
        stop = int(np.searchsorted(columns[0], columns[0, start + GROUP_ROWS - 1], "right"))
        means.append(columns[:, start:stop].mean(axis=1))
        start = stop
    return np.reshape(means, (-1, len(columns))).T


def errors_by_lead(leads: Array, errors: Array, gap_error: float) -> Figure:
    """Draw the backtest's RMSE by the days since its cut-off, above that of filling in one row."""
    figure, (axes,) = panels(1, height=2.6)
    unit, size = ("Hours", 24) if leads[-1] < 3 else ("Days", 1)
    axes.plot(size * leads, errors, color=BLUE, marker="o", markersize=3, label="In a forecast")
    axes.axhline(gap_error, color=GREY, ls="--", lw=1, label="Between known dates")
    axes.set_ylim(0, 1.1 * max(errors.max(), gap_error) or 1)
    describe(axes, "Error by horizon", f"{unit} ahead", "RMSE")
    return figure


def trend_and_cycles(curves: dict[str | None, tuple[Array, Array]]) -> Figure:
    """Draw the mean prediction along the date itself, whose key is None, and along each cycle."""
    figure, every = panels(len(curves), height=2.6, share_y=True)
    for axes, (cycle, (grid, means)) in zip(every, curves.items(), strict=True):
        axes.plot(grid if cycle else placed(grid), means, color=BLUE, marker="o", markersize=3)
        title = "Trend"
        if cycle is None:
            _along_dates(axes, 5)
        else:
            title, ticks, names = _CYCLES[cycle]
            axes.set_xticks(ticks, names)
        describe(axes, title, "", "" if cycle else "Mean prediction")
    return figure


def _along_dates(axes: Axes, most_ticks: int) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=most_ticks)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    formatter = ConciseDateFormatter(locator, usetex=False)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(formatter)
