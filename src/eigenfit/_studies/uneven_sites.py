"""Sites that crowd to one side, where the paper assumes uniform ones."""

from functools import partial

import eigenfit
from eigenfit._report.plots import COLOURS, INK, describe, mark, panels
from eigenfit._studies.curves import Study, curves, matches, sweep
from eigenfit._studies.problems import Problem, converged, expecting, ideal_risk, population

_D, _DEGREE, _NOISE, _WIDTH = 4, 2, 0.1, 8192
_SERIES = "Harmonics", f"GDP, width {_WIDTH:,}", "GDP, infinite width", "Population projection"


def run(*, quick: bool) -> Study:
    n, seeds, shifts = (200, 3, [0, 2.0]) if quick else (800, 20, [0, 0.5, 1, 1.5, 2])
    samples = sweep("Uneven sites", partial(_trial, n), shifts, seeds)
    harmonics, _, limit, extended = measured = curves(
        "risk over σ²r/n", _SERIES, "shift", shifts, samples
    )

    figure, (axes,) = panels(1)
    for curve, colour in zip(measured, COLOURS, strict=False):
        curve.draw(axes, colour)
    axes.axhline(1, color=INK, ls="--", lw=1)
    axes.set(yscale="log", xticks=shifts)
    mark(axes.yaxis, [1, 2, 5, 10, 20, 50, 100])
    describe(axes, f"Risk as the sites crowd together, at n = {n}", "Shift", "Risk over σ²r/n")

    places = [f"a shift of {shift:g}" for shift in shifts]
    as_good = partial(matches, baseline=harmonics, baseline_name="harmonics", places=places)
    claims = [
        as_good("At infinite width, GDP copes with uneven sites.", limit),
        as_good("The population projection copes with them.", extended),
    ]
    setup = (
        f"Sites are the directions of a standard normal in {_D} coordinates, whose centre is "
        f"shifted along the first. The target has degree {_DEGREE} and noise σ = {_NOISE}, and "
        "the risk is taken at new sites of the same kind. The NTK's top eigenvectors at such sites "
        "no longer span the harmonics. The population projection, eigenfit's extension, does not "
        "use them."
    )
    return Study("uneven_sites", "Uneven sites", setup, claims, measured, figure)


def _trial(n: int, shift: float, seed: int) -> list[float]:
    problem = Problem.draw(n, _D, _DEGREE, _NOISE, seed).shifted(shift, seed)
    models = (
        eigenfit.HarmonicRegressor(_DEGREE),
        converged(_DEGREE, _WIDTH, seed),
        converged(_DEGREE),
        population(_DEGREE, seed),
    )
    with expecting("The sites cover"):
        return [problem.risk(model) / ideal_risk(n, _D, _DEGREE, _NOISE) for model in models]
