"""Bounds, quantiles, the weights of new rows, and growth past the largest target."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import eigenfit as ef

import oracles

pytestmark = pytest.mark.filterwarnings("error", "ignore:The held-out error is gross")


def percentages(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, np.minimum(70 + 50 * X[:, 0] + 10 * rng.standard_normal(n), 100)


def test_a_pile_is_a_bound_that_nothing_passes():
    with pytest.warns(ef.EigenfitWarning, match="piles up at 100.*bounds=None"):
        model = ef.SpectralRegressor().fit(*percentages(400))
    X, y = percentages(3000, 1)
    samples = model.sample_y(percentages(20, 1)[0], 4000, random_state=0)
    assert model.bounds_ == (None, 100)
    assert model.predict(3 * X).max() <= 100
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=1)
    low, high = model.predict_interval(X)
    assert high.max() == samples.max() == 100
    assert np.mean((low <= y) & (y <= high)) > 0.87
    assert_allclose(samples.mean(axis=1), model.predict(X[:20]), atol=0.6)
    assert ef.SpectralRegressor(bounds=None).fit(*percentages(100)).bounds_ == (None, None)


def test_a_few_rows_at_the_extreme_are_no_pile_unless_they_weigh_much():
    rng = np.random.default_rng(0)
    X, y = rng.random((500, 1)), np.r_[np.full(6, 9.0), rng.standard_normal(494)]
    model = ef.SpectralRegressor("rbf", length_scale=1, alpha=1, loss="squared")
    assert model.fit(X, y).bounds_ == (None, None)
    with pytest.warns(ef.EigenfitWarning, match="piles up at 9"):
        assert model.fit(X, y, np.where(y == 9, 4, 1)).bounds_ == (None, 9)


def test_given_bounds_hold_and_refuse_a_target_outside():
    X = np.linspace(0, 1, 30)[:, None]
    model = ef.SpectralRegressor("ard", bounds=(-1, 2)).fit(X, X[:, 0] - 0.5)
    assert_allclose(model.predict([[-7], [0.5], [7]]), [-1, 0, 2], atol=1e-3)
    with pytest.raises(ValueError, match=r"0.5 in row 29, which is above its upper bound of 0.4"):
        model.set_params(bounds=(None, 0.4)).fit(X, X[:, 0] - 0.5)
    for bad in [(1, 0), (0,), "none", (0, "1"), (np.nan, 1)]:
        with pytest.raises(ValueError, match="bounds must be"):
            model.set_params(bounds=bad).fit(X, X[:, 0])


@pytest.mark.parametrize("model", [ef.SpectralRegressor("rbf"), ef.HarmonicRegressor(1)], ids=repr)
def test_quantiles_error_bars_and_samples_take_the_new_rows_weight(model):
    rng, X = np.random.default_rng(0), oracles.sites(1000, 3)
    weights = np.exp(rng.uniform(-2, 2, 1000))
    model.fit(X, X[:, 0] + rng.standard_normal(1000) / np.sqrt(weights), weights)
    new, given, levels = X[:2], np.array([0.1, 10]), [0.9, 0.1, 0.5]
    quantiles, stds = model.predict_quantiles(new, levels, sample_weight=given), given**-0.5
    z = (quantiles - new[:, :1]) / stds[:, None]
    assert_allclose(z, np.tile(stats.norm.ppf(levels), (2, 1)), atol=0.35)
    assert_allclose(model.predict_interval(new, 0.8, sample_weight=given), quantiles.T[[1, 0]])
    assert_allclose(model.predict(new, True, sample_weight=given)[1], stds, rtol=0.15)
    assert_allclose(
        model.sample_y(new, 2000, sample_weight=given, random_state=0).std(1), stds, 0.2
    )
    assert_array_equal(model.predict(new, sample_weight=given), model.predict(new))
    with pytest.raises(ValueError, match="not positive in row 1"):
        model.predict_interval(new, sample_weight=[1, 0])
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_quantiles(new, [10, 90])


def test_growth_goes_on_where_the_fit_is_sure_and_not_where_it_is_not():
    rng = np.random.default_rng(0)
    X, corner = rng.random((200, 4)), np.outer([0.9, 0.95, 0.99], np.ones(4))
    y = np.exp(2 * X.sum(axis=1) + 0.05 * rng.standard_normal(200))
    model = ef.SpectralRegressor().fit(X, y)
    assert_allclose(model.predict(corner), np.exp(2 * corner.sum(axis=1)), rtol=0.05)
    assert model.predict(1000 * corner).max() < 2 * y.max()


def test_a_rate_may_reach_its_bound_whatever_the_rounding():
    X = np.random.default_rng(0).random((200, 2)) + 0.1
    y = np.minimum(X[:, 0], 0.7) * X[:, 1]
    assert (y / X[:, 1]).max() > 0.7
    model = ef.SpectralRegressor("rbf", length_scale=1, alpha=1, exposure=1, bounds=(0, 0.7))
    assert (model.fit(X, y).predict(X) <= 0.7 * X[:, 1]).all()
    with pytest.raises(ValueError, match=r"target over its exposure is 0\.7 in row"):
        model.set_params(bounds=(0, 0.6)).fit(X, y)
