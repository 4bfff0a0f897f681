"""GDP beside its baselines, and the paper's number of steps beside convergence."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import eigenfit
from eigenfit._report.plots import COLOURS, INK, describe, logarithmic, panels
from eigenfit._studies.curves import Claim, Curve, Study, curves, matches, span, sweep
from eigenfit._studies.problems import Problem, algorithm_1, converged, ideal_risk, population


class Setting(NamedTuple):
    d: int
    degree: int
    noise: float

    def __str__(self) -> str:
        return f"d = {self.d}, k = {self.degree}, σ = {self.noise}"


_SETTINGS = Setting(3, 3, 0.5), Setting(5, 2, 0.5), Setting(10, 2, 0.5), Setting(10, 2, 0.1)
_METHODS = (
    "GDP",
    "Gradient descent",
    "Kernel ridge",
    "Harmonic least squares",
    "Population projection",
)
_MULTIPLES = 1, 4, 16, 64, 256
_RATIO = "risk over σ²r/n"


def run(*, quick: bool) -> Study:
    n, seeds = (400, 3) if quick else (1500, 40)
    samples = sweep("GDP and its rivals", partial(_methods, n), _SETTINGS, seeds)
    samples, is_wrong = samples[:-1], samples[-1]
    numbers = np.arange(1, len(_SETTINGS) + 1)
    gdp, descent, ridge, least_squares, extended = methods = curves(
        _RATIO, _METHODS, "setting", numbers, samples
    )
    seeds = min(seeds, 12)  # these curves vary little, and cost the most
    samples = sweep("The paper's steps", partial(_steps, n), _SETTINGS, seeds).swapaxes(0, 2)
    steps = curves(_RATIO, [str(s) for s in _SETTINGS], "steps over n/d^k", _MULTIPLES, samples)

    shortfall = np.array([curve.mean[0] for curve in steps]) / gdp.mean
    as_good = partial(
        matches,
        baseline=least_squares,
        baseline_name="least squares",
        places=list(map(str, _SETTINGS)),
    )
    claims = [
        _beats(gdp, ridge, "GDP beats kernel ridge with the same kernel."),
        _beats(gdp, descent, "GDP beats plain gradient descent, stopped early."),
        as_good("GDP is about as good as least squares on the harmonics.", gdp),
        as_good("The population projection is about as good.", extended),
        Claim(
            "T = n/d^k steps are enough, taking the constant in Theorem 3.1 as 1.",
            "At most twice the converged risk in every setting",
            f"{span(shortfall, '.0f')} times the converged risk",
            bool(np.all(shortfall <= 2)),
        ),
    ]
    setup = (
        f"Every method sees the same {n:,} rows of a polynomial of degree k, and is tuned from "
        "those rows alone. Leave-one-out gives the ridge and the stopping time. The F-test gives "
        f"GDP and least squares their degree; it is wrong in {is_wrong.sum():.0f} of "
        f"{is_wrong.size} trials, which all count. The population projection, eigenfit's "
        "extension, has its automatic width, and the other networks are infinitely wide. On the "
        "right, Algorithm 1 runs as printed, with the true degree. The CSV numbers the settings "
        "from 1."
    )
    figure = _figure(methods, steps)
    return Study("rivals", "GDP and its rivals", setup, claims, [*methods, *steps], figure)


def _methods(n: int, setting: Setting, seed: int) -> list[float]:
    """Return each method's risk over σ²r/n, followed by whether the degree found was wrong."""
    problem = Problem.draw(n, *setting, seed)
    degree = eigenfit.select_degree(problem.X, problem.y).degree
    models = (
        converged(degree),
        eigenfit.SpectralRegressor("ntk", filter="gradient_descent"),
        eigenfit.SpectralRegressor("ntk"),
        eigenfit.HarmonicRegressor(degree, alpha=0),
        population(degree, seed),
    )
    ratios = [problem.risk(model) / ideal_risk(n, *setting) for model in models]
    return [*ratios, degree != setting.degree]


def _steps(n: int, setting: Setting, seed: int) -> list[float]:
    problem, steps = Problem.draw(n, *setting, seed), round(n / setting.d**setting.degree)
    models = [algorithm_1(setting.degree, multiple * steps) for multiple in _MULTIPLES]
    return [problem.risk(model) / ideal_risk(n, *setting) for model in models]


def _beats(gdp: Curve, baseline: Curve, statement: str) -> Claim:
    """Return the claim that GDP's risk is clearly lower than the baseline's in every setting."""
    lead = replace(
        gdp, samples=baseline.samples - gdp.samples
    )  # paired, since they share their rows
    wins, losses = np.sum(lead.mean > 2 * lead.error), np.sum(lead.mean < -2 * lead.error)
    return Claim(
        statement,
        "Lower risk, by two standard errors, in every setting",
        f"{span(gdp.mean / baseline.mean)} times its risk: clearly lower in {wins} of "
        f"{len(_SETTINGS)} settings, and clearly higher in {losses}",
        bool(wins == len(_SETTINGS)),
    )


def _figure(methods: list[Curve], steps: list[Curve]) -> Figure:
    figure, (left, right) = panels(2, height=4.2)
    for place, (curve, colour) in enumerate(zip(methods, COLOURS, strict=False)):
        x = curve.x + 0.17 * (place - 2)
        left.bar(
            x, curve.mean, 0.15, yerr=curve.error, color=colour, ecolor=INK, label=curve.series
        )
    left.set_xticks(methods[0].x, [str(setting).replace(", ", "\n") for setting in _SETTINGS])
    left.grid(visible=False, axis="x")
    left.margins(y=0.45)
    for curve, colour in zip(steps, COLOURS[::-1], strict=False):
        curve.draw(right, colour)
    logarithmic(right, _MULTIPLES)
    for axes in (left, right):
        axes.axhline(1, color=INK, ls="--", lw=1)
    describe(left, "Each method, tuned from the data", "", "Risk over σ²r/n")
    describe(right, "Algorithm 1, run for longer", "Steps, in multiples of T", "Risk over σ²r/n")
    return figure
