"""Risk against the step: what the projection and preconditioning each change in training."""

from functools import partial

import numpy as np

import eigenfit
from eigenfit._report.plots import COLOURS, INK, describe, logarithmic, panels
from eigenfit._studies.curves import Claim, Curve, Study, curves, sweep
from eigenfit._studies.problems import Problem, algorithm_1, converged, ideal_risk, population
from eigenfit._types import Array

_D, _DEGREE, _NOISE = 5, 2, 0.5
_SERIES = "Algorithm 1", "Plain gradient descent", "Preconditioned GDP", "Population projection"


def run(*, quick: bool) -> Study:
    n, seeds, decades = (150, 3, 3.5) if quick else (500, 10, 4)
    steps = np.unique(np.logspace(0, decades, int(6 * decades) + 1).round().astype(int))
    samples = sweep("Risk at each step", partial(_trial, steps), [n], seeds)[..., 0]
    literal, plain, preconditioned, extended = measured = curves(
        "risk over σ²r/n", _SERIES, "step", steps, samples.swapaxes(1, 2)
    )

    figure, (axes,) = panels(1)
    literal.draw(axes, COLOURS[0], lw=4, ms=7)  # plain descent would hide it
    for curve, colour in zip(measured[1:], COLOURS[1:], strict=False):
        curve.draw(axes, colour)
    axes.axhline(1, color=INK, ls="--", lw=1)
    logarithmic(axes, 10 ** np.arange(int(decades) + 1))
    describe(axes, f"Risk during training, at n = {n}", "Step", "Risk over σ²r/n")

    arrivals = [_arrival(curve) for curve in (literal, preconditioned, extended)]
    claims = [
        _needs_no_stopping(literal, "With the projection, training needs no early stopping."),
        _needs_no_stopping(plain, "Plain gradient descent needs none either."),
        Claim(
            "Preconditioning saves most of the steps.",
            "Within 10% of the final risk in under a tenth of Algorithm 1's steps",
            f"Algorithm 1 is there by step {arrivals[0]:,}, preconditioned GDP by step "
            f"{arrivals[1]}, and the population projection by step {arrivals[2]}",
            max(arrivals[1:]) < arrivals[0] / 10,
        ),
    ]
    setup = (
        f"A polynomial of degree {_DEGREE} at d = {_D}, with noise σ = {_NOISE}. The population "
        "projection, eigenfit's extension, has its automatic width, and the other networks are "
        "infinitely wide. A run that has converged keeps its last risk."
    )
    return Study("steps", "Risk at each step", setup, claims, measured, figure)


def _trial(steps: Array, n: int, seed: int) -> list[list[float]]:
    problem, last = Problem.draw(n, _D, _DEGREE, _NOISE, seed), int(steps[-1])
    models = (
        algorithm_1(_DEGREE, last),
        algorithm_1(_DEGREE, last).set_params(projection=None),
        converged(_DEGREE),
        population(_DEGREE, seed),
    )
    floor = ideal_risk(n, _D, _DEGREE, _NOISE)
    return [[risk / floor for risk in _risks(problem, model, steps)] for model in models]


def _risks(problem: Problem, model: eigenfit.GDPRegressor, steps: Array) -> list[float]:
    truth, risks = problem.target(problem.X_test), list[float]()

    def risk(current: eigenfit.GDPRegressor) -> float:
        return float(np.mean((current.predict(problem.X_test) - truth) ** 2))

    def record(step: int, current: eigenfit.GDPRegressor) -> None:
        if step in steps:
            risks.append(risk(current))

    model.fit(problem.X, problem.y, monitor=record)
    return risks + [risk(model)] * (len(steps) - len(risks))


def _arrival(curve: Curve) -> int:
    """Return the first measured step whose risk is within 10% of the last."""
    return int(curve.x[np.argmax(curve.mean <= 1.1 * curve.mean[-1])])


def _needs_no_stopping(curve: Curve, statement: str) -> Claim:
    ratio = curve.mean[-1] / curve.mean.min()
    return Claim(
        statement,
        f"After {curve.x[-1]:,} steps, at most 1.1 times its least risk",
        f"{ratio:.2f} times its least risk, which came at step {curve.x[curve.mean.argmin()]:,}",
        bool(ratio <= 1.1),
    )
