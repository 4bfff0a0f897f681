"""The cells' solves, against refits written out naively."""

import numpy as np
import pytest

from eigenfit._backend.rows import ArrayRows
from eigenfit._kernels.named import named_family
from eigenfit._solvers.cells import Cells
from eigenfit._solvers.local import fit_cells, neighbourhood_size
from eigenfit._solvers.posterior import Posterior

KERNEL = named_family("matern52").at(1.5)


def problem(n=300, d=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = np.column_stack([np.sin(X).sum(axis=1), X[:, 0] ** 2]) + 0.1 * rng.normal(size=(n, 2))
    return Posterior(KERNEL, X, 0.02 / rng.uniform(0.2, 3, size=n)), y


def fitted(sites, y, folds, size, scored):
    cells = Cells.of(KERNEL.embed(sites.X), size)
    return fit_cells(sites, y, folds, cells, ArrayRows(sites.X, y), scored=scored, workers=2)


def refit(function, y, x, left_out):
    """The blended mean and posterior variance at x, with every cell solved afresh."""
    cells, mean, variance = function.neighbourhoods, 0, 0
    sites = cells.sites
    for cell, _, (weight,) in cells.blending.shares(KERNEL.embed(x)):
        rows = cells.members[cells.starts[cell] : cells.starts[cell + 1]]
        rows = rows[~left_out[rows]]
        X = sites.X[rows]
        gains = np.linalg.solve(KERNEL(X, X) + np.diag(sites.noise[rows]), KERNEL(X, x))[:, 0]
        mean += weight * gains @ y[rows]
        variance += weight * (1 - gains @ KERNEL(X, x)[:, 0])
    return mean, variance


FOLDS = {
    "rows": lambda X: np.arange(len(X)),
    "scattered groups": lambda X: np.arange(len(X)) % 37,
    "groups that fill a cell": lambda X: (X[:, 0] > 0) + 2 * (X[:, 1] > 1),
}


@pytest.mark.parametrize("kind", FOLDS)
def test_held_out_residuals_equal_refits_of_the_cells(kind):
    sites, y = problem()
    folds = FOLDS[kind](sites.X)
    fit = fitted(sites, y, folds, 30, scored=120)
    expected = [refit(fit.function, y, sites.X[[i]], folds == folds[i])[0] for i in range(120)]
    np.testing.assert_allclose(y[:120] - fit.residuals, expected, atol=1e-10)


@pytest.mark.parametrize("kind", FOLDS)
def test_one_cell_is_the_exact_solve(kind):
    sites, y = problem(n=60)
    folds = FOLDS[kind](sites.X)
    fit = fitted(sites, y, folds, 100, scored=60)
    gram = KERNEL(sites.X, sites.X)
    exact = gram @ np.linalg.solve(gram + np.diag(sites.noise), y)
    np.testing.assert_allclose(fit.function(sites.X), exact, atol=1e-10)
    posterior = [refit(fit.function, y, sites.X[[i]], folds == folds[i])[1] for i in range(60)]
    np.testing.assert_allclose(fit.variances, posterior + sites.noise, atol=1e-10)
    np.testing.assert_allclose(fit.unblended, fit.residuals, atol=1e-10)


def test_predictions_and_variances_are_the_blend_of_the_cells():
    sites, y = problem()
    function = fitted(sites, y, np.arange(300), 45, scored=10).function
    new = 2 * np.random.default_rng(1).normal(size=(40, 4))
    refits = [refit(function, y, x[None], np.zeros(300, bool)) for x in new]
    means, variances = zip(*refits, strict=True)
    np.testing.assert_allclose(function(new), means, atol=1e-10)
    np.testing.assert_allclose(function.neighbourhoods.variance(new), variances, atol=1e-10)


def test_more_dimensions_and_long_groups_get_larger_neighbourhoods():
    def size(d, by_stripe=False):
        X = np.random.default_rng(0).uniform(size=(4000, d))
        sites = Posterior(named_family("laplace").at(1.0), X, np.full(len(X), 1e-4))
        folds = (X[:, 0] * 8).astype(int) if by_stripe else np.arange(len(X))
        return neighbourhood_size(sites, X, folds, (32, 64, 128, 256, 512), workers=1)

    assert size(2) <= 64
    assert size(20) >= 256
    assert size(2, by_stripe=True) >= 256
