"""Warnings about dependent rows, outliers and weights; the Huber loss; bars beyond the data."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import eigenfit as ef

import oracles
from shared_data import shared_path, standard_split

pytestmark = pytest.mark.filterwarnings("error")

MODELS = [
    ef.SpectralRegressor(),
    ef.RandomFeatureRidge("laplace", n_components=150, random_state=0),
]


def warnings_of(fit, *rows):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit(*rows)
    return [str(warning.message) for warning in caught]


def dependent(kind):
    """X, y, and each row's true group."""
    rng = np.random.default_rng(0)
    if kind.endswith("lines"):
        X, y, lines = oracles.survey_lines(8)
        order = rng.permutation(320) if kind == "shuffled lines" else np.arange(320)
        return X[order], y[order], lines[order]
    if kind == "hourly":
        hours = np.arange(400.0)
        weather = np.convolve(rng.standard_normal(420), np.hanning(21), "valid") / 3
        return hours[:, None], weather + 0.01 * rng.standard_normal(400), hours // 40
    stations = rng.permutation(np.arange(300) % 15)
    X = rng.uniform(size=(15, 2))[stations]
    y = 0.4 * rng.standard_normal(15)[stations] + 0.03 * rng.standard_normal(300)
    if kind == "stations in time":
        return np.column_stack([X, rng.uniform(size=300)]), y, stations
    return X + (kind == "clusters") * 2e-3 * rng.standard_normal(X.shape), y, stations


@pytest.mark.filterwarnings("ignore:The best length scale", "ignore:The held-out error is gross")
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    "kind", ["lines", "shuffled lines", "hourly", "stations", "stations in time", "clusters"]
)
def test_dependent_rows_get_a_warning_with_both_figures(kind, model):
    X, y, groups = dependent(kind)
    model = clone(model)
    (message,) = (text for text in warnings_of(model.fit, X, y) if "Give groups" in text)
    reported, on_new = map(float, re.findall(r"RMSE of (\S+) .* it is (\S+)\. ", message)[0])
    assert reported == pytest.approx(model.cv_rmse_, rel=0.01)
    assert on_new > 0.8 * clone(model).fit(X, y, groups=groups).cv_rmse_ > 2 * reported


@pytest.mark.parametrize("step", ["h", "B"])
def test_a_dated_series_gets_a_backtest_in_place_of_a_warning(step):
    X = pd.DataFrame({"time": pd.date_range("2020", periods=150, freq=step)})
    model = ef.SpectralRegressor()
    assert not warnings_of(model.fit, X, dependent("hourly")[1][:150])
    assert model.cv_rmse_ == model.cv_scores_["forecast"] > 2 * model.cv_scores_["rows"]


@pytest.mark.parametrize("d", [1, 2, 6])
@pytest.mark.parametrize("frequency", [1, 8])
def test_sorted_independent_rows_get_none(d, frequency):
    X = oracles.table(300, 6)[0][:, :d]
    X = X[np.argsort(X[:, 0])].clip(-2, 2)
    y = np.sin(frequency * X[:, 0]) + 0.1 * np.random.default_rng(1).standard_normal(300)
    assert ef.SpectralRegressor("rbf").fit(X, y).cv_rmse_ > 0.08


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_smooth_curve_on_a_grid_gets_none(noise):
    x = np.linspace(0, 10, 200)
    y = np.sin(x) + noise * np.random.default_rng(0).standard_normal(200)
    assert ef.SpectralRegressor().fit(x[:, None], y).cv_rmse_ < 0.12


@pytest.mark.parametrize("name", ["kin8nm", "abalone"])
def test_real_independent_rows_get_none_in_any_order(name):
    X, y, *_ = standard_split(name, rows=700)
    orders = [np.arange(700), np.argsort(y), np.lexsort(X.T[::-1]), *np.argsort(X[:, :4].T)]
    model = ef.SpectralRegressor("rbf", length_scale=3)
    scores = [model.fit(X[order], y[order]).cv_rmse_ for order in orders]
    assert np.ptp(scores) < 1e-6 * scores[0]


@pytest.mark.parametrize("model", [*MODELS, ef.HarmonicRegressor()], ids=repr)
def test_a_gross_outlier_is_named(model):
    X, y, _ = ef.make_spherical_polynomial(300, 3, 2, noise_std=0.05, random_state=0)
    y[123] += 30
    with pytest.warns(ef.EigenfitWarning, match="gross.* rows? 123.*loss='huber'"):
        clone(model).fit(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_a_repeated_input_does_not_make_outliers_of_remote_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(150, 2))
    X[:3], X[-1] = [[4, 0], [0, 4], [-4, -4]], X[-2]
    y = np.sin(4 * X[:, 0]) + np.cos(3 * X[:, 1]) + 0.02 * rng.standard_normal(150)
    y[:3] = 3, -3, 3
    assert not warnings_of(ef.SpectralRegressor("rbf", length_scale=1).fit, X, y)
    y[50] += 30
    with pytest.warns(ef.EigenfitWarning, match="gross.* rows? 50"):
        ef.SpectralRegressor("rbf", length_scale=1).fit(X, y)


def test_an_outlier_is_named_though_the_sample_missed_it(effort):
    effort(exact_rows=100, few_scored_rows=100)
    X, y, _ = ef.make_spherical_polynomial(2000, 3, 2, noise_std=0.05, random_state=0)
    model = ef.HarmonicRegressor(2)
    row = np.setdiff1d(np.arange(2000), model.fit(X, y).cv_rows_)[500]
    y[row] += 30
    with pytest.warns(ef.EigenfitWarning, match=f"gross in one row at row {row}\\."):
        model.fit(X, y)


@pytest.mark.parametrize(
    "model",
    [ef.SpectralRegressor(), ef.SpectralRegressor("rbf", n_landmarks=60), ef.HarmonicRegressor()],
    ids=repr,
)
def test_the_huber_loss_fits_as_if_the_outliers_were_not_there(model):
    X, y, target = ef.make_spherical_polynomial(400, 3, 4, noise_std=0.05, random_state=0)
    spoilt, new = y + 20 * (np.arange(400) % 40 == 0), oracles.sites(1000, 3, seed=1)
    clean, robust = clone(model).fit(X, y), clone(model).set_params(loss="huber").fit(X, spoilt)
    errors = [oracles.rms(fit.predict(new) - target(new)) for fit in (clean, robust)]
    assert errors[1] < 1.25 * errors[0]
    assert robust.cv_rmse_ == pytest.approx(clean.cv_rmse_, rel=0.1)
    stated = re.search(r"less 10 outliers \((.+) with every row\)$", robust.cv_method_)[1]
    residuals = spoilt[robust.cv_rows_] - robust.cv_predictions_
    assert float(stated) == pytest.approx(oracles.rms(residuals), rel=1e-3)
    bars = [fit.predict(new, return_std=True)[1].mean() for fit in (clean, robust)]
    assert bars[1] == pytest.approx(bars[0], rel=0.1)


def test_the_huber_loss_recovers_the_geomagnetic_field():
    rows, test = (pd.read_csv(shared_path(f"igrf_br{end}.csv")).to_numpy() for end in ("", "_test"))
    y = rows[:, 2] * np.where(np.arange(4000) % 100, 1, -1)
    model = ef.HarmonicRegressor(loss="huber", max_degree=20)
    model.fit(ef.from_lat_lon(*rows.T[:2]), y)
    assert model.degree_ == 13
    assert oracles.rms(model.predict(ef.from_lat_lon(*test.T[:2])) - test[:, 2]) < 13


def test_an_unknown_loss_is_refused():
    with pytest.raises(ValueError, match=r"loss must be one of .*'squared', 'huber'"):
        ef.SpectralRegressor(loss="absolute").fit(*oracles.table(20))


@pytest.mark.parametrize("model", [*MODELS, ef.HarmonicRegressor()], ids=repr)
def test_one_row_with_nearly_all_the_weight_is_named(model):
    X, y, _ = ef.make_spherical_polynomial(100, 3, 2, noise_std=0.1, random_state=0)
    caught = warnings_of(clone(model).fit, X, y, np.where(np.arange(100) == 7, 1e12, 1))
    assert "row 7 alone holds 100% of the weight" in caught[0]


def test_bars_widen_to_the_targets_spread_beyond_the_data():
    X = np.random.default_rng(0).uniform(0, 6, (200, 1))
    y = np.sin(X[:, 0])
    inside, far = ef.SpectralRegressor().fit(X, y).predict([[3], [12]], return_std=True)[1]
    assert inside < 1e-3
    assert far >= 0.99 * y.std()


def test_only_an_empty_hemisphere_is_reported_and_a_region_is_called_one():
    rng = np.random.default_rng(0)
    survey = ef.from_lat_lon(rng.uniform(40, 50, 700), rng.uniform(0, 10, 700))
    crowded = np.vstack([oracles.sites(300, 3), survey])
    y, fit = rng.standard_normal(1000), ef.HarmonicRegressor(1).fit
    assert warnings_of(fit, crowded, y) == []
    assert re.search(r"a region of 6\.\d° radius", warnings_of(fit, survey, y[:700])[0])


@pytest.mark.filterwarnings("ignore:The best length scale", "ignore:The held-out error is gross")
@pytest.mark.parametrize("route", ["landmarks", "local"])
def test_the_routes_for_many_rows_get_the_warning_too(route):
    X, y, _ = dependent("hourly")
    with pytest.warns(ef.EigenfitWarning, match="Give groups"):
        ef.SpectralRegressor("laplace", length_scale=1, route=route).fit(X, y)


def test_the_huber_loss_says_when_it_discounts_many_rows():
    X, y = oracles.table(200)
    y = y + 30 * (np.arange(200) % 5 == 0)
    model = ef.SpectralRegressor("rbf", length_scale=2, loss="huber")
    with pytest.warns(ef.EigenfitWarning, match=r"discounted 2\d% of the rows"):
        model.fit(X, y)
