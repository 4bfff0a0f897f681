"""Dates: their calendar, their terms in the kernel, and forecasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._backend.resources import Resources
from eigenfit._estimators.inputs import training_inputs
from eigenfit._selection.ard import ArdFamily
from eigenfit._selection.families import Examples, kernel_of
from eigenfit._selection.marginal_likelihood import MarginalLikelihood
from eigenfit._selection.series import WithTime
from eigenfit._tables.calendar import DAY_OF_YEAR, HOUR, WEEKDAY, calendar_column, cycles_shown

from shared_data import shared_path


def dates(start, count, step):
    return pd.DataFrame({"date": pd.date_range(start, periods=count, freq=step)})


def days_of(times):
    return np.asarray((times - pd.Timestamp(0, tz=times.dt.tz)) / pd.Timedelta(days=1))


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def shop(count=280):
    """Daily sales that rise, with busy weekends. The noise is 1."""
    X = dates("2023-01-02", count, "D")
    truth = np.arange(count) / 10 + 8 * (X.date.dt.day_of_week > 4).to_numpy() - 20
    return X, truth + np.random.default_rng(0).normal(size=count), truth


@pytest.mark.parametrize("zone", ["UTC", "Australia/Melbourne", "America/St_Johns"])
def test_the_calendar_is_that_of_the_local_clocks(zone):
    times = pd.Series(pd.date_range("2023-01-01", "2025-01-01", freq="437min", tz=zone))
    days, local = days_of(times), times.dt
    assert_allclose(calendar_column(HOUR, days, zone), local.hour + local.minute / 60)
    assert_allclose(calendar_column(WEEKDAY, days, zone), local.day_of_week)
    in_leap_year = local.day_of_year - 1 + (~local.is_leap_year & (local.month > 2))
    assert_allclose(calendar_column(DAY_OF_YEAR, days, zone), in_leap_year)


@pytest.mark.parametrize(
    ("count", "step", "cycles"),
    [
        (100, "h", (HOUR,)),
        (400, "h", (HOUR, WEEKDAY)),
        (400, "D", (WEEKDAY,)),
        (800, "D", (WEEKDAY, DAY_OF_YEAR)),
        (200, "W", (DAY_OF_YEAR,)),
        (40, "QS", (DAY_OF_YEAR,)),
        (40, "YE", ()),
    ],
)
def test_a_cycle_needs_rows_that_resolve_it_and_repeat_it(count, step, cycles):
    assert cycles_shown(days_of(dates("2001-01-01", count, step).date), "UTC") == cycles


@pytest.mark.parametrize("step", ["61h", "YS"])
def test_the_terms_gradient_and_their_finished_kernel(step):
    rng = np.random.default_rng(0)
    X = dates("1990-01-01", 40, step).assign(other=rng.normal(size=40))
    X["born"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(1461 * rng.integers(9, size=40), "D")
    inputs = training_inputs(ef.SpectralRegressor(), X, rng.normal(size=40))
    data = inputs.prepared(Resources.of(None), "table", 0)
    family = WithTime.of(ArdFamily.of(data), data)
    examples = Examples(data.sample.X, data.sample.y, np.ones(40))
    point = family.start.vector + 0.3 * rng.normal(size=len(family.start.vector))
    parameters = family.start.at(point)
    assert len(parameters.profiles) == (3 if step == "YS" else 4)

    def evaluated(vector):
        return MarginalLikelihood(family, 40)(parameters.at(vector), examples)

    steps = 1e-5 * np.eye(len(point))
    differences = [(evaluated(point + h)[0] - evaluated(point - h)[0]) / 2e-5 for h in steps]
    assert_allclose(evaluated(point)[1], differences, rtol=1e-4, atol=1e-5)
    K = 1 + parameters.amplitudes.sum() * kernel_of(family, parameters).gram(examples.X)
    K += parameters.noise * np.eye(40)
    loss = np.linalg.slogdet(K)[1] + np.vdot(examples.y, np.linalg.solve(K, examples.y))
    assert_allclose(evaluated(point)[0], loss / 2, rtol=1e-6)


@pytest.fixture(scope="module")
def model():
    X, y, _ = shop()
    return ef.SpectralRegressor("learned").fit(X[:210], y[:210])


@pytest.mark.parametrize("route", ["exact", "landmarks", "local"])
def test_the_trend_and_the_week_go_on_and_grow_less_sure(model, route):
    X, y, truth = shop()
    refit = ef.SpectralRegressor(model.kernel_, route=route).fit(X[:210], y[:210])
    assert rms(refit.predict(X[210:]) - truth[210:]) < 1.2  # A level forecast would err by 4.
    mean, std = refit.predict(dates("2023-08-07", 4, "182D"), return_std=True)
    assert (np.diff(mean) > 9).all()
    assert (np.diff(std) > 0).all()


def test_a_constant_trend_levels_off():
    X, y, _ = shop(120)
    model = ef.SpectralRegressor("ard", trend="constant").fit(X, y)
    assert np.ptp(model.predict(dates("2200-01-06", 2, "3640D"))) < 1


def test_a_forecast_is_saved_explained_and_sampled(model, tmp_path):
    X = shop()[0][-8:]
    mean, std = model.predict(X, return_std=True)
    ef.save(model, tmp_path / "model")
    assert_allclose(ef.load(tmp_path / "model").predict(X, return_std=True), (mean, std))
    assert_allclose(model.explain(X), mean[:, None] - model.baseline_, rtol=1e-8)
    paths = model.sample_y(X, 1000, random_state=0)
    assert_allclose(paths.std(axis=1), std, rtol=0.15)


def test_random_features_reproduce_the_terms(model):
    X, y, truth = shop()
    ridge = ef.RandomFeatureRidge(model.kernel_, n_components=1500, random_state=0)
    assert rms(ridge.fit(X[:210], y[:210]).predict(X[210:]) - truth[210:]) < 2


@pytest.mark.parametrize("is_multiplied", [True, False])
def test_the_log_is_fitted_where_the_seasons_grow_with_the_trend(is_multiplied):
    X, t = dates("2000-01-01", 132, "MS"), np.arange(132)
    wiggle = 0.2 * np.sin(t * np.pi / 6) + 0.03 * np.random.default_rng(0).normal(size=132)
    y = 100 * np.exp(t / 60 + wiggle) if is_multiplied else 100 + 4 * t + 200 * wiggle
    model = ef.SpectralRegressor().fit(X[:96], y[:96])
    assert model.target_transform_ == ("log" if is_multiplied else None)
    assert rms(model.predict(X[96:]) / y[96:] - 1) < 0.07


def test_the_log_is_tried_without_a_long_tail_if_the_spread_grows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 2))
    tried = []
    for noise in (0.1 * X[:, 0], 0.005):
        y = 0.1 + X[:, 0] + noise * rng.normal(size=300)
        tried.append("log" in ef.SpectralRegressor("ard").fit(X, y).cv_results_["target_transform"])
    assert tried == [True, False]


def test_an_incidental_date_does_no_harm():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(500, 3)), columns=list("abc"))
    truth = np.sin(4 * X.a) + X.b * X.c
    y = truth + 0.2 * rng.normal(size=500)
    X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.sort(rng.uniform(0, 999, 500)), "D")
    errors = [
        rms(ef.SpectralRegressor().fit(rows[:300], y[:300]).predict(rows[300:]) - truth[300:])
        for rows in (X, X.drop(columns="date"))
    ]
    assert errors[0] < errors[1] + 0.03  # beside the noise of 0.2


def test_the_classifier_foresees_the_weekends_and_a_drift():
    X, y, truth = shop()
    X["price"] = np.random.default_rng(1).uniform(-25, 20, len(X))
    model = ef.SpectralClassifier().fit(X[:210], y[:210] > X.price[:210])
    assert np.mean(model.predict(X[210:]) == (truth > X.price)[210:]) > 0.85


@pytest.mark.parametrize(
    ("name", "most", "least"), [("airline", 40, 0.75), ("mauna_loa", 4.1, 0.5)]
)
def test_real_series(name, most, least):
    frame = pd.read_csv(shared_path(f"time/{name}.csv.gz"), parse_dates=["date"])
    past, future = (frame[frame.set == part] for part in ("train", "test"))
    model, truth = ef.SpectralRegressor().fit(past[["date"]], past.iloc[:, -1]), future.iloc[:, -1]
    low, high = model.predict_interval(future[["date"]], 0.9)
    assert rms(model.predict(future[["date"]]) - truth) < most
    assert truth.between(low, high).mean() >= least
    assert (high - low)[-12:].mean() > 1.2 * (high - low)[:12].mean()
