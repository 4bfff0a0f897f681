"""Replicates, and copies of a record."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import eigenfit as ef

import oracles

pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")

KERNEL_MODELS = [
    ef.SpectralRegressor(),
    ef.SpectralRegressor("rbf", n_landmarks=10),
    ef.SpectralRegressor("matern52", filter="gradient_descent"),
    ef.RandomFeatureRidge(n_components=100, random_state=0),
]
DESIGNS = {
    "treatments": (np.eye(3), [10, 30, 20]),
    "one switch": ([[0], [1]], [3, 9]),
    "xor": ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 10, 10, 0]),
    "4 by 4": (np.argwhere(np.ones((4, 4))), 10 * np.cos(np.arange(16) ** 2)),
    "stations": (oracles.sites(12, 3), 10 * np.cos(np.arange(12) ** 2)),
}


def replicated(design, noise, count=10):
    levels, means = (np.array(part, float) for part in DESIGNS[design])
    y = means.repeat(count) + noise * np.random.default_rng(0).standard_normal(count * len(means))
    return levels, levels.repeat(count, axis=0), y, y.reshape(-1, count).mean(axis=1)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", KERNEL_MODELS, ids=repr)
def test_each_level_gets_its_own_mean(model, design, noise):
    levels, X, y, means = replicated(design, noise)
    model = clone(model).fit(X, y)
    assert_allclose(model.predict(levels.astype(np.float32)), means, atol=0.1 * noise + 1e-6)
    assert not noise or 0.7 < model.cv_rmse_ < 1.3
    assert model.cv_rmse_ == pytest.approx(oracles.rms(model.cv_predictions_ - y[model.cv_rows_]))


def test_bars_are_the_noise_at_a_known_level_and_wide_at_a_new_one():
    levels, X, y, _ = replicated("stations", noise=1, count=30)
    model = ef.SpectralRegressor().fit(X, y)
    assert_allclose(model.predict(levels, return_std=True)[1], 1, atol=0.1)
    assert model.predict(-levels, return_std=True)[1].min() > 4


def test_a_replicate_is_left_out_alone_as_a_refit_would():
    X = oracles.sites(20, 3)[np.arange(50) % 20]
    y, weights = X[:, 0] + oracles.table(50)[1] / 3, np.linspace(0.5, 2, 50)
    model = ef.HarmonicRegressor(2, alpha=0.05).fit(X, y, weights)
    for row in range(0, 50, 7):
        refit = clone(model).fit(X, y, weights * (np.arange(50) != row))
        assert model.cv_predictions_[row] == pytest.approx(refit.predict(X)[row], abs=1e-8)


def test_replicates_in_a_duplicated_file_score_as_in_the_original():
    _, X, y, _ = replicated("4 by 4", noise=1, count=2)
    once, twice = (
        ef.SpectralRegressor("rbf").fit(np.tile(X, (k, 1)), np.tile(y, k)) for k in (1, 2)
    )
    assert twice.cv_rmse_ == pytest.approx(once.cv_rmse_, rel=0.01)


def test_replicates_of_a_smooth_target_keep_the_smooth_fit():
    X = np.linspace(0, 1, 30).repeat(3)[:, None]
    y = np.sin(3 * X[:, 0]) + 0.3 * np.random.default_rng(0).standard_normal(90)
    model = ef.SpectralRegressor("rbf").fit(X, y)
    assert_allclose(model.predict(X), model.predict(X + 1e-4), atol=1e-3)


ROUNDINGS = {
    "float32": lambda values: values.astype(np.float32),
    "4 decimals": lambda values: values.round(4),
    "1e-9": lambda values: values + 1e-9 * np.random.default_rng(1).standard_normal(values.shape),
    "1e-3": lambda values: values + 1e-3 * np.random.default_rng(1).standard_normal(values.shape),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("d", [1, 3, 30])
@pytest.mark.parametrize("model", [ef.SpectralRegressor("laplace"), KERNEL_MODELS[3]], ids=repr)
def test_rounded_copies_of_noise_are_not_predictable(model, d, rounding):
    X, y = oracles.table(150, 30)[0][:, :d], np.random.default_rng(5).standard_normal(150)
    rounded = ROUNDINGS[rounding]
    model = clone(model).fit(np.vstack([X, rounded(X)]), np.r_[y, rounded(y)])
    assert model.cv_rmse_ > 0.9 * y.std()


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_copies_do_not_raise_the_degree(rounding):
    X, y, _ = ef.make_spherical_polynomial(150, 3, 2, noise_std=0.3, random_state=0)
    copies = oracles.unit(ROUNDINGS[rounding](X).astype(float))
    X, y = np.vstack([X, copies]), np.r_[y, ROUNDINGS[rounding](y)]
    for model in (ef.HarmonicRegressor(), ef.GDPRegressor(width=512, random_state=0)):
        assert model.fit(X, y).degree_ == 2
        assert 0.25 < model.cv_rmse_ < 0.36


def test_copies_are_found_among_rows_beyond_the_sample(effort):
    effort(exact_rows=200)
    X, y = oracles.table(300)
    model = ef.SpectralRegressor("rbf", length_scale=1, alpha=0.1, n_landmarks=100)
    exact = clone(model).fit(np.vstack([X, X]), np.r_[y, y])
    model.fit(np.vstack([X, X.astype(np.float32)]), np.r_[y, y])
    assert len(model.cv_rows_) == len(exact.cv_rows_) == 400


@pytest.mark.parametrize("seed", range(5))
def test_close_rows_of_a_dense_curve_are_no_copies(seed):
    X = np.random.default_rng(seed).uniform(0, 1, (300, 1))
    model = ef.SpectralRegressor("laplace", length_scale=1, alpha=0).fit(X, np.sin(3 * X[:, 0]))
    assert_allclose(model.predict(X), np.sin(3 * X[:, 0]), atol=1e-7)


def test_a_duplicated_file_is_not_memorised():
    X, y = oracles.table(150, noise=0.5)
    model = ef.SpectralRegressor("rbf").fit(np.vstack([X, X]), np.r_[y, y])
    assert oracles.rms(model.predict(X) - y) > 0.3
