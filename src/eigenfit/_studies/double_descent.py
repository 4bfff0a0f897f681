"""Double descent: the effective ridge, its derivative, and the variance and risk across P/N."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import eigenfit
from eigenfit._report.plots import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    describe,
    logarithmic,
    panels,
)
from eigenfit._studies.curves import Claim, Curve, Study, curves, span, sweep
from eigenfit._studies.problems import Problem

_N, _D, _DEGREE, _NOISE, _SCALE, _ALPHA = 80, 5, 2, 0.3, 0.7, 1e-4
_RIDGES = 1e-6, _ALPHA, 0.1
_FEATURES = {"Gaussian features": "gaussian", "Fourier features": "estimator"}


def run(*, quick: bool) -> Study:
    counts = [20, 60, 80, 100, 320] if quick else [10, 20, 40, 56, 68, 80, 92, 112, 160, 320, 640]
    # A claim below is judged in standard errors, which a handful of seeds would not pin down.
    draws, seeds = (12, 12) if quick else (50, 16)
    problem = Problem.draw(_N, _D, _DEGREE, _NOISE, 0, test_rows=150)
    theory = eigenfit.RandomFeatureTheory("rbf", length_scale=_SCALE).fit(problem.X, problem.y)
    X, ratios = problem.X_test, np.array(counts) / _N

    def formula(quantity: str, series: str, method: Callable[..., Any]) -> Curve:
        values = [np.mean(method(X, n_components=P, alpha=_ALPHA)) for P in counts]
        return Curve.exact(quantity, series, "P/N", ratios, values)

    def by_ridge(quantity: str, function: Callable[..., Any]) -> list[Curve]:
        P = np.unique(np.append(np.geomspace(counts[0], counts[-1], 120).round(), _N))
        values = np.array([[function(theory.eigenvalues_, alpha, P)] for alpha in _RIDGES])
        return curves(quantity, [f"α = {alpha:g}" for alpha in _RIDGES], "P/N", P / _N, values)

    samples = sweep("Double descent", partial(_trial, theory, problem, draws), counts, seeds)
    variances = [
        *curves("variance", list(_FEATURES), "P/N", ratios, samples[:, 0]),
        formula("variance", "Predicted", theory.variance),
        formula("variance", "The lower bound", theory.variance_lower_bound),
    ]
    risks = [
        *curves("risk", list(_FEATURES), "P/N", ratios, samples[:, 1]),
        formula("risk", "Predicted", partial(theory.risk, y=problem.target(X))),
    ]
    ridges = by_ridge("effective ridge", eigenfit.effective_ridge)
    derivatives = by_ridge("derivative of the effective ridge", eigenfit.effective_ridge_derivative)
    setup = (
        f"One set of N = {_N} rows at d = {_D} is fitted with P features of the RBF kernel. The "
        f"lower panels are at the ridge α = {_ALPHA}, with {draws * seeds:,} predictors to a "
        "point. The lower bound is the published one; the whole variance is eigenfit's formula."
    )
    claims = _claims(variances, risks, derivatives)
    figure = _figure(ridges, derivatives, variances, risks)
    everything = [*ridges, *derivatives, *variances, *risks]
    return Study("double_descent", "Double descent", setup, claims, everything, figure)


def _trial(
    theory: eigenfit.RandomFeatureTheory, problem: Problem, draws: int, P: int, seed: int
) -> list[list[float]]:
    """Return the variance and the risk, for each kind of feature."""
    X, truth = problem.X_test, problem.target(problem.X_test)
    sample = partial(theory.sample, n_components=P, alpha=_ALPHA, n_draws=draws, random_state=seed)
    samples = [sample(X, features=kind) for kind in _FEATURES.values()]
    return [[drawn.var(axis=0, ddof=1).mean(), np.mean((drawn - truth) ** 2)] for drawn in samples]


def _claims(variances: list[Curve], risks: list[Curve], derivatives: list[Curve]) -> list[Claim]:
    gaussian, _, predicted, bound = variances
    peaks = np.array([curve.x[curve.mean.argmax()] for curve in (gaussian, derivatives[1])])
    heights = [curve.mean.max() for curve in derivatives]

    def follows(statement: str, kind: int) -> Claim:
        variance, risk = variances[kind].mean / predicted.mean, risks[kind].mean / risks[-1].mean
        return Claim(
            statement,
            "Both within 15% at every P",
            f"The variance is {span(variance)} times the prediction, and the risk {span(risk)}",
            bool(np.allclose([variance, risk], 1, rtol=0.15)),
        )

    return [
        Claim(
            "At a tiny ridge, the variance and the effective ridge's derivative peak at P = N.",
            "Both peaks within 10% of P = N",
            f"The variance peaks at P/N = {peaks[0]:.2f}, and the derivative at {peaks[1]:.2f}",
            bool(np.allclose(peaks, 1, rtol=0.1)),
        ),
        Claim(
            "The derivative explodes only as the ridge vanishes.",
            f"A peak over 10 at α = {_RIDGES[0]:g}, and under 3 at α = {_RIDGES[-1]:g}",
            f"Peaks of {heights[0]:.0f} and {heights[-1]:.1f}, from the closed form",
            bool(heights[0] > 10 and heights[-1] < 3),
        ),
        Claim(
            "The published lower bound on the variance holds.",
            "Nowhere three standard errors above the variance of Gaussian features",
            f"It is {span(bound.mean / gaussian.mean, '.0%')} of that variance",
            bool(np.all(bound.mean <= gaussian.mean + 3 * gaussian.error)),
        ),
        follows("The formulas give the variance and the risk of Gaussian features.", 0),
        follows("The same formulas fit Fourier features.", 1),
    ]


def _figure(*quantities: list[Curve]) -> Figure:
    figure, grid = panels(2, 2, height=6.6)
    titles = "The effective ridge", "Its derivative in α", "Variance", "Risk"
    colours = [(PINK, GREEN, AMBER)] * 2 + [(BLUE, ORANGE, INK, GREY)] * 2
    for axes, title, drawn, palette in zip(grid, titles, quantities, colours, strict=True):
        for curve, colour in zip(drawn, palette, strict=False):
            curve.draw(axes, colour, ls="--" if curve.is_exact else "")
        logarithmic(axes, 2.0 ** np.arange(-3, 4))
        describe(axes, title, "Features over rows, P/N", "")
    return figure
