"""The likelihood against its formula, and every hand-derived gradient against differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm, t

from eigenfit._backend.arrays import rows_of
from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import prepare
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.radial import apply_term, term_table
from eigenfit._kernels.transforms import Affine, Matrix
from eigenfit._selection import warped
from eigenfit._selection.ard import ArdFamily, slope_basis
from eigenfit._selection.categories import Categories, WithCategories
from eigenfit._selection.families import Examples, Prior, kernel_of
from eigenfit._selection.marginal_likelihood import MarginalLikelihood
from eigenfit._selection.warped import WarpedFamily

ROWS = 40


def mixed_examples(targets, has_groups):
    """A normal, a skewed, a whole-number and a constant column, and a category of three levels."""
    rng = np.random.default_rng(0)
    numbers = [rng.normal(size=ROWS), rng.lognormal(size=ROWS), rng.poisson(2, ROWS), np.ones(ROWS)]
    X = np.column_stack([*numbers, np.eye(3)[rng.integers(3, size=ROWS)]])
    groups = rng.integers(8, size=ROWS) if has_groups else None
    examples = Examples(X, rng.normal(size=(ROWS, targets)), rng.uniform(0.5, 2, ROWS), groups)
    family = WarpedFamily.of(X, examples.weights, np.array([0, 1, 2, 3, 4, 4, 4]))
    start = family.start
    return family, examples, start.at(start.vector + 0.3 * rng.normal(size=len(start.vector)))


def smooth_examples(targets, has_groups):
    """The same rows under the ARD kernel, with slopes."""
    _, examples, _ = mixed_examples(targets, has_groups)
    rows, inputs = rows_of(examples.X, examples.y, None), np.array([0, 1, 2, 3, 4, 4, 4])
    data = prepare(rows, Resources.of(None), geometry="table", seed=0, feature_index=inputs)
    family, X = ArdFamily.of(data), data.sample.X
    point = family.start.vector + 0.3 * np.cos(np.arange(len(family.start.vector)))
    return family, replace(examples, X=X, basis=slope_basis(data)(X)), family.start.at(point)


def coded_examples(targets, has_groups):
    """The warped kernel again, with two categories that are compared."""
    _, examples, _ = mixed_examples(targets, has_groups)
    X = np.column_stack([examples.X[:, :2], np.arange(ROWS) % 7, np.arange(ROWS) % 4])
    mask = Affine(np.arange(4), np.array([1.0, 1, 0, 0]), np.zeros(4))
    numbers = WarpedFamily.of(mask(X), examples.weights, np.arange(4))
    family = WithCategories.of(numbers, Categories((Matrix(np.eye(4)[:, 2:]),), mask, 2), X)
    point = family.start.vector + 0.3 * np.cos(np.arange(len(family.start.vector)))
    return family, replace(examples, X=X), family.start.at(point)


def loss_and_gradient(family, examples, parameters):
    return MarginalLikelihood(family, ROWS)(parameters, examples)


@pytest.mark.parametrize("make", [mixed_examples, smooth_examples, coded_examples])
@pytest.mark.parametrize(("targets", "has_groups"), [(1, False), (3, True)])
def test_the_loss_is_the_normal_density_under_the_finished_kernel(targets, has_groups, make):
    family, examples, parameters = make(targets, has_groups)
    K = 1 + parameters.amplitudes.sum() * kernel_of(family, parameters).gram(examples.X)
    K += np.diag(parameters.noise / examples.weights)
    if examples.basis is not None:
        K += parameters.slope_variance * examples.basis @ examples.basis.T
    if has_groups:
        K += parameters.group_variance * np.equal.outer(examples.groups, examples.groups)
    density = np.mean(multivariate_normal(cov=K).logpdf(examples.y.T))
    loss, _ = loss_and_gradient(family, examples, parameters)
    assert_allclose(loss + ROWS * np.log(2 * np.pi) / 2, -density, rtol=1e-7)


@pytest.mark.parametrize("make", [mixed_examples, smooth_examples, coded_examples])
@pytest.mark.parametrize(("targets", "has_groups", "mixed"), [(1, False, 64), (3, True, 0)])
def test_the_gradient_in_every_parameter(targets, has_groups, mixed, make, monkeypatch):
    monkeypatch.setattr(warped, "_MOST_MIXED", mixed)
    family, examples, parameters = make(targets, has_groups)
    point = parameters.vector

    def loss(vector):
        return loss_and_gradient(family, examples, parameters.at(vector))[0]

    steps = 1e-5 * np.eye(len(point))
    differences = [(loss(point + step) - loss(point - step)) / 2e-5 for step in steps]
    gradient = loss_and_gradient(family, examples, parameters)[1]
    assert np.abs(gradient).max() > 1
    assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("make", [mixed_examples, smooth_examples, coded_examples])
def test_a_noisy_batch_is_worked_in_float32_and_a_clean_one_is_not(make):
    family, examples, parameters = make(3, True)
    rounding = MarginalLikelihood(family, ROWS, may_round=True)
    exact, rounded = loss_and_gradient(family, examples, parameters), rounding(parameters, examples)
    assert 0 < np.abs(rounded[1] - exact[1]).max() < 1e-3 * np.abs(exact[1]).max()
    assert_allclose(rounded[0], exact[0], rtol=1e-4)
    clean = replace(parameters, noise=1e-7)
    assert (rounding(clean, examples)[1] == loss_and_gradient(family, examples, clean)[1]).all()


@pytest.mark.parametrize("name", [name for name, p in PROFILES.items() if not p.is_angular])
def test_each_slope_belongs_to_its_formula(name):
    profile, distances = PROFILES[name], np.geomspace(0.01, 20, 32)

    def formula(values):
        profile.formula(values := values.copy())
        return values

    values, slopes = distances.copy(), np.empty(32)
    apply_term(term_table([profile.term(1, 1)]), 0, values, np.empty(0), slopes)
    assert_allclose(values, formula(distances), rtol=1e-14)
    differences = (formula(distances + 1e-6) - formula(distances - 1e-6)) / 2e-6
    assert_allclose(slopes, differences, rtol=1e-5, atol=1e-9)


def test_the_priors_penalty_is_students_density():
    prior = Prior.joined(Prior.block(2, 1, 0.4, freedom=2), Prior.block(1, -3, 2))
    point, densities = np.array([0.2, 4, 1]), [t(2, 1, 0.4), t(2, 1, 0.4), norm(-3, 2)]

    def expected(point):
        return -sum(density.logpdf(x) for density, x in zip(densities, point, strict=True))

    penalty, gradient = prior.penalty(point)
    assert_allclose(penalty, expected(point) - expected(prior.means))
    steps = 1e-6 * np.eye(3)
    assert_allclose(
        gradient, [(expected(point + h) - expected(point - h)) / 2e-6 for h in steps], 1e-6
    )
