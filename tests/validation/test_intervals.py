"""The noise model, intervals, the mean of a log target, and targets that pile up at zero."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenfit as ef
from eigenfit._validation.noise import _partitions

pytestmark = pytest.mark.filterwarnings("error", "ignore:The target piles up")


def segments(n, seed):
    """Two ordinary inputs, and a third that is 1 in the second segment."""
    rng = np.random.default_rng(seed)
    return np.c_[rng.random((n, 2)), np.arange(n) % 2], rng


def is_inside(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage)
    return (low <= y) & (y <= high)


def mostly_zero(n, seed, share):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    risk = X[:, 0] + 0.1 * rng.standard_normal(n)
    return X, (risk > np.quantile(risk, share)) * rng.gamma(4, 25, n)


def test_each_segment_is_covered_whatever_its_noise():
    covered, stds = [], []
    for seed in range(3):
        X, rng = segments(4600, seed)
        y = np.sin(3 * X[:, 0]) + np.where(X[:, 2], 1, 0.1) * rng.standard_normal(len(X))
        model = ef.SpectralRegressor("ard").fit(X[:600], y[:600])
        covered.append(is_inside(model, X[600:], y[600:]).reshape(-1, 2).mean(axis=0))
        stds.append(model.predict(X[600:], True)[1].reshape(-1, 2).mean(axis=0))
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.04)
    assert_allclose(np.mean(stds, axis=0), [0.1, 1], rtol=0.3)


@pytest.mark.parametrize("geometry", ["plane", "sphere"])
def test_a_noisy_region_is_found_on_a_map(geometry):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 2))
    is_noisy = np.hypot(X[:, 0] - 0.3, X[:, 1] + 0.2) < 0.6
    y = X[:, 0] + np.where(is_noisy, 0.5, 0.05) * rng.standard_normal(len(X))
    model = ef.SpectralRegressor("rbf", geometry="plane")
    if geometry == "sphere":
        X, model = ef.from_lat_lon(80 * X[:, 0], 180 * X[:, 1]), ef.HarmonicRegressor()
    inside = is_inside(model.fit(X[:1000], y[:1000]), X[1000:], y[1000:])
    assert 0.8 < inside[is_noisy[1000:]].mean() <= inside[~is_noisy[1000:]].mean() + 0.05 < 1.02


def test_even_noise_stays_constant():
    spreads = []
    for seed in range(9):
        X, rng = segments(300, seed)
        model = ef.SpectralRegressor("rbf").fit(X, X[:, 0] + 0.1 * rng.standard_normal(300))
        total, free = (model.predict(X, True, include_noise=flag)[1] for flag in (True, False))
        spreads.append(np.ptp(np.sqrt(total**2 - free**2)) / model.noise_std_)
    assert np.median(spreads) < 1e-6


@pytest.mark.parametrize("columns", [[0], [0, 1]])
@pytest.mark.parametrize("unit_rows", [1, 5])
def test_held_out_sizes_are_those_of_refits(columns, unit_rows):
    rng = np.random.default_rng(0)
    points, units = rng.random((60, 2)), np.arange(60) // unit_rows
    sizes = np.where(points[:, 0] > 0.5, 1.9, 0.1) * rng.uniform(0.9, 1.1, 60)
    partition = next(_partitions(points, [columns], units))
    W = np.zeros((60, len(partition.centres)))
    np.put_along_axis(W, partition.nearest, partition.weights, axis=1)
    others = units[:, None] != units
    refits = [
        w @ ((sizes[kept] @ W[kept] + 3) / (W[kept].sum(axis=0) + 3))
        for w, kept in zip(W, others, strict=True)
    ]
    assert_allclose(partition.smoothed(sizes)[1], refits)


def test_a_log_targets_mean_follows_its_noise():
    means = []
    for seed in range(12):
        X, rng = segments(400, seed)
        noise = np.where(X[:, 2], 1.1, 0.1)
        y = 10 * np.exp(noise * rng.standard_normal(400) - noise**2 / 2)
        model = ef.SpectralRegressor("ard", target_transform="log").fit(X, y)
        means.append(model.predict(X).reshape(-1, 2).mean(axis=0))
    assert_allclose(np.mean(means, axis=0), 10, rtol=0.12)


def test_intervals_widen_in_a_gap_as_the_errors_do():
    covered, x = [], np.linspace(0, 1, 500)[:, None]
    is_gap = np.abs(x[:, 0] * 5 % 1 - 0.5) < 0.1
    for seed in range(20):
        y = np.random.default_rng(seed).standard_normal(500).cumsum()
        model = ef.SpectralRegressor("laplace", length_scale=3, alpha=1e-4)
        with warnings.catch_warnings(action="ignore"):  # of rows that follow each other
            model.fit(x[~is_gap], y[~is_gap])
        covered.append(is_inside(model, x[is_gap], y[is_gap]))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("share", [0.8, 0.95])
def test_a_target_that_piles_up_at_zero_stays_above_it_and_keeps_its_mean(share):
    ratios = []
    for seed in range(3):
        X, y = mostly_zero(3500, seed, share)
        model = ef.SpectralRegressor().fit(X[:500], y[:500])
        assert model.predict(X).min() >= 0
        assert model.cv_predictions_.min() >= 0
        assert model.predict_interval(X)[0].min() == 0
        assert is_inside(model, X[500:], y[500:]).mean() > 0.85
        ratios.append(model.predict(X[:500]).mean() / y[:500].mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_steps_and_prices_are_not_outliers(seed):
    X, rng = segments(400, seed)
    step = 1.0 * (X[:, 0] + X[:, 1] > 1)
    assert ef.SpectralRegressor().fit(X, step).cv_rmse_ < 0.25
    prices = np.exp(7 * X[:, 0] ** 8 + 0.4 * rng.standard_normal(400))
    assert ef.SpectralRegressor("rbf").fit(X, prices).cv_rmse_ < prices.std()


@pytest.mark.parametrize("share", [0.9, 0.95])
def test_huber_names_a_pile_of_zeros_and_keeps_the_other_rows(share):
    X, y = mostly_zero(400, 0, share)
    with pytest.warns(ef.EigenfitWarning, match="Most of the targets are exactly 0.*loss='huber'"):
        model = ef.SpectralRegressor(loss="huber").fit(X, y)
    assert model.predict(X).mean() > 0.6 * y.mean()
    assert model.cv_rmse_ > 0.4 * y.std()


def test_two_groups_are_too_few():
    X, rng = segments(100, 0)
    with pytest.warns(ef.EigenfitWarning, match="only 2 groups"):
        ef.SpectralRegressor("rbf", length_scale=1).fit(
            X, X[:, 2] + rng.random(100), groups=X[:, 2]
        )


def test_few_rows_cannot_vouch_for_a_high_coverage():
    X, rng = segments(8, 0)
    model = ef.SpectralRegressor().fit(X, rng.random(8))
    low, high = model.predict_interval(X, 0.8)
    with pytest.warns(ef.EigenfitWarning, match="8 held-out rows are too few.*at most 0.888"):
        lower, higher = model.predict_interval(X, 0.99)
    assert (higher - lower > 1.5 * (high - low)).all()


@pytest.fixture(scope="module", params=[None, "log"])
def skewed(request):
    X, rng = segments(150, 0)
    y = np.exp(X[:, 0] + (0.1 + 0.3 * X[:, 2]) * rng.standard_normal(150))
    return ef.SpectralRegressor("rbf", target_transform=request.param).fit(X, y)


@settings(max_examples=20)
@given(
    st.lists(st.floats(0.05, 0.99), min_size=2, max_size=2),
    st.lists(st.floats(-1e3, 1e3), min_size=3, max_size=3),
)
def test_intervals_are_nested_around_the_mean(skewed, coverages, row):
    (low, high), (lower, higher) = (skewed.predict_interval([row], c) for c in sorted(coverages))
    ends = np.ravel([lower, low, skewed.predict([row]), high, higher])
    assert np.isfinite(ends).all()
    assert (np.diff(ends) >= -1e-9).all()
