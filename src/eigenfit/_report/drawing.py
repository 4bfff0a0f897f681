"""Figures in one style, made without pyplot and without Matplotlib's global settings.

No text of the user's is ever drawn. Names go in the page around a figure, where the browser has
a font for every script and a dollar sign is not mathematics.
"""

import io
from collections.abc import Iterable
from typing import Any, cast

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullLocator, ScalarFormatter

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
    """A figure as wide as the page, and its panels in reading order. `height` is in inches."""
    figure = _figure(height)
    grid = figure.subplots(rows, columns, squeeze=False, sharey="row" if share_y else False)
    return figure, [_styled(axes) for axes in grid.flat]


def mosaic(names: list[list[str]], heights: list[float]) -> tuple[Figure, dict[str, Axes]]:
    """The same with named panels. One that is named twice spans both places, and "." is a gap."""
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
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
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
            buffer, format="png", dpi=_DOTS_PER_INCH, facecolor="white", metadata={"Software": None}
        )
    return buffer.getvalue()
