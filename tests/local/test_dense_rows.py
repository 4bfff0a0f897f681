"""Kernels for rows that are far denser than any sample of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._kernels.transforms import transformed
from eigenfit._selection.families import Examples
from eigenfit._selection.marginal_likelihood import MarginalLikelihood
from eigenfit._selection.optimisers import block_likelihood
from eigenfit._selection.patches import WithDetail, dimension
from eigenfit._selection.warped import WarpedFamily

import oracles


def octaves(X):
    """A field with detail at six scales."""
    x, y = X.T
    return sum(
        0.7**k * np.sin(2**k * (3 * x + 2 * y * np.cos(k)) + k) * np.cos(2.5 * 2**k * y - k**2)
        for k in range(6)
    )


def warped(X):
    return WarpedFamily.of(X, np.ones(len(X)), np.arange(X.shape[1]))


def test_a_dense_table_is_fitted_as_well_as_a_map_and_gets_its_noise(effort):
    effort(exact_rows=300, screening_rows=200, judged_rows=100, local_flops=(0, 1e9))
    rng = np.random.default_rng(0)
    X, new = rng.uniform(size=(2, 5000, 2))
    y = octaves(X) + 0.03 * rng.normal(size=len(X))
    table, plane = (
        ef.SpectralRegressor(geometry=geometry, route="local").fit(X, y)
        for geometry in ("table", "plane")
    )
    errors = [oracles.rms(model.predict(new) - octaves(new)) for model in (table, plane)]
    assert errors[0] < 1.05 * errors[1]
    assert table.noise_std_ == pytest.approx(0.03, rel=0.3)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_dimension_is_that_of_the_rows_and_not_of_the_columns(d):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(5000, d)) @ np.linalg.qr(rng.normal(size=(6, d)))[0].T
    family = warped(X)
    assert dimension(family, family.start, X) == pytest.approx(d, rel=0.2)


def test_the_gradient_on_patches_equals_finite_differences_of_each_patch():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2))
    examples = Examples(X, np.sin(X), rng.uniform(0.5, 2, 30))
    blocks, base = [examples[:12], examples[12:]], warped(X)
    family = WithDetail.of(base, base.start, blocks)
    point = family.start.vector + 0.1 * rng.normal(size=family.start.vector.shape)

    def loss(point):
        parameters = family.start.at(point)
        return sum(MarginalLikelihood(family, len(b))(parameters, b)[0] for b in blocks)

    value, gradient = block_likelihood(family, blocks)(parameters := family.start.at(point))
    assert value == pytest.approx(loss(point))
    for step in 1e-6 * rng.normal(size=(5, len(point))):
        change = (loss(point + step) - loss(point - step)) / 2
        assert gradient @ step == pytest.approx(change, rel=1e-4)
    terms = family.embed(parameters.theta, X)[0]
    for chain, rows in zip(family.transforms(parameters.theta), terms, strict=True):
        assert_allclose(transformed(X, chain), rows, atol=1e-12)
