"""How a network and its kernel approach their limits as it widens (Theorems 4.1 and 4.2)."""

from dataclasses import replace
from functools import partial

import numpy as np

import eigenfit
from eigenfit._report.plots import BLUE, INK, describe, logarithmic, panels
from eigenfit._studies.curves import Claim, Curve, Study, sweep
from eigenfit._studies.problems import Problem, algorithm_1

_D, _DEGREE, _NOISE, _STEPS, _TEST_ROWS = 5, 2, 0.5, 200, 400


def run(*, quick: bool) -> Study:
    widths = [64, 256, 1024, 4096] if quick else [64, 256, 1024, 4096, 16384, 65536]
    n, seeds = (100, 3) if quick else (500, 4)
    kernel_gaps, network_gaps = sweep("Wider networks", partial(_gaps, n), widths, seeds)
    m = np.array(widths)
    kernel = Curve("largest gap between the kernels", "Measured", "width", m, kernel_gaps)
    network = Curve("largest gap between the predictions", "Measured", "width", m, network_gaps)
    bound = np.sqrt(_D * np.log(m) / m)
    kernel_rate = Curve.exact(kernel.quantity, "√(d log m / m)", "width", m, bound)
    rate = network.mean[0] * (m / m[0]) ** -0.2
    network_rate = Curve.exact(network.quantity, "Slope −1/5", "width", m, rate)

    figure, (left, right) = panels(2)
    for axes, measured, formula, title in (
        (left, kernel, kernel_rate, "The initial kernel, against the NTK"),
        (right, network, network_rate, "The trained network, against its limit"),
    ):
        formula.draw(axes, INK)
        measured.draw(axes, BLUE, label=f"Measured, slope {measured.slope}")
        logarithmic(axes, widths)
        describe(axes, title, "Width, m", "Largest difference")

    claims = [
        Claim(
            "The network's kernel is within about √(d log m / m) of the NTK (Theorem 4.1).",
            "A slope between −0.6 and −0.4",
            f"Slope {kernel.slope}; the gap is at most {np.max(kernel.mean / bound):.2f} times "
            "that formula",
            -0.6 <= kernel.slope.value <= -0.4,
        ),
        Claim(
            "The network's distance from its limit falls at least as m^(−1/5) (Theorem 4.2).",
            "A slope of −0.2 or steeper",
            f"Slope {network.slope}; the distance is {network.mean[-1]:.3f} at width "
            f"{widths[-1]:,}, for a target of size 1",
            network.slope.value <= -0.2,
        ),
    ]
    setup = (
        f"Algorithm 1 takes {_STEPS} steps on {n} rows, at d = {_D} and degree {_DEGREE}, at each "
        f"width and at infinite width. The largest difference is taken over {_TEST_ROWS} new "
        "sites, or over every pair of them."
    )
    everything = [kernel, kernel_rate, network, network_rate]
    return Study("width", "Width", setup, claims, everything, figure)


def _gaps(n: int, width: int, seed: int) -> list[float]:
    problem = Problem.draw(n, _D, _DEGREE, _NOISE, seed, test_rows=_TEST_ROWS)
    model = algorithm_1(_DEGREE, _STEPS, width, seed)
    gap = problem.errors(model) - problem.errors(algorithm_1(_DEGREE, _STEPS))
    own = replace(model.network_, weights=model.network_.initial_weights).kernel(problem.X_test)
    ntk = eigenfit.kernel_matrix(problem.X_test, kernel="ntk")
    return [np.abs(own - ntk).max(), np.abs(gap).max()]
