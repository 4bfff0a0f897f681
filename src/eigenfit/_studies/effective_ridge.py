"""The mean predictor and the mean hat matrix, against kernel ridge at α and at α̃."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

import eigenfit
from eigenfit._report.plots import BLUE, GREY, INK, ORANGE, describe, logarithmic, panels
from eigenfit._studies.curves import Claim, Curve, Study, curves, span, sweep
from eigenfit._studies.problems import Problem
from eigenfit._types import Array

_N, _D, _DEGREE, _NOISE, _SCALE, _ALPHA = 60, 5, 3, 0.3, 1.0, 0.01
_HAT_FEATURES = 15
_ORDERS = np.array([1, 2, 4, 6, 9, 13, 18, 25, 34, 45, 60])
_RIDGES = "Kernel ridge at α", "Kernel ridge at α̃"


def run(*, quick: bool) -> Study:
    counts = [5, 15, 45] if quick else [5, 10, 20, 40, 80, 160]
    draws, seeds = (200, 3) if quick else (1000, 8)
    problem = Problem.draw(_N, _D, _DEGREE, _NOISE, 0, test_rows=100)
    e, U = np.linalg.eigh(eigenfit.kernel_matrix(problem.X, kernel="rbf", length_scale=_SCALE))
    samples = sweep("The mean predictor", partial(_distances, problem, draws), counts, seeds)
    series = *_RIDGES, "The noise of averaging"
    given, effective, _ = distances = curves("distance from the mean", series, "P", counts, samples)

    trial = partial(_hat_eigenvalue, problem.X, draws // 4)
    samples = sweep("The hat matrix", trial, list(U.T[-_ORDERS]), seeds)
    hat = Curve("eigenvalue of the hat matrix", "Random features", "order", _ORDERS, samples)
    ridges = _ALPHA, eigenfit.effective_ridge(e, _ALPHA, _HAT_FEATURES)
    filters = [
        Curve.exact(hat.quantity, name, "order", _ORDERS, e[-_ORDERS] / (e[-_ORDERS] + ridge))
        for name, ridge in zip(_RIDGES, ridges, strict=True)
    ]

    given_gap, effective_gap = (np.abs(hat.mean - curve.mean).max() for curve in filters)
    closer = given.mean / effective.mean
    claims = [
        Claim(
            "The mean predictor follows kernel ridge at the effective ridge, and not at α.",
            f"At least 3 times closer to it at every P below N = {_N}",
            f"{span(closer[given.x < _N], '.0f')} times closer",
            bool(np.all(closer[given.x < _N] >= 3)),
        ),
        Claim(
            "The mean hat matrix has the eigenvalues e / (e + α̃).",
            f"Within 0.05 of each, at P = {_HAT_FEATURES}",
            f"At most {effective_gap:.3f} apart, against {given_gap:.2f} at α; α̃ is "
            f"{ridges[1] / _ALPHA:.0f} times α",
            bool(effective_gap <= 0.05),
        ),
    ]
    setup = (
        f"One set of N = {_N} rows at d = {_D} is fitted with Gaussian features of the RBF kernel "
        f"and the ridge α = {_ALPHA}, whose effective ridge is α̃. On the left each seed averages "
        f"{draws:,} predictors, and no distance can be measured below the noise of that average."
    )
    figure, everything = _figure(distances, hat, filters), [*distances, hat, *filters]
    return Study("effective_ridge", "The effective ridge", setup, claims, everything, figure)


def _theory(X: Array, y: Array) -> eigenfit.RandomFeatureTheory:
    return eigenfit.RandomFeatureTheory("rbf", length_scale=_SCALE).fit(X, y)


def _distances(problem: Problem, draws: int, P: int, seed: int) -> Array:
    """Return the mean predictor's distance to each kernel ridge, and its own standard error."""
    theory, X = _theory(problem.X, problem.y), problem.X_test
    drawn = theory.sample(X, n_components=P, alpha=_ALPHA, n_draws=draws, random_state=seed)
    squares = []
    for alpha in (_ALPHA, eigenfit.effective_ridge(theory.eigenvalues_, _ALPHA, P)):
        ridge = eigenfit.SpectralRegressor(
            "rbf", length_scale=_SCALE, alpha=alpha, fit_intercept=False
        ).fit(problem.X, problem.y)
        squares.append(np.mean((drawn.mean(axis=0) - ridge.predict(X)) ** 2))
    return np.asarray(np.sqrt([*squares, drawn.var(axis=0, ddof=1).mean() / draws]))


def _hat_eigenvalue(X: Array, draws: int, eigenvector: Array, seed: int) -> float:
    """Return uᵀE[A]u, which is an eigenvalue of the mean hat matrix E[A].

    For Gaussian features, that matrix shares its eigenvectors u with K.
    """
    fitted = _theory(X, eigenvector).sample(
        X, n_components=_HAT_FEATURES, alpha=_ALPHA, n_draws=draws, random_state=seed
    )
    return float(fitted.mean(axis=0) @ eigenvector)


def _figure(distances: list[Curve], hat: Curve, filters: list[Curve]) -> Figure:
    figure, (left, right) = panels(2)
    given, effective, noise = distances
    given.draw(left, ORANGE)
    effective.draw(left, BLUE)
    noise.draw(left, GREY, marker="", ls=":")
    logarithmic(left, given.x)
    for curve, colour in zip(filters, (ORANGE, BLUE), strict=True):
        curve.draw(right, colour)
    hat.draw(right, INK, ls="")
    describe(left, "Distance from the mean predictor", "Features, P", "Root mean square")
    describe(right, f"The mean hat matrix, at P = {_HAT_FEATURES}", "Order", "Eigenvalue")
    return figure
