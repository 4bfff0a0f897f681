"""A given setting fixes only itself, and the manual's recipe for KernelRidge stays exact."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

import eigenfit as ef

import oracles


def shops(n, seed):
    """Blanks that say something, and more levels than a column of indicators could hold."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).standard_normal(120)
    size, shop = rng.random(n), rng.permutation(n) % 120
    is_blank = rng.random(n) < 0.3
    frame = pd.DataFrame(
        {"size": np.where(is_blank, np.nan, size), "shop": [f"s{k}" for k in shop]}
    )
    return frame, np.where(is_blank, 3, size) + effects[shop] + 0.1 * rng.standard_normal(n)


def test_a_given_ridge_still_learns_the_kernel():
    model, (new, truth) = ef.SpectralRegressor().fit(*shops(480, 1)), shops(480, 2)
    again = ef.SpectralRegressor(alpha=model.alpha_).fit(*shops(480, 1))
    assert again.kernel_ == model.kernel_
    assert oracles.rms(again.predict(new) - truth) < 1.05 * oracles.rms(model.predict(new) - truth)


@pytest.mark.parametrize("kernel", ["auto", "rbf"])
def test_a_given_ridge_still_has_a_noise_model(kernel):
    rng = np.random.default_rng(0)
    X = rng.random((400, 1))
    y = np.sin(4 * X[:, 0]) + np.where(X[:, 0] < 0.5, 0.05, 0.5) * rng.standard_normal(400)
    std = ef.SpectralRegressor(kernel, alpha=0.1).fit(X, y).predict([[0.2], [0.8]], True)[1]
    assert_allclose(std, [0.05, 0.5], rtol=0.5)


@pytest.mark.filterwarnings("error", "ignore:The rows are readings")
@pytest.mark.parametrize("kind", ["counts", "skewed", "capped", "coded", "repeated"])
def test_the_recipe_for_kernel_ridge_is_exact_on_any_target(kind):
    rng = np.random.default_rng(0)
    X = rng.random((120, 2)) if kind != "repeated" else rng.random((6, 2)).repeat(20, axis=0)
    X[7, 1] = -999 if kind == "coded" else X[7, 1]
    z = np.sin(20 * X[:, 0]) + 0.3 * rng.standard_normal(120)
    y = {"counts": rng.poisson(np.exp(z)), "skewed": np.exp(z), "capped": z.clip(max=0.5)}.get(
        kind, z
    )
    model = ef.SpectralRegressor(
        "rbf", length_scale=(2 * 3) ** -0.5, alpha=0.1, standardize=False, fit_intercept=False
    )
    expected = KernelRidge(kernel="rbf", gamma=3, alpha=0.1).fit(X, y).predict(X)
    assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-8)


def test_a_given_kernel_keeps_its_noise_only_where_that_suits():
    rng = np.random.default_rng(0)
    X, noise = rng.random((200, 2)), rng.standard_normal(200)
    clean = np.sin(5 * X[:, 0]) + X[:, 1]
    model = ef.SpectralRegressor("ard").fit(X, clean + 0.01 * noise)
    again = ef.SpectralRegressor(model.kernel_).fit(X, clean + 0.01 * noise)
    assert_allclose(again.predict(1 - X), model.predict(1 - X), rtol=1e-6)
    assert again.fit(X, clean + noise).alpha_ > 5 * model.alpha_
