"""The mean and spread of random-feature predictors on six points of a sinusoid."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

import eigenfit
from eigenfit._report.plots import BLUE, INK, ORANGE, describe, panels
from eigenfit._studies.curves import Claim, Curve, Study, span, sweep
from eigenfit._types import Array

_KERNELS = {"rbf": "RBF", "matern52": "Matérn 5/2", "laplace": "Laplace"}
_COUNTS = 2, 6, 20, 200
_SITES = np.linspace(0.5, 2 * np.pi - 0.5, 6)
_GRID = np.linspace(0, 2 * np.pi, 73)
_ALPHA = 0.01


@dataclass(frozen=True)
class Panel:
    """One kernel and one number of features."""

    mean: Curve
    spread: Curve
    predicted_mean: Curve
    predicted_spread: Curve

    def draw(self, axes: Axes) -> None:
        mean, predicted = self.mean.mean, self.predicted_mean.mean
        band = mean - self.spread.mean, mean + self.spread.mean
        axes.fill_between(_GRID, *band, color=BLUE, alpha=0.2, lw=0, label="± 1 standard deviation")
        axes.plot(_GRID, mean, color=BLUE, label="Mean of the draws")
        self.predicted_mean.draw(axes, INK, lw=0.9, label="Both, as predicted")
        for side in (-1, 1):
            axes.plot(_GRID, predicted + side * self.predicted_spread.mean, "--", color=INK, lw=0.6)
        axes.plot(_SITES, np.sin(_SITES), "o", color=ORANGE, ms=4, label="Training points")
        axes.set_ylim(-2, 2)


def run(*, quick: bool) -> Study:
    draws, seeds = (100, 3) if quick else (500, 10)
    table = [_panels(kernel, draws, seeds) for kernel in _KERNELS]
    every = [panel for row in table for panel in row]
    figure, grid = panels(len(_COUNTS), len(_KERNELS), height=6.4, share_y=True)
    for place, (axes, panel) in enumerate(zip(grid, every, strict=True)):
        panel.draw(axes)
        row, column = divmod(place, len(_COUNTS))
        title = "" if row else f"P = {_COUNTS[column]}"
        describe(axes, title, "", "" if column else list(_KERNELS.values())[row], legend=False)
    key = grid[0].get_legend_handles_labels()
    figure.legend(*key, loc="outside lower center", ncols=4, frameon=False, labelcolor=INK)

    gaps = np.array([[_rms(p.mean.mean - p.predicted_mean.mean) for p in row] for row in table])
    spreads = np.array([[_rms(panel.spread.mean) for panel in row] for row in table])
    threshold = _COUNTS.index(len(_SITES))
    remaining = spreads[:, threshold:] / spreads[:, [threshold]]
    claims = [
        Claim(
            "The mean predictor is kernel ridge at the effective ridge, even for small P.",
            "Within 0.1, in root mean square, in every panel",
            f"At most {gaps.max():.3f} apart, and {gaps[:, -1].max():.3f} at P = {_COUNTS[-1]}",
            bool(gaps.max() <= 0.1),
        ),
        Claim(
            "Past P = N the spread fades, so that a single predictor nears kernel ridge.",
            f"For each kernel it falls at every step, to under a fifth by P = {_COUNTS[-1]}",
            f"{span(remaining[:, -1], '.0%')} of the spread at P = {len(_SITES)} remains",
            bool(np.all(np.diff(remaining) < 0) and np.all(remaining[:, -1] < 0.2)),
        ),
    ]
    setup = (
        f"Each panel sums up {draws * seeds:,} predictors, each trained on P Gaussian features "
        f"with the ridge α = {_ALPHA}. The band is the spread of the predictors themselves; the "
        "standard errors of its centre and its width are in the CSV."
    )
    everything = [curve for panel in every for curve in vars(panel).values()]
    return Study("sinusoid", "Six points of a sinusoid", setup, claims, everything, figure)


def _panels(kernel: str, draws: int, seeds: int) -> list[Panel]:
    theory = eigenfit.RandomFeatureTheory(kernel).fit(_SITES[:, None], np.sin(_SITES))
    X = _GRID[:, None]

    def moments(P: int, seed: int) -> list[Array]:
        drawn = theory.sample(X, n_components=P, alpha=_ALPHA, n_draws=draws, random_state=seed)
        return [drawn.mean(axis=0), drawn.std(axis=0, ddof=1)]

    def panel(P: int, means: Array, spreads: Array) -> Panel:
        series = f"{_KERNELS[kernel]}, P = {P}"
        mean = theory.mean(X, n_components=P, alpha=_ALPHA)
        spread = np.sqrt(theory.variance(X, n_components=P, alpha=_ALPHA))
        return Panel(
            Curve("mean", series, "x", _GRID, means),
            Curve("standard deviation", series, "x", _GRID, spreads),
            Curve.exact("predicted mean", series, "x", _GRID, mean),
            Curve.exact("predicted standard deviation", series, "x", _GRID, spread),
        )

    means, spreads = sweep(f"A sinusoid, by {_KERNELS[kernel]}", moments, _COUNTS, seeds)
    return [panel(P, means[..., i].T, spreads[..., i].T) for i, P in enumerate(_COUNTS)]


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
