"""A cubic target, with and without the network's augmented feature."""

from functools import partial

import numpy as np

import eigenfit
from eigenfit._report.plots import BLUE, INK, ORANGE, describe, logarithmic, panels
from eigenfit._studies.curves import Claim, Curve, Study, curves, span, sweep
from eigenfit._studies.problems import Problem, algorithm_1
from eigenfit._types import Array

_D, _DEGREE, _NOISE, _STEPS = 3, 3, 0.2, 1000
_ENERGY = 1 / (_DEGREE + 1)  # of the target, in each degree
_SERIES = "With the augmented feature", "Without it"


def run(*, quick: bool) -> Study:
    sizes, width, seeds = ([125, 300], 256, 2) if quick else ([250, 500, 1000, 2000], 1024, 4)
    samples = sweep("The augmented feature", partial(_trial, width), sizes, seeds)
    augmented, plain = risks = curves("risk", _SERIES, "n", sizes, samples[:, 0])
    shares = samples[:, 1:, :, -1].swapaxes(1, 2) / _ENERGY
    missed = curves("error over the degree's energy", _SERIES, "degree", range(_DEGREE + 1), shares)
    floor = Curve.exact("risk", "The energy of degree 3", "n", sizes, [_ENERGY] * len(sizes))

    figure, (left, right) = panels(2)
    floor.draw(left, INK)
    for risk, share, colour in zip(risks, missed, (BLUE, ORANGE), strict=True):
        risk.draw(left, colour)
        share.draw(right, colour)
    logarithmic(left, sizes)
    right.set(xticks=missed[0].x, yscale="log")
    describe(left, "Risk on a cubic", "Rows, n", "Risk")
    describe(
        right,
        f"Where the error lies, at n = {sizes[-1]:,}",
        "Degree",
        "Share of the degree's energy",
    )

    claims = [
        Claim(
            "With the augmented feature, the network learns degree 3.",
            "It misses under 10% of that degree's energy at the largest n",
            f"It misses {missed[0].mean[-1]:.1%}, and its risk is {augmented.mean[-1]:.3f}",
            bool(missed[0].mean[-1] < 0.1),
        ),
        Claim(
            "Without it, the network cannot learn degree 3.",
            "It misses over 90% of that degree's energy at the largest n",
            f"It misses {missed[1].mean[-1]:.0%}, and its risk stays at {span(plain.mean)}",
            bool(missed[1].mean[-1] > 0.9),
        ),
    ]
    setup = (
        f"Algorithm 1 trains two networks of width {width:,} for {_STEPS:,} steps, at d = {_D} "
        f"with noise σ = {_NOISE}. They share their rows, their start and their projection. The "
        "odd part of a plain ReLU network with no biases is linear, so it holds no cubic."
    )
    everything = [*risks, floor, *missed]
    return Study("augmentation", "The augmented feature", setup, claims, everything, figure)


def _trial(width: int, n: int, seed: int) -> list[Array]:
    """Return each network's risk, followed by its error's energy in each degree."""
    problem = Problem.draw(n, _D, _DEGREE, _NOISE, seed)

    def measure(*, augmented: bool) -> Array:
        errors = problem.errors(algorithm_1(_DEGREE, _STEPS, width, seed, augmented=augmented))
        analysis = eigenfit.HarmonicRegressor(_DEGREE, alpha=0).fit(problem.X_test, errors)
        return np.append(np.mean(errors**2), analysis.power_spectrum_)

    return [measure(augmented=True), measure(augmented=False)]
