import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

import eigenfit as ef

import oracles
from shared_data import standard_split

RAW = {"standardize": False, "fit_intercept": False}


@pytest.mark.parametrize("alpha", [1e-5, 0.1, 100])
def test_it_equals_kernel_ridge(alpha):
    (X, y), (new, _), weights = (
        oracles.table(200),
        oracles.table(30, seed=1),
        np.linspace(0.1, 2, 200),
    )
    ours = ef.SpectralRegressor("rbf", length_scale=2, alpha=alpha, **RAW).fit(X, y, weights)
    theirs = KernelRidge(alpha, kernel="rbf", gamma=1 / 8).fit(X, y, weights)
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-7, rtol=0)


@pytest.mark.parametrize("n_landmarks", [None, 40])
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_equals_refits_with_weights_and_replicates(intercept, n_landmarks):
    rng = np.random.default_rng(0)
    inputs = np.r_[np.arange(40), rng.integers(0, 40, 25)]
    X, y = (values[inputs] for values in oracles.table(40))
    y, weights = 5 + y + 0.1 * rng.standard_normal(65), rng.uniform(0.2, 3, 65)
    scaled = X / np.sqrt(np.diag(np.cov(X.T, aweights=weights, bias=True)))
    model = ef.SpectralRegressor(
        "matern52", length_scale=1.5, alpha=0.03, fit_intercept=intercept, n_landmarks=n_landmarks
    )
    K = oracles.kernel("matern52", scaled, scaled, 1.5)
    expected = oracles.refitted_rmse(K, y, 0.03, weights, np.arange(65), intercept)
    assert model.fit(X, y, weights).cv_rmse_ == pytest.approx(expected, rel=1e-8)
    assert_allclose(model.predict(X), oracles.kernel_ridge(K, y, K, 0.03, weights, intercept))
    assert model.cv_method_ == "exact leave-one-out"


def test_gradient_descent_and_cutoff_match_their_definitions():
    X, y = oracles.table(100)
    K, dual = oracles.kernel("laplace", X, X, 2), np.zeros(100)
    for _ in range(200):
        dual -= 0.9 / 100 * (K @ dual - y)
    descent = ef.SpectralRegressor(
        "laplace", length_scale=2, filter="gradient_descent", n_steps=200, **RAW
    )
    assert_allclose(descent.fit(X, y).predict(X), K @ dual, atol=1e-10)
    U = oracles.top_eigenpairs(K, 12)[1]
    cutoff = ef.SpectralRegressor("laplace", length_scale=2, filter="cutoff", rank=12, **RAW)
    assert_allclose(cutoff.fit(X, y).predict(X), U @ (y @ U), atol=1e-10)


@pytest.mark.parametrize("n_landmarks", ["auto", 150])
@pytest.mark.parametrize(
    ("filter", "setting"), [("ridge", "alpha"), ("gradient_descent", "n_steps"), ("cutoff", "rank")]
)
def test_each_filter_tunes_itself_with_an_honest_score(filter, setting, n_landmarks):
    (X, y), (new, truth) = oracles.table(300), oracles.table(2000, seed=1)
    model = ef.SpectralRegressor(filter=filter, n_landmarks=n_landmarks).fit(X, y)
    mean, std = model.predict(new, return_std=True)
    assert oracles.rms(mean - truth) < 0.25
    # Medians, since one far row can decide a mean square.
    assert 0.75 < np.median(abs(model.cv_predictions_ - y)) / np.median(abs(mean - truth)) < 1.3
    assert 0.88 < np.mean(np.abs(mean - truth) < 1.96 * std) < 0.99
    chosen = {"length_scale": model.length_scale_, setting: getattr(model, f"{setting}_")}
    fixed = ef.SpectralRegressor(model.kernel_, filter=filter, n_landmarks=n_landmarks, **chosen)
    assert_allclose(fixed.fit(X, y).predict(new), mean, atol=1e-5)
    results = pd.DataFrame(model.cv_results_)
    assert set(results.kernel) == {"ard", "learned"}
    assert results.cv_rmse[results.kernel == model.kernel_].item() == model.cv_rmse_


def test_the_range_of_scales_grows_to_hold_the_best():
    X = np.random.default_rng(0).uniform(-1, 1, (350, 1))
    model = ef.SpectralRegressor("rbf").fit(X, np.sin(80 * X[:, 0]) + 0.05 * np.cos(1e4 * X[:, 0]))
    assert min(model.cv_results_["length_scale"]) < model.length_scale_ < 0.1
    assert model.cv_rmse_ < 0.15


def test_several_targets_equal_separate_fits():
    X, y = oracles.table(120)
    Y = np.column_stack([y, 1e4 * X[:, 0] + 3])
    model = ef.SpectralRegressor("rbf", length_scale=2, alpha=0.01)
    mean, std = model.fit(X, Y).predict(X, return_std=True)
    for k in range(2):
        assert_allclose(model.fit(X, Y[:, k]).predict(X, return_std=True), [mean[:, k], std[:, k]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_names(frame):
    X, y = oracles.table(60)
    named = frame(dict(zip("abc", X.T, strict=True)))
    model = ef.SpectralRegressor().fit(named, y)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert_allclose(model.predict(named), ef.SpectralRegressor().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(named[["b", "a", "c"]])


def test_a_callable_kernel_equals_the_named_one():
    X, y = oracles.table(100)
    named = ef.SpectralRegressor("laplace", length_scale=3).fit(X, y)
    own = ef.SpectralRegressor(lambda A, B: oracles.kernel("laplace", A, B, 3)).fit(X, y)
    assert_allclose(own.predict(X + 1, return_std=True), named.predict(X + 1, return_std=True))


@pytest.mark.parametrize("n_landmarks", [None, 20])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda A, B: -A @ B.T, "materially negative"),
        (lambda A, B: A @ B.T + A[:, :1], "not symmetric"),
        (lambda A, B: np.ones(len(A)), "shape"),
        (lambda A, B: A @ B.T * np.nan, "NaN"),
    ],
)
def test_a_callable_that_is_no_kernel_is_refused(kernel, message, n_landmarks):
    with pytest.raises(ValueError, match=message):
        ef.SpectralRegressor(kernel, n_landmarks=n_landmarks).fit(*oracles.table(30))


def test_a_setting_of_another_filter_is_not_ignored_silently():
    with pytest.warns(ef.EigenfitWarning, match="rank is ignored: it sets filter='cutoff'"):
        ef.SpectralRegressor(rank=5).fit(*oracles.table(30))


@pytest.mark.parametrize(("name", "best_peer"), [("energy", 0.5086), ("concrete", 3.794)])
def test_real_tables_beat_the_peers_with_calibrated_intervals(name, best_peer):
    X, y, X_test, y_test = standard_split(name)
    model = ef.SpectralRegressor().fit(X, y)
    mean, std = model.predict(X_test, return_std=True)
    assert oracles.rms(mean - y_test) < best_peer
    assert 0.9 <= np.mean(np.abs(mean - y_test) < 1.96 * std) <= 0.98
    assert model.predict(X_test + 20 * X.std(axis=0), return_std=True)[1].min() > 2 * np.median(std)
