"""The backtest: its forecasts against refits, what counts as a series, and the horizon."""

import warnings
from copy import copy
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import eigenfit as ef
from eigenfit._estimators.base import fitted_of, set_fitted
from eigenfit._selection import forecasting
from eigenfit._validation.horizon import duration_text, horizon_days

NAMED = {"kernel": "laplace", "length_scale": 1.0, "alpha": 0.05, "target_transform": None}


def days(count):
    return pd.DataFrame({"date": pd.date_range("2022-01-01", periods=count)})


def walk(count, seed=0):
    return np.random.default_rng(seed).normal(size=count).cumsum()


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def by_cutoff(model, times):
    """Split the backtest's forecasts where their dates step back, as a new cut-off begins."""
    steps = np.diff(np.asarray(times)[model.cv_rows_])
    return np.split(np.arange(len(model.cv_rows_)), 1 + np.flatnonzero(steps < 0 * steps))


def test_the_backtest_equals_refits_at_a_fixed_kernel():
    """The rows are shuffled, weighted and stacked, with another input and some copies."""
    rng = np.random.default_rng(0)
    X = pd.concat([days(40).assign(shop=name, price=rng.normal(size=40)) for name in "ab"])
    y = X.price + np.tile(walk(40), 2) + 3 * (X.shop == "a") + 0.3 * rng.normal(size=80)
    order = rng.permutation(np.r_[:80, 30:36])
    X, y, weights = X.iloc[order], y.to_numpy()[order], rng.uniform(0.5, 2, 86)
    model = ef.SpectralRegressor("ard", horizon="5D").fit(X, y, weights)
    assert (model.cv_kind_, model.cv_rmse_) == ("forecast", model.cv_scores_["forecast"])
    folds = by_cutoff(model, X.date)
    assert model.cv_method_ == f"forecasts up to 5 days ahead, from {len(folds)} cut-offs"
    for fold in folds[::5]:
        rows = model.cv_rows_[fold]
        known = (X.date < X.date.iloc[rows].min()).to_numpy()
        assert X.date.iloc[rows].nunique() == 5
        refit = ef.SpectralRegressor(model.kernel_, alpha=model.alpha_)
        refit.fit(X[known], y[known], weights[known])
        assert_allclose(model.cv_predictions_[fold], refit.predict(X.iloc[rows]), atol=1e-6)
    errors = model.cv_predictions_ - y[model.cv_rows_]
    assert_allclose(model.cv_rmse_**2, np.average(errors**2, weights=weights[model.cv_rows_]))


def test_only_later_dates_are_widened_and_a_saved_model_keeps_that(tmp_path):
    X, y = days(260), walk(260) + walk(260, 1).cumsum() / 5
    model = ef.SpectralRegressor(**NAMED | {"length_scale": 30.0}, horizon=timedelta(days=20))
    model.fit(X[:240], y[:240])
    plain = copy(model)
    predictor = replace(fitted_of(model).predictor, widening=None)
    set_fitted(plain, replace(fitted_of(model), predictor=predictor))
    widened, own = (each.predict(X, return_std=True)[1] for each in (model, plain))
    assert_allclose(widened[:240], own[:240])
    assert (widened[245:] > 2 * own[245:]).all()
    ef.save(model, tmp_path / "model")
    loaded = ef.load(tmp_path / "model")
    assert (loaded.horizon, loaded.cv_scores_) == (model.horizon, model.cv_scores_)
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_a_long_series_is_thinned_and_scores_alike(monkeypatch):
    X, y = days(300), walk(300)
    whole = ef.SpectralRegressor("ard", horizon="20D").fit(X, y)
    monkeypatch.setattr(forecasting, "_MOST_ROWS", 150)
    thinned = ef.SpectralRegressor(whole.kernel_, horizon="20D").fit(X, y)
    assert "sampled rows" in thinned.cv_method_
    assert_allclose(thinned.cv_rmse_, whole.cv_rmse_, rtol=0.2)
    assert whole.cv_rmse_ > 2 * whole.cv_scores_["rows"]


@pytest.mark.parametrize("names", [list("abcdef"), range(6)])
def test_stacked_series_are_cut_at_one_date_without_a_warning(names):
    X = pd.concat([days(50).assign(shop=name) for name in names])
    y = np.concatenate([walk(50, seed) + 20 * seed for seed in range(6)]) - 30
    with warnings.catch_warnings(action="error"):
        model = ef.SpectralRegressor(**NAMED).fit(X, y)
    assert model.cv_kind_ == "forecast"
    assert (np.unique(X.date.iloc[model.cv_rows_], return_counts=True)[1] % 6 == 0).all()


def test_sales_with_a_date_are_no_series_unless_a_horizon_is_given():
    rng = np.random.default_rng(0)
    X = days(60).iloc[day := rng.integers(60, size=240)].assign(size=rng.normal(size=240))
    y = X["size"] + day / 20 + rng.normal(size=240)
    model = ef.SpectralRegressor(**NAMED).fit(X, y)
    assert model.cv_kind_ == "rows"
    assert "forecast" in model.cv_scores_
    assert model.set_params(horizon="1W").fit(X, y).cv_kind_ == "forecast"
    assert model.fit(X, y, groups=day % 10).cv_kind_ == "groups"


def test_a_date_that_does_not_matter_has_no_backtest():
    X = days(100).assign(x=np.random.default_rng(0).normal(size=100))
    assert "forecast" not in ef.SpectralRegressor("ard").fit(X, np.sin(X.x)).cv_scores_


def test_counts_are_backtested_as_totals():
    rng = np.random.default_rng(0)
    X = days(150).assign(hours=rng.uniform(1, 9, 150))
    means = X.hours.to_numpy() * np.where(X.date.dt.day_of_week > 4, 3, 0.3)
    y = rng.poisson(means)
    model = ef.SpectralRegressor("ard", loss="poisson", exposure="hours").fit(X, y)
    assert model.cv_kind_ == "forecast"
    assert_allclose(model.cv_rmse_, rms(model.cv_predictions_ - y[model.cv_rows_]))
    assert rms(model.cv_predictions_ - means[model.cv_rows_]) < 0.25 * means.std()


def test_classes_are_harder_to_forecast_than_to_fill_in():
    spells = np.repeat(np.random.default_rng(0).permutation(np.arange(21) % 3), 10)
    model = ef.SpectralClassifier("ard").fit(days(210), spells)
    assert model.cv_kind_ == "forecast"
    assert_allclose(model.cv_log_loss_, log_loss(spells[model.cv_rows_], model.cv_probabilities_))
    assert model.cv_log_loss_ > 1.5 * model.cv_scores_["rows"]


@pytest.mark.parametrize(
    ("horizon", "text"),
    [
        ("28D", "28 days"),
        ("4 weeks", "28 days"),
        ("1h", "1 hour"),
        ("90min", "1.5 hours"),
        ("60 months", "5 years"),
        (pd.Timedelta(days=365), "365 days"),
        (np.timedelta64(30, "s"), "30 seconds"),
        (np.timedelta64(4, "Y"), "4 years"),
    ],
)
def test_durations(horizon, text):
    assert duration_text(horizon_days(horizon)) == text


@pytest.mark.parametrize("horizon", [28, "28", "6M", "0D", timedelta(days=-1), None])
def test_a_horizon_needs_a_size_and_a_unit(horizon):
    with pytest.raises(ValueError, match="positive duration with its unit"):
        ef.SpectralRegressor(horizon=horizon).fit(days(30), walk(30))


def test_a_horizon_needs_dates_that_are_long_enough():
    with pytest.raises(ValueError, match="no input is a date"):
        ef.SpectralRegressor(horizon="7D").fit(np.arange(30.0)[:, None], walk(30))
    with pytest.warns(ef.EigenfitWarning, match="only half of that ahead"):
        model = ef.SpectralRegressor(**NAMED, horizon="1Y").fit(days(30), walk(30))
    assert "15 days ahead" in model.cv_method_


def test_what_stacked_series_share_on_one_day_is_not_carried_forward():
    rng = np.random.default_rng(0)
    X = pd.concat([days(70).assign(shop=name) for name in "abc"])
    y = np.repeat([-9, 0, 9], 70) + np.tile(4 * rng.normal(size=70), 3) + rng.normal(size=210)
    model = ef.SpectralRegressor("ard").fit(X, y)
    assert model.cv_rmse_ < 1.15 * np.hypot(4, 1)
