"""The likelihood against its formula, and every hand-derived gradient against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from eigenfit._kernels.profiles import PROFILES
from eigenfit._selection import warped
from eigenfit._selection.families import Examples, kernel_and_noise
from eigenfit._selection.marginal_likelihood import Likelihood
from eigenfit._selection.warped import TableFamily

ROWS = 40


def mixed_examples(targets, has_groups):
    """A normal, a skewed, a whole-number and a constant column, and a category of three levels."""
    rng = np.random.default_rng(0)
    numbers = [rng.normal(size=ROWS), rng.lognormal(size=ROWS), rng.poisson(2, ROWS), np.ones(ROWS)]
    X = np.column_stack([*numbers, np.eye(3)[rng.integers(3, size=ROWS)]])
    groups = rng.integers(8, size=ROWS) if has_groups else None
    examples = Examples(X, rng.normal(size=(ROWS, targets)), rng.uniform(0.5, 2, ROWS), groups)
    family = TableFamily.of(X, examples.weights, np.array([0, 1, 2, 3, 4, 4, 4]))
    start = family.start
    return family, examples, start.at(start.vector + 0.3 * rng.normal(size=len(start.vector)))


def loss_and_gradient(family, examples, parameters):
    embedded, pullback = family.embed(parameters.theta, examples.X)
    variances = np.r_[parameters.amplitudes, parameters.group_variance, parameters.noise]
    loss, in_rows, in_variances = Likelihood(family.profiles, ROWS)(examples, embedded, variances)
    return loss, np.r_[pullback(in_rows), in_variances]


@pytest.mark.parametrize(("targets", "has_groups"), [(1, False), (3, True)])
def test_the_loss_is_the_normal_density_under_the_finished_kernel(targets, has_groups):
    family, examples, parameters = mixed_examples(targets, has_groups)
    kernel, noise = kernel_and_noise(family, parameters)
    K = 1 + parameters.amplitudes.sum() * (
        kernel.gram(examples.X) + np.diag(noise / examples.weights)
    )
    if has_groups:
        K += parameters.group_variance * np.equal.outer(examples.groups, examples.groups)
    density = np.mean(multivariate_normal(cov=K).logpdf(examples.y.T))
    loss, _ = loss_and_gradient(family, examples, parameters)
    assert_allclose(loss + ROWS * np.log(2 * np.pi) / 2, -density, rtol=1e-7)


@pytest.mark.parametrize(("targets", "has_groups", "mixed"), [(1, False, 64), (3, True, 0)])
def test_the_gradient_in_every_parameter(targets, has_groups, mixed, monkeypatch):
    monkeypatch.setattr(warped, "_MOST_MIXED", mixed)
    family, examples, parameters = mixed_examples(targets, has_groups)
    point = parameters.vector

    def loss(vector):
        return loss_and_gradient(family, examples, parameters.at(vector))[0]

    steps = 1e-5 * np.eye(len(point))
    differences = [(loss(point + step) - loss(point - step)) / 2e-5 for step in steps]
    gradient = loss_and_gradient(family, examples, parameters)[1]
    assert np.abs(gradient).max() > 1
    assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", [name for name, p in PROFILES.items() if p.with_slope])
def test_each_slope_belongs_to_its_formula(name):
    profile, distances = PROFILES[name], np.geomspace(0.01, 20, 30)

    def formula(values):
        profile.formula(values := values.copy())
        return values

    values, slopes = distances.copy(), np.empty(30)
    profile.with_slope(values, slopes)
    assert_allclose(values, formula(distances), rtol=1e-14)
    differences = (formula(distances + 1e-6) - formula(distances - 1e-6)) / 2e-6
    assert_allclose(slopes, differences, rtol=1e-5, atol=1e-9)
