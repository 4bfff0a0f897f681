"""How often Algorithm 2 and the F-test find the degree (Theorem 3.2)."""

from functools import partial
from typing import NamedTuple

from matplotlib.ticker import PercentFormatter

import eigenfit
from eigenfit._report.plots import BLUE, ORANGE, describe, mark, panels
from eigenfit._studies.curves import Claim, Curve, Study, curves, sweep
from eigenfit._studies.problems import LEARNING_RATE, Problem, expecting


class Case(NamedTuple):
    d: int
    degree: int

    def __str__(self) -> str:
        return f"d = {self.d}, degree {self.degree}"


_CASES = Case(3, 1), Case(3, 2), Case(5, 2)
_RULES = "Algorithm 2", "F-test"
_NOISE = 0.1


def run(*, quick: bool) -> Study:
    sizes, noises = ([125, 250], [0.3, 3]) if quick else ([125, 250, 500, 1000, 2000], [0.3, 1, 3])
    rows, seeds = (250, 3) if quick else (2000, 10)
    settings = [(n, _NOISE) for n in sizes] + [(rows, noise) for noise in noises]
    figure, grid = panels(len(_CASES), 2, height=5.4, share_y=True)
    by_n, by_noise = [], []
    for case, top, bottom in zip(_CASES, grid, grid[len(_CASES) :], strict=False):
        samples = sweep(f"Degree rules at {case}", partial(_trial, case), settings, seeds)
        quantity = f"share right at {case}"
        by_n.append(curves(quantity, _RULES, "n", sizes, samples[..., : len(sizes)]))
        by_noise.append(curves(quantity, _RULES, "noise", noises, samples[..., len(sizes) :]))
        for axes, (threshold, f_test), label in (
            (top, by_n[-1], f"Rows, at σ = {_NOISE}"),
            (bottom, by_noise[-1], f"Noise σ, at n = {rows:,}"),
        ):
            threshold.draw(axes, ORANGE, marker="s", ms=7)
            f_test.draw(axes, BLUE)
            axes.set(xscale="log", ylim=(-0.06, 1.06))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            mark(axes.xaxis, f_test.x)
            title, y = str(case) if axes is top else "", "Trials right" if case == _CASES[0] else ""
            describe(axes, title, label, y, legend=axes is grid[0])

    threshold_curves, f_test_curves = zip(*by_n, strict=True)
    claims = [
        _finds("Algorithm 2 finds the degree (Theorem 3.2).", threshold_curves),
        _finds("The F-test, which eigenfit uses in its place, finds the degree.", f_test_curves),
    ]
    setup = (
        "The coefficients are ±√μ, as the theorem would have them. Algorithm 2 runs at infinite "
        "width and is given all that it asks for: β₀ = 1 and the noise-free target. The F-test is "
        "given neither. Both search up to one degree above the truth."
    )
    everything = [curve for pair in by_n + by_noise for curve in pair]
    return Study("degree_rules", "Finding the degree", setup, claims, everything, figure)


def _trial(case: Case, setting: tuple[int, float], seed: int) -> list[bool]:
    n, noise = setting
    problem, highest = Problem.draw(n, *case, noise, seed, spectrum="rkhs"), case.degree + 1
    with expecting("Algorithm 2 found no degree"):
        by_threshold = eigenfit.select_degree_by_threshold(
            problem.X,
            problem.y,
            max_degree=highest,
            beta0=1.0,
            target=problem.target,
            width=None,
            learning_rate=LEARNING_RATE,
        )
    by_test = eigenfit.select_degree(problem.X, problem.y, max_degree=highest)
    return [by_threshold.degree == case.degree, by_test.degree == case.degree]


def _finds(statement: str, by_case: tuple[Curve, ...]) -> Claim:
    counts = [
        f"{curve.samples[:, -1].sum():.0f} of {len(curve.samples)} at {case}"
        for case, curve in zip(_CASES, by_case, strict=True)
    ]
    return Claim(
        statement,
        f"Right in 80% of trials in every case, at n = {by_case[0].x[-1]:,}",
        f"Right in {'; '.join(counts)}",
        all(curve.mean[-1] >= 0.8 for curve in by_case),
    )
