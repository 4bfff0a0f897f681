"""The log target, and prediction intervals."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import eigenfit as ef
from eigenfit._validation.intervals import Calibration

import oracles


def prices(n, seed=0, noise=0.3):
    """X, lognormal prices, and their true means."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 3))
    median = 1000 * np.exp(X[:, 0] + np.sin(X[:, 1]))
    return X, median * rng.lognormal(0, noise, n), median * np.exp(noise**2 / 2)


NEW, TRUTH, MEANS = prices(3000, seed=1)


@pytest.fixture(scope="module")
def model():
    return ef.SpectralRegressor("learned").fit(*prices(600)[:2])


def test_prices_get_a_log_and_everything_stays_in_their_units(model):
    assert model.target_transform_ == "log"
    mean, std = model.predict(NEW, return_std=True)
    assert oracles.rms(mean / MEANS - 1) < 0.08
    assert 0.8 < oracles.rms((TRUTH - mean) / std) < 1.2
    assert 0.75 < model.cv_rmse_ / oracles.rms(mean - TRUTH) < 1.3
    y = prices(600)[1]
    assert_allclose(oracles.rms(y[model.cv_rows_] - model.cv_predictions_), model.cv_rmse_)
    assert model.predict(100 * NEW).min() > 0


def test_predictions_are_means_and_not_medians():
    X, y, means = prices(600, noise=0.8)
    model = ef.SpectralRegressor("rbf", length_scale=3, target_transform="log").fit(X, y)
    assert 0.9 < model.predict(X).sum() / means.sum() < 1.1  # medians would give 0.73


@pytest.mark.parametrize(("kernel", "rows"), [("learned", 200), ("auto", 50)])
def test_the_kernel_brings_its_log_to_other_estimators(kernel, rows, tmp_path):
    X, y, _ = prices(rows, noise=0.05)
    ef.save(ef.SpectralRegressor(kernel).fit(X, y), tmp_path / "model.eigenfit")
    model = ef.load(tmp_path / "model.eigenfit")
    assert model.target_transform_ == "log"
    settings = {"length_scale": model.length_scale_, "alpha": model.alpha_}
    again = ef.SpectralRegressor(model.kernel_, **settings).fit(X, y)
    assert_allclose(again.predict(NEW), model.predict(NEW), rtol=1e-6)
    features = ef.RandomFeatureRidge(model.kernel_, n_components=100, random_state=0).fit(X, y)
    ef.save(features, tmp_path / "model.eigenfit")
    assert oracles.rms(ef.load(tmp_path / "model.eigenfit").predict(NEW) / MEANS - 1) < 0.1


def test_when_the_log_is_not_taken():
    X, y, _ = prices(50)
    assert ef.SpectralRegressor().fit(X, y).target_transform_ == "log"
    assert ef.SpectralRegressor("rbf").fit(X, y).target_transform_ == "log"
    assert ef.SpectralRegressor(fit_intercept=False).fit(X, y).target_transform_ is None
    assert ef.SpectralRegressor(target_transform=None).fit(X, y).target_transform_ is None
    assert ef.SpectralRegressor().fit(X, y - 500).target_transform_ is None
    with pytest.raises(ValueError, match="log target must be zero or more"):
        ef.SpectralRegressor(target_transform="log").fit(X, y - 500)


def test_counts_with_zeros_and_repeated_inputs():
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (400, 2)).astype(float)
    counts = rng.poisson(np.exp(X[:, 0]))
    model = ef.SpectralRegressor("rbf", target_transform="log").fit(X, counts)
    assert model.predict_interval(3 * X)[0].min() >= 0
    assert oracles.rms(model.predict(X) - np.exp(X[:, 0])) < 1
    assert 0.85 < model.cv_rmse_ / oracles.rms(counts - np.exp(X[:, 0])) < 1.2


def coverage_by_fifth(model, X, truth):
    low, high = model.predict_interval(X)
    covered = ((low <= truth) & (truth <= high))[np.argsort(model.predict(X))]
    return np.array([part.mean() for part in np.array_split(covered, 5)])


def test_intervals_follow_the_noise(model):
    plain = ef.SpectralRegressor("rbf", length_scale=2).fit(*prices(1000)[:2])
    for each in (model, plain):
        assert_allclose(coverage_by_fifth(each, NEW, TRUTH), 0.9, atol=0.075)


def test_intervals_on_the_sphere_and_for_several_targets():
    X, y, _ = ef.make_spherical_polynomial(3000, 3, 2, noise_std=0.2, random_state=0)
    harmonic = ef.HarmonicRegressor(2).fit(X[:800], y[:800])
    assert_allclose(coverage_by_fifth(harmonic, X[800:], y[800:]).mean(), 0.9, atol=0.03)
    both = ef.SpectralRegressor("ntk").fit(X[:200], np.c_[y, 10 * y][:200])
    low, high = both.predict_interval(X[:5], coverage=0.5)
    assert_allclose(np.c_[low[:, 1], high[:, 1]], 10 * np.c_[low[:, 0], high[:, 0]])
    for bad in (0, 1, 90, "wide"):
        with pytest.raises(ValueError, match="coverage"):
            both.predict_interval(X, bad)


def test_intervals_widen_beyond_the_data():
    X = np.random.default_rng(0).uniform(0, 6, (150, 1))
    low, high = ef.SpectralRegressor("rbf").fit(X, np.sin(X[:, 0])).predict_interval([[3], [14]])
    assert high[0] - low[0] < 0.01 < 1 < high[1] - low[1]


@given(st.integers(2, 1500), st.floats(0.01, 0.9999), st.integers(0, 9))
def test_quantiles_never_cross(n, coverage, seed):
    held_out, errors = np.random.default_rng(seed).standard_t(3, (2, n))
    levels = np.sort([0.5, coverage, 1 - coverage, coverage / 2, (1 + coverage) / 2])
    calibration = Calibration.of(held_out + errors + 1, held_out, np.ones(n), levels)
    assert (np.diff(calibration(np.linspace(-9, 9, 50), np.linspace(0, 2, 50))) >= -1e-12).all()


@pytest.mark.parametrize("levels", [1, 3])
def test_intervals_cover_where_many_rows_share_a_prediction(levels):
    rng = np.random.default_rng(0)
    X = np.arange(3000.0)[:, None] % 3
    y = 3 * (X[:, 0] % levels) + rng.standard_normal(3000)
    low, high = ef.SpectralRegressor("rbf").fit(X[:1000], y[:1000]).predict_interval(X[1000:])
    assert 0.85 < np.mean((low <= y[1000:]) & (y[1000:] <= high)) < 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("route", ["exact", "landmarks", "local"])
def test_outliers_of_a_log_target_are_judged_in_logs(route):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 1))
    y = np.exp(1.5 * X[:, 0] + 0.3 * rng.standard_normal(400))
    plain = ef.SpectralRegressor("rbf", length_scale=3, target_transform="log", route=route)
    robust = clone(plain).set_params(loss="huber")
    assert robust.fit(X, y).cv_rmse_ == pytest.approx(plain.fit(X, y).cv_rmse_, rel=0.2)
    y[5] *= 1000
    assert re.search(r"less 1 outlier \([\d.e+]+ with every row\)$", robust.fit(X, y).cv_method_)
    with pytest.warns(ef.EigenfitWarning, match="gross in one row at row 5"):
        plain.fit(X, y)
