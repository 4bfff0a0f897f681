"""The sample's eigenvalues (Theorem C.18), and what its top eigenvectors miss (Theorem 4.5)."""

import numpy as np
import scipy.linalg

import eigenfit
from eigenfit._report.plots import BLUE, COLOURS, INK, describe, logarithmic, panels
from eigenfit._studies.curves import Claim, Curve, Study, span, sweep
from eigenfit._studies.problems import Problem
from eigenfit._types import Array

_D, _DEGREE, _SHOWN_DEGREE = 5, 2, 4
_DIMENSIONS = 4, 16, 64, 256, 1024
_DELTA = 0.05
_LEAK = "share of the target's squared norm outside the top r"


def run(*, quick: bool) -> Study:
    sizes, seeds = ([125, 250, 500, 1000], 4) if quick else ([125, 250, 500, 1000, 2000], 12)
    degrees = np.arange(_SHOWN_DEGREE + 1)
    mu = eigenfit.ntk_eigenvalues(_D, _SHOWN_DEGREE)
    degree_of = np.repeat(degrees, [eigenfit.harmonic_dimension(_D, int(k)) for k in degrees])
    order = np.arange(1, len(degree_of) + 1)
    results = sweep("Eigenvalues", lambda n, seed: _trial(n, len(order), seed), sizes, seeds)
    leak = Curve(_LEAK, "Measured", "n", np.array(sizes), results[0])
    sample = Curve("eigenvalue", f"K/n, at n = {sizes[-1]:,}", "order", order, results[1:, :, -1].T)
    operator = Curve.exact("eigenvalue", "μ of each degree", "order", order, mu[degree_of])
    vacuous_until = 32 * np.log(2 / _DELTA) / (mu[_DEGREE] - mu[_DEGREE + 1]) ** 2
    bound = Curve.exact(_LEAK, "The theorem's bound", "n", sizes, vacuous_until / leak.x)
    by_dimension = np.transpose([eigenfit.ntk_eigenvalues(d, 3) for d in _DIMENSIONS])
    decays = [Curve.exact("μ", f"Degree {k}", "d", _DIMENSIONS, by_dimension[k]) for k in (1, 2, 3)]

    figure, (left, middle, right) = panels(3, height=3.5)
    sample.draw(left, BLUE, ls="", ms=3)
    operator.draw(left, INK, drawstyle="steps-mid", lw=1, zorder=3)
    for curve, colour in zip(decays, COLOURS, strict=False):
        curve.draw(middle, colour)
    bound.draw(right, INK)
    leak.draw(right, BLUE)
    for axes, ticks in ((left, (1, 6, 20, 50, 105)), (middle, _DIMENSIONS), (right, sizes)):
        logarithmic(axes, ticks)
    describe(left, f"Eigenvalues at d = {_D}", "Order", "Eigenvalue")
    describe(middle, "Their decay in d", "Coordinates, d", "μ")
    describe(right, "The leak outside the top r", "Rows, n", "Share of the squared norm")

    ratios = np.bincount(degree_of, sample.mean / operator.mean) / np.bincount(degree_of)
    powers = np.array([-curve.slope.value for curve in decays])
    claims = [
        Claim(
            "The eigenvalues of K/n gather at μ, with one for each harmonic (Theorem C.18).",
            f"Each degree's mean within 25% of μ, up to degree {_SHOWN_DEGREE}",
            f"{span(ratios)} times μ, at n = {sizes[-1]:,}",
            bool(np.all(np.abs(ratios - 1) <= 0.25)),
        ),
        Claim(
            "μ of degree k falls as d^(−k) (Theorem C.18).",
            "Powers within 10% of 1, 2 and 3",
            f"Powers {', '.join(f'{power:.2f}' for power in powers)}, from the closed form",
            bool(np.allclose(powers, [1, 2, 3], rtol=0.1)),
        ),
        Claim(
            "The target's leak outside the top r eigenvectors falls as 1/n (Theorem 4.5).",
            "A slope between −1.2 and −0.8, and under the bound",
            f"Slope {leak.slope}; {leak.mean[-1]:.1%} leaks at n = {sizes[-1]:,}",
            -1.2 <= leak.slope.value <= -0.8 and bool(np.all(leak.samples <= bound.mean)),
        ),
        Claim(
            "The bound of Theorem 4.5 says something at practical sizes.",
            "Under the target's whole norm at the largest n",
            f"It is {bound.mean[-1]:,.0f} times the whole norm, and exceeds it until n is "
            f"{vacuous_until / 1e6:.1f} million",
            bool(bound.mean[-1] < 1),
        ),
    ]
    setup = (
        f"The target has degree {_DEGREE} and coefficients ±√μ. Its leak is measured in the "
        f"kernel's own norm, as in the theorem, whose bound is drawn for δ = {_DELTA}."
    )
    everything = [sample, operator, *decays, leak, bound]
    return Study("eigenvalues", "Eigenvalues and the leak", setup, claims, everything, figure)


def _trial(n: int, count: int, seed: int) -> Array:
    """The leak, and then the top `count` eigenvalues of K/n."""
    problem = Problem.draw(n, _D, _DEGREE, 0.0, seed, spectrum="rkhs")
    K = eigenfit.kernel_matrix(problem.X, kernel="ntk")
    e, U = scipy.linalg.eigh(K, subset_by_index=(n - count, n - 1))
    r = eigenfit.projection_rank(_D, _DEGREE)
    # With coefficients ±√μ, each of the r harmonics adds 1 to the target's squared norm.
    captured = np.sum((problem.y @ U[:, -r:]) ** 2 / e[-r:])
    return np.append(1 - captured / r, e[::-1] / n)
