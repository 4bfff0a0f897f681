"""The degree where rows repeat, come in groups, or have heavy-tailed noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef

import oracles
from shared_data import shared_path

pytestmark = pytest.mark.filterwarnings("ignore:The (sites|rows are|held-out error is gross)")


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("reach", [80, 10])
def test_stations_read_many_times_give_their_own_means(noise, reach):
    rng = np.random.default_rng(0)
    stations = ef.from_lat_lon(rng.uniform(-reach, reach, 12), rng.uniform(-2, 2, 12) * reach)
    y = np.repeat(10 * rng.standard_normal(12), 30) + noise * rng.standard_normal(360)
    model = ef.HarmonicRegressor().fit(stations.repeat(30, axis=0), y)
    assert_allclose(model.predict(stations), y.reshape(12, 30).mean(axis=1), atol=0.01 + noise / 2)
    assert not noise or model.cv_rmse_ == pytest.approx(noise, rel=0.1)


def test_replicates_count_as_rows_in_the_limits():
    X = oracles.sites(12, 3).repeat(30, axis=0)
    y = X[:, 0] + np.random.default_rng(0).standard_normal(360)
    assert ef.select_degree(X, y, max_degree=4).degree == 1
    assert ef.HarmonicRegressor(4, alpha=0).fit(X, y).noise_std_ == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("spread", [1, 1.5])
def test_lognormal_noise_does_not_raise_the_degree(spread):
    degrees = []
    for seed in range(60):
        X, _, target = ef.make_spherical_polynomial(400, 3, 2, random_state=seed)
        noise = 0.1 * np.random.default_rng(seed).lognormal(0, spread, 400)
        degrees.append(ef.select_degree(X, target(X) + noise).degree)
    assert degrees.count(2) >= 59


@pytest.mark.parametrize("d", [3, 4])
def test_what_a_group_shares_is_not_taken_for_the_field(d):
    rng, groups = np.random.default_rng(0), np.arange(1200) // 10
    X = oracles.unit(oracles.sites(120, d)[groups] + 0.02 * rng.standard_normal((1200, d)))
    target = ef.make_spherical_polynomial(10, d, 2, random_state=0)[2]
    y = target(X) + 0.2 * rng.standard_normal(120)[groups] + 0.02 * rng.standard_normal(1200)
    assert ef.select_degree(X, y, max_degree=8).degree > 5
    assert ef.select_degree(X, y, max_degree=8, groups=groups).degree == 2
    model = ef.HarmonicRegressor(max_degree=8).fit(X, y, groups=groups)
    assert (model.degree_, model.cv_rmse_) == (2, pytest.approx(0.21, rel=0.2))
    assert oracles.rms(model.predict(X, True)[1]) == pytest.approx(model.cv_rmse_, rel=0.05)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_groups_of_independent_rows_leave_the_degree_as_it_is(noise):
    X, y, _ = ef.make_spherical_polynomial(1000, 3, 13, noise_std=noise, random_state=0)
    selection = ef.select_degree(X, y, groups=np.arange(1000) % 50)
    assert (selection.degree, selection.saturated, selection.max_degree) == (13, False, 21)


def test_held_out_tracks_of_an_altimeter():
    rows = pd.read_csv(shared_path("globe/jason3_wind.csv.gz"))
    X, y, new = ef.from_lat_lon(rows.lat, rows.lon), rows.windspeed, rows.segment % 5 == 2
    model = ef.HarmonicRegressor().fit(X[~new], y[~new], groups=rows.segment[~new])
    error = oracles.rms(model.predict(X[new]) - y[new])
    assert error <= 2.75
    assert model.cv_rmse_ == pytest.approx(error, rel=0.2)
