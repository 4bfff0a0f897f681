"""Risk against the number of rows and the dimension (Theorem 3.1)."""

import numpy as np

from eigenfit._report.plots import BLUE, GREEN, INK, ORANGE, describe, logarithmic, panels
from eigenfit._studies.curves import Claim, Curve, Study, curves, span, sweep
from eigenfit._studies.problems import Problem, converged, ideal_risk, population

_D, _DEGREE, _NOISE, _WIDTH = 5, 2, 0.5, 2048
_SERIES = "Infinite width", f"Width {_WIDTH:,}", "Population projection"


def run(*, quick: bool) -> Study:
    sizes = [125, 250, 500, 1000] if quick else [250, 500, 1000, 2000, 4000, 8000]
    dimensions = [4, 6, 8] if quick else [3, 4, 6, 8, 12, 16]
    rows, seeds = (500, 8) if quick else (2000, 60)
    samples = sweep("Risk against n", lambda n, seed: _risks(n, _D, seed), sizes, seeds)
    limit, finite, extended = by_n = curves("risk", _SERIES, "n", sizes, samples)
    samples = sweep("Risk against d", lambda d, seed: _risks(rows, d, seed), dimensions, seeds // 2)
    by_d = curves("risk", _SERIES, "d", dimensions, samples)
    ideal_by_n = _ideal("n", sizes, [(n, _D) for n in sizes])
    ideal_by_d = _ideal("d", dimensions, [(rows, d) for d in dimensions])

    figure, (left, right) = panels(2)
    for axes, measured, ideal in ((left, by_n, ideal_by_n), (right, by_d, ideal_by_d)):
        ideal.draw(axes, INK)
        for curve, colour in zip(measured, (BLUE, ORANGE, GREEN), strict=True):
            slope = f", slope {curve.slope}" if axes is left else ""
            curve.draw(axes, colour, label=curve.series + slope)
        logarithmic(axes, ideal.x)
    describe(left, f"Risk against the number of rows, at d = {_D}", "Rows, n", "Risk")
    describe(right, f"Risk against the dimension, at n = {rows:,}", "Coordinates, d", "Risk")

    ratios, finite_ratios = by_d[0].mean / ideal_by_d.mean, finite.mean / limit.mean
    widened_ratios = np.append(extended.mean / limit.mean, by_d[2].mean / by_d[0].mean)
    claims = [
        Claim(
            "Risk falls as 1/n at infinite width (Theorem 3.1).",
            "A slope between −1.15 and −0.85",
            f"Slope {limit.slope}; risk is {span(limit.mean / ideal_by_n.mean)} times σ²r/n",
            -1.15 <= limit.slope.value <= -0.85,
        ),
        Claim(
            "Risk grows with d as σ²r/n does (Theorem 3.1).",
            "Within a factor of 2 at every d, at infinite width",
            f"{span(ratios)} times σ²r/n, for d from {dimensions[0]} to {dimensions[-1]}",
            bool(np.all((ratios > 0.5) & (ratios < 2))),
        ),
        Claim(
            f"A width of {_WIDTH:,}, far below what equation 10 asks, is enough for that risk.",
            "At most 1.25 times the risk at infinite width, at every n",
            f"{finite_ratios[0]:.2f} times that risk at n = {sizes[0]} and {finite_ratios[-1]:.2f} "
            f"at {sizes[-1]:,}; slope {finite.slope}",
            bool(np.all(finite_ratios <= 1.25)),
        ),
        Claim(
            "The population projection, at its automatic width, has that risk.",
            "At most 1.25 times the risk at infinite width, at every n and d",
            f"{span(widened_ratios)} times that risk; slope {extended.slope}",
            bool(np.all(widened_ratios <= 1.25)),
        ),
    ]
    setup = (
        f"GDP is trained to convergence on a polynomial of degree {_DEGREE}, with equal energy in "
        f"each degree and noise σ = {_NOISE}. Least squares on the true basis would score about "
        "σ²r/n. A fixed width adds an error that more rows do not remove. The population "
        "projection is eigenfit's extension, and its width grows with the rows."
    )
    everything = [*by_n, ideal_by_n, *by_d, ideal_by_d]
    return Study("risk", "The rate of the risk", setup, claims, everything, figure)


def _risks(n: int, d: int, seed: int) -> list[float]:
    problem = Problem.draw(n, d, _DEGREE, _NOISE, seed)
    models = converged(_DEGREE), converged(_DEGREE, _WIDTH, seed), population(_DEGREE, seed)
    return [problem.risk(model) for model in models]


def _ideal(variable: str, x: list[int], shapes: list[tuple[int, int]]) -> Curve:
    risks = [ideal_risk(n, d, _DEGREE, _NOISE) for n, d in shapes]
    return Curve.exact("risk", "σ²r/n", variable, x, risks)
