"""Figures in one style, made without pyplot and without Matplotlib's global settings.

No text of the user's is ever drawn. Names go in the page around a figure, where the browser has
a font for every script and a dollar sign is not mathematics.
"""

import io
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
    ScalarFormatter,
)

from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._report.privacy import GROUP_ROWS, groups_of
from eigenfit._types import Array

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, PINK, AMBER, SKY = COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
INK, GREY, _GRID = "#1f2933", "#7b8794", "#e8ebee"
_WIDTH, _DOTS_PER_INCH = 10, 120


def panels(
    columns: int, rows: int = 1, *, height: float = 3.8, share_y: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as the page and `height` inches tall, and its panels in order."""
    figure = _figure(height)
    grid = figure.subplots(rows, columns, squeeze=False, sharey="row" if share_y else False)
    return figure, [_styled(axes) for axes in grid.flat]


def mosaic(names: list[list[str]], heights: list[float]) -> tuple[Figure, dict[str, Axes]]:
    """Return a figure and its panels by name. A repeated name spans places, and "." is a gap."""
    figure = _figure(sum(heights))
    grid = figure.subplot_mosaic(cast(Any, names), height_ratios=heights)
    return figure, {name: _styled(axes) for name, axes in grid.items()}


def _figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained", facecolor="white")


def _styled(axes: Axes) -> Axes:
    axes.set(facecolor="white", axisbelow=True)
    axes.grid(visible=True, color=_GRID)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(GREY)
    axes.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
    return axes


def describe(axes: Axes, title: str, x: str, y: str, *, legend: bool = True) -> None:
    """Title a panel and its axes, and add a legend of whatever has a label."""
    axes.set_title(title, loc="left", color=INK, fontsize=10.5, fontweight="bold")
    axes.set_xlabel(x, color=INK, fontsize=10)
    axes.set_ylabel(y, color=INK, fontsize=10)
    if legend and axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8.5, labelcolor=INK, facecolor="white", edgecolor="none")


def mark(axis: Axis, values: Iterable[float]) -> None:
    """Tick these values only, as plain numbers, which a short logarithmic axis needs."""
    axis.set_major_locator(FixedLocator(list(values)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.8g}"))
    axis.set_minor_locator(NullLocator())


def logarithmic(axes: Axes, x_ticks: Iterable[float]) -> None:
    """Put a finished panel on logarithmic axes, with plain numbers wherever they stay short."""
    axes.loglog()
    mark(axes.xaxis, x_ticks)
    low, high = axes.get_ylim()
    if high < 1000 * low:
        mark(axes.yaxis, LogLocator(subs=(1, 2, 5)).tick_values(low, high))


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    # The labels are not TeX, whatever the user's settings say, and it may not be installed.
    for text in figure.findobj(Text):
        text.set_usetex(False)
    for formatter in (axis.get_major_formatter() for axis in figure.findobj(Axis)):
        if isinstance(formatter, ScalarFormatter):
            formatter.set_usetex(False)
    with rc_context({"text.usetex": False}):
        figure.savefig(
            buffer,
            format="png",
            dpi=_DOTS_PER_INCH,
            facecolor="white",
            metadata={"Software": "eigenfit"},
        )
    return buffer.getvalue()


_BANDS = 20
_BINS = 41  # odd, so that one is centred on zero
_MARKED_POINTS = 100  # a longer curve is drawn without markers
_SMALLEST_P_VALUE = 1e-30


def errors(truth: Array, held_out: Array, *, is_log: bool = False) -> Figure:
    """Draw one target's measurements and errors in bands of held-out prediction, and a histogram.

    A log target's errors are ratios, on logarithmic axes, unless it has zeros.
    """
    finite = np.isfinite(held_out) & np.isfinite(truth)
    truth, held_out = truth[finite], held_out[finite]
    is_log = is_log and len(truth) > 0 and min(truth.min(), held_out.min()) > 0
    residuals = truth / held_out if is_log else truth - held_out
    name = "Measured / predicted" if is_log else "Measured − predicted"
    figure, (agreement, trend, spread) = panels(3, height=3.4)
    centres = _draw_bands(agreement, held_out, truth, is_log=is_log)
    agreement.plot(centres, centres, color=INK, lw=1)
    describe(agreement, "Measured against predicted", "Held-out prediction", "Measured")
    _draw_bands(trend, held_out, residuals, is_log=is_log)
    trend.axhline(int(is_log), color=INK, lw=1)
    describe(trend, "Errors", "Held-out prediction", name)
    reach = np.abs(np.log(residuals) if is_log else residuals).max(initial=0) or 1
    edges = np.linspace(-reach, reach, _BINS + 1)
    spread.hist(residuals, (np.exp(edges) if is_log else edges).tolist(), color=BLUE)
    describe(spread, "Spread of the errors", name, "Rows")
    for axes in (agreement, trend, spread):
        axes.locator_params(nbins=5)
    if is_log:
        agreement.loglog()
        trend.loglog()
        spread.semilogx()
        for axis in (agreement.xaxis, agreement.yaxis, trend.xaxis, trend.yaxis, spread.xaxis):
            _mark_logarithmic(axis)
    return figure


def _mark_logarithmic(axis: Axis) -> None:
    """Tick a logarithmic axis with a few plain numbers, however many powers of ten it spans."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 3) if high > 30 * low else (1, 2, 5)
    locator = (
        LogLocator(subs=steps, numticks=6) if high > 8 * low else MaxNLocator(5, steps=(1, 2, 5))
    )
    mark(axis, [tick for tick in locator.tick_values(low, high) if low <= tick <= high])


def spectrum(eigenvalues: Array, passed: Array) -> Figure:
    """Draw positive eigenvalues, largest first, and the share of each that the filter passes."""
    figure, (axes,) = panels(1, height=3.4)
    order = np.arange(1, len(eigenvalues) + 1)
    axes.loglog(order, eigenvalues, color=BLUE, marker=_marker(order), markersize=4)
    describe(axes, "Eigenvalues, and the filter on them", "Direction, largest first", "")
    axes.set_ylabel("Eigenvalue of K / n", color=BLUE)
    over = axes.twinx()
    over.fill_between(order, passed, color=ORANGE, alpha=0.08, lw=0)
    over.plot(order, passed, color=ORANGE, marker=_marker(order), markersize=3)
    over.set_ylim(0, 1.05 * passed.max(initial=1))
    over.set_ylabel("Share that the filter passes", color=ORANGE)
    over.yaxis.set_major_formatter(PercentFormatter(1))
    over.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    over.spines[:].set_visible(False)
    over.grid(visible=False)
    return figure


def degree_evidence(selection: DegreeSelection) -> Figure:
    figure, (axes,) = panels(1, height=3.2)
    degrees, p_values = np.arange(1, selection.max_degree + 1), selection.p_values[1:]
    evidence = -np.log10(np.maximum(p_values, _SMALLEST_P_VALUE))
    significant = p_values < selection.threshold
    for which, colour, label in ((significant, BLUE, "Passed"), (~significant, GREY, "Failed")):
        if which.any():
            axes.bar(degrees[which], evidence[which], color=colour, label=label)
    axes.axhline(-np.log10(selection.threshold), color=ORANGE, ls="--", lw=1.2, label="Threshold")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    cap = -np.log10(_SMALLEST_P_VALUE)
    describe(axes, "Evidence for each degree", "Degree", f"−log₁₀ p, capped at {cap:.0f}")
    return figure


def power(signal: Array, noise: Array) -> Figure:
    figure, (axes,) = panels(1, height=3.4)
    degrees = np.arange(len(signal))
    for values, colour, label in ((signal, BLUE, "Fitted"), (noise, ORANGE, "Noise")):
        axes.plot(degrees, values, color=colour, marker=_marker(degrees), markersize=4, label=label)
    if signal.any():
        axes.set_yscale("log", nonpositive="mask")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    describe(axes, "Power by degree", "Degree", "Mean square, in the target's units²")
    return figure


def losses(loss_curve: Array) -> Figure:
    steps = np.arange(1, len(loss_curve) + 1)
    figure, (axes,) = panels(1, height=3.0)
    axes.plot(steps, loss_curve, color=BLUE, marker=_marker(steps), markersize=4)
    if 0 < 20 * loss_curve.min() < loss_curve.max():
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    describe(axes, "Training loss", "Step", "Half the mean squared error")
    return figure


def _draw_bands(axes: Axes, x: Array, y: Array, *, is_log: bool) -> Array:
    """Draw the mean of y, ± one standard deviation, in bands of x. Return each band's mean x."""
    bands = groups_of(x[:, None], max(GROUP_ROWS, len(x) // _BANDS))
    x, y = np.log([x, y]) if is_log else (x, y)
    moments = [(x[rows].mean(), y[rows].mean(), y[rows].std()) for rows in bands]
    centres, means, stds = np.reshape(moments, (-1, 3)).T
    marks = np.array([centres, means - stds, means, means + stds])
    centres, low, means, high = np.exp(marks) if is_log else marks
    axes.vlines(centres, low, high, color=BLUE, alpha=0.5, lw=2)
    axes.plot(centres, means, "o", color=BLUE, markersize=4)
    return np.asarray(centres)


def _marker(points: Array) -> str:
    return "o" if len(points) <= _MARKED_POINTS else ""
