"""The figures of a fit: its errors, its spectrum, its degree and its training."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._report.drawing import BLUE, GREY, INK, ORANGE, describe, panels
from eigenfit._types import Array

_BINS = 41  # odd, so that one is centred on zero
_MARKED_POINTS = 100  # a longer curve is drawn without markers
_SMALLEST_P_VALUE = 1e-30


def errors(truth: Array, held_out: Array) -> Figure:
    """Held-out predictions of one target against the truth, and their residuals."""
    finite = np.isfinite(held_out)
    truth, held_out = truth[finite], held_out[finite]
    residuals = truth - held_out
    figure, (agreement, trend, spread) = panels(3, height=3.4)
    _cloud(agreement, truth, held_out)
    agreement.axline((np.median(truth),) * 2 if len(truth) else (0, 0), slope=1, color=INK, lw=1)
    describe(agreement, "Predicted against measured", "Measured", "Held-out prediction")
    _cloud(trend, held_out, residuals)
    trend.axhline(0, color=INK, lw=1)
    describe(trend, "Residuals", "Held-out prediction", "Measured − predicted")
    reach = np.abs(residuals).max(initial=0) or 1
    spread.hist(residuals, _BINS, range=(-reach, reach), color=BLUE)
    describe(spread, "Spread of the residuals", "Measured − predicted", "Rows")
    for axes in (agreement, trend, spread):
        axes.locator_params(nbins=5)
    return figure


def spectrum(eigenvalues: Array, passed: Array) -> Figure:
    """Positive eigenvalues, largest first, and the share of each that the filter passes."""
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


def _cloud(axes: Axes, x: Array, y: Array) -> None:
    few = len(x) <= _MARKED_POINTS
    axes.scatter(x, y, s=18 if few else 6, color=BLUE, alpha=0.8 if few else 0.35, linewidths=0)


def _marker(points: Array) -> str:
    return "o" if len(points) <= _MARKED_POINTS else ""
