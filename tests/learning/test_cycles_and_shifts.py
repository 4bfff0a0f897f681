"""Cycles of any length, shifts in level, and the other faults of a forecast."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._kernels.time import Shift
from eigenfit._kernels.transforms import Affine
from eigenfit._selection.cycles import CycleFamily, likeliest_cycle
from eigenfit._selection.families import Combined, Examples
from eigenfit._selection.marginal_likelihood import MarginalLikelihood
from eigenfit._selection.shifts import ShiftFamily, likeliest_shift

from oracles import rms

START = pd.Timestamp("2022-01-01")
T = np.arange(260)
NOISE = np.random.default_rng(0).normal(size=len(T))


def at(days):
    return pd.DataFrame({"date": START + pd.to_timedelta(days, "D")})


def fitted(truth, noise, days=T, known=200):
    """Return a model of the first rows, and the error of its forecast of the others."""
    model = ef.SpectralRegressor("ard").fit(at(days[:known]), (truth + noise * NOISE)[:known])
    return model, model.predict(at(days[known:])) - truth[known:]


def test_a_late_shift_is_dated_kept_and_saved(tmp_path):
    truth = 100 + 50 * (T >= 185)
    model, errors = fitted(truth, 4)
    assert (model.shifts_, model.cycles_) == ((datetime(2022, 7, 5),), ())
    assert rms(errors) < 3
    low, high = model.predict_interval(at(T[200:]))
    assert np.mean((low < (y := (truth + 4 * NOISE)[200:])) & (y < high)) > 0.8
    refit = ef.SpectralRegressor(model.kernel_).fit(at(T[50:230]), (truth + 4 * NOISE)[50:230])
    assert refit.shifts_ == model.shifts_
    assert rms(refit.predict(at(T[230:])) - 150) < 3
    ef.save(model, tmp_path / "model")
    assert ef.load(tmp_path / "model").shifts_ == model.shifts_


def test_two_cycles_are_found_at_uneven_times(tmp_path):
    days = np.sort(np.random.default_rng(1).uniform(0, 260, len(T)))
    truth = 10 * np.sin(2 * np.pi * days / 29.5) + 4 * np.cos(2 * np.pi * days / 4.4)
    model, errors = fitted(truth, 1, days)
    assert_allclose(model.cycles_, [4.4, 29.5], rtol=0.01)
    assert rms(errors) < 1
    ef.save(model, tmp_path / "model")
    loaded = ef.load(tmp_path / "model")
    assert_allclose(loaded.predict(at(days)), model.predict(at(days)))
    assert ef.SpectralRegressor(loaded.kernel_).fit(at(days), truth).cycles_[:2] == model.cycles_


def test_a_spike_every_ten_days_is_one_cycle():
    model, errors = fitted(20.0 * (T % 10 == 0) + 5 * (T % 7 == 0) - 9, 1)
    assert_allclose(model.cycles_, [7, 10], rtol=0.01)
    assert rms(errors) < 1


def test_the_first_and_the_last_day_of_a_month():
    days = at(T).date.dt
    errors = fitted((200 + 80 * days.is_month_start - 40 * days.is_month_end).to_numpy(), 4)[1]
    assert np.abs(errors).max() < 8


def test_a_falling_series_stops_at_zero_unless_told():
    X, y = at(T), 130 - T + NOISE
    model = ef.SpectralRegressor("ard").fit(X[:100], y[:100])
    with pytest.warns(ef.EigenfitWarning, match="bounds=None"):
        assert model.predict(X).min() == 0
    assert ef.SpectralRegressor(model.kernel_, bounds=None).fit(X[:100], y[:100]).predict(X)[-1] < 0


def test_noise_and_smooth_trends_seldom_show_either():
    X, u = pd.DataFrame({"date": pd.date_range(START, periods=60, freq="YS")}), T[:60] / 60
    trends = [0 * u, 10 * u, 20 * (u - 0.4) ** 2, 6 * np.tanh(8 * u - 4)] * 5
    noises = np.random.default_rng(0).normal(size=(len(trends), 60))
    models = [ef.SpectralRegressor().fit(X, y - 9) for y in trends + noises]
    assert sum(bool(model.cycles_ or model.shifts_) for model in models) <= 2


@pytest.fixture
def whitened():
    """Sorted uneven days, the inverse of a covariance, and its product with some targets."""
    days = np.sort(np.random.default_rng(2).choice(150, 80, replace=False)).astype(float)
    precision = np.linalg.inv(1e7 + np.exp(-np.abs(days[:, None] - days) / 20) + np.eye(80))
    y = 2 * np.sin(2 * np.pi * days / 6.3) + 5 * (days > 90) + NOISE[:80] / 2
    return days, precision, precision @ y[:, None]


def test_the_scan_of_steps_equals_the_gain_of_each(whitened):
    days, precision, dual = whitened
    steps = np.tri(80, k=-1)[:, :-1].T
    gains = [(step @ dual).item() ** 2 / (2 * step @ precision @ step) for step in steps]
    odds, shift = likeliest_shift(*whitened)
    assert shift == Shift(*days[np.argmax(gains) :][:2])
    assert odds == pytest.approx(max(gains) - np.log(80), rel=1e-4)


def test_the_periodogram_equals_its_sums(whitened):
    days, precision, dual = whitened
    odds, period = likeliest_cycle(days, 1.0, precision, dual)
    wave, span = np.exp(2j * np.pi * days / period), np.ptp(days)
    power = abs(wave @ dual).item() ** 2 / (wave.conj() @ precision @ wave).real
    assert period == pytest.approx(6.3, rel=0.01)
    assert odds == pytest.approx(power - np.log(span / period * np.log(span / 2 / 3)), abs=0.01)


def test_the_gradient_of_both_terms_equals_finite_differences():
    rng, to_days = np.random.default_rng(0), Affine(np.zeros(1, int), np.full(1, 9.0), np.ones(1))
    family = Combined(CycleFamily(to_days, 5.0, 1.0, 40.0), ShiftFamily(to_days, Shift(2.0, 3.0)))
    examples = Examples(rng.normal(size=(30, 1)), rng.normal(size=(30, 1)), np.ones(30))
    point = family.start.vector + 0.3 * rng.normal(size=len(family.start.vector))

    def evaluated(vector):
        return MarginalLikelihood(family, 30)(family.start.at(vector), examples)

    steps = 1e-6 * np.eye(len(point))
    differences = [(evaluated(point + h)[0] - evaluated(point - h)[0]) / 2e-6 for h in steps]
    assert_allclose(evaluated(point)[1], differences, rtol=1e-4, atol=1e-5)
