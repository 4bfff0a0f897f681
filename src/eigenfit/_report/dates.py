"""Figures along a date: a series beside its predictions, and the trend apart from the cycles."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from eigenfit._report.plots import BLUE, INK, describe, panels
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
