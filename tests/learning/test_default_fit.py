"""What "auto" must get right away from mid-sized tables. Each case pools several seeds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import qmc
from sklearn.linear_model import LinearRegression

import eigenfit as ef
from eigenfit._selection.comparison import preferred
from eigenfit._solvers.held_out import Losses

import oracles
from oracles import rms

pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")


def wave(X):
    return np.sin(6 * X[:, 0]) + X[:, 1]


def draw(target, n, d, seed, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d))
    return X, target(X) + noise * rng.standard_normal(n)


def outcomes(target, n, d, seeds, noise=0.1):
    """For each seed: the score, the error on new rows, and the coverage of 90% intervals."""
    new, truth = draw(target, 500, d, 99, noise)
    for seed in range(seeds):
        model = ef.SpectralRegressor().fit(*draw(target, n, d, seed, noise))
        low, high = model.predict_interval(new)
        covered = np.mean((low <= truth) & (truth <= high))
        yield model.cv_rmse_, rms(model.predict(new) - truth), covered


def branin(U):
    x, y = 15 * U[:, 0] - 5, 15 * U[:, 1]
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def test_a_nearly_linear_table_in_batches_predicts_a_new_batch():
    batch, ratios = np.arange(36) // 3, []
    for rng in map(np.random.default_rng, range(5)):
        X = np.c_[rng.normal(size=(12, 3))[batch], rng.normal(size=36)]
        y = X @ [2, 1, -4, 10] + rng.normal(size=12)[batch] + rng.normal(size=36)
        fits = (model.fit(X[:27], y[:27]) for model in (ef.SpectralRegressor(), LinearRegression()))
        ratios.append(np.divide(*(rms(fit.predict(X[27:]) - y[27:]) for fit in fits)))
    assert np.median(ratios) < 1.5
    assert max(ratios) < 3


def test_a_short_and_wide_table_has_an_honest_score():
    scores, errors, covered = np.transpose([*outcomes(wave, 100, 300, seeds=3)])
    assert 0.75 < np.median(scores / errors) < 1.33
    assert covered.mean() > 0.8


def test_a_step_has_an_honest_score():
    found = outcomes(lambda X: 1.0 * (X[:, 0] + X[:, 1] > 1), 200, 6, seeds=9, noise=0)
    assert 0.7 < np.median([error / score for score, error, _ in found]) < 1.3


def test_the_score_of_a_few_dozen_rows_is_not_too_low():
    found = outcomes(lambda X: X @ [3, 1, -1, 0], 28, 4, seeds=8, noise=0.4)
    scores, errors, _ = np.transpose([*found])
    assert 0.88 < rms(scores) / rms(errors) < 1.25


@pytest.mark.parametrize("seed", range(2))
def test_beyond_the_data_there_is_no_swing(seed):
    X, logs = draw(lambda X: 4 * X[:, 0], 200, 2, seed)
    model = ef.SpectralRegressor(target_transform=None).fit(X, np.exp(logs))
    # A line through these rows falls by about 45 for each unit.
    assert np.abs(model.predict([[-1, 0.5], [-2, 0.5]])).max() < 130


@pytest.mark.parametrize("seed", range(3))
def test_a_design_without_noise_is_interpolated(seed):
    U = qmc.LatinHypercube(2, rng=seed).random(20)
    model = ef.SpectralRegressor().fit(U, branin(U))
    assert rms(model.predict(U) - branin(U)) < 0.01 * branin(U).std()


def test_one_more_row_is_no_cliff():
    (new, truth), errors = draw(wave, 500, 6, 99), []
    for seed in range(3):
        X, y = draw(wave, 60, 6, seed)
        fits = (ef.SpectralRegressor().fit(X[:n], y[:n]) for n in (59, 60))
        errors.append([rms(fit.predict(new) - truth) for fit in fits])
    assert_allclose(*np.median(errors, axis=0), rtol=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_weights_choose_as_repeated_rows_do(seed):
    (X, y), counts = draw(wave, 80, 4, seed), 1 + np.arange(80) % 3
    weighted = ef.SpectralRegressor().fit(X, y, counts)
    repeated = ef.SpectralRegressor().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(1 - X), repeated.predict(1 - X), atol=0.01)


def test_kernels_that_fit_differently_print_differently():
    X, logs = draw(wave, 40, 2, 0)
    for_log = ef.SpectralRegressor("ard", target_transform="log").fit(X, np.exp(logs)).kernel_
    one, other = (ef.SpectralRegressor("ard").fit(X, y).kernel_ for y in (logs, logs**2))
    kernels = [for_log, one, other, "ard"]
    assert len({repr(ef.SpectralRegressor(kernel)) for kernel in kernels}) == len(kernels)


def test_ard_gives_lengths_and_noise_in_the_users_units():
    X, y = draw(wave, 150, 3, 0)
    frame = pd.DataFrame(X * [1000, 1, 1], columns=[*"abc"]).assign(kind=["p", "q"] * 75)
    model = ef.SpectralRegressor("ard").fit(frame, 50 * y)
    fast, _, idle, text = model.length_scales_
    assert 150 < fast < 1000
    assert idle > 2
    assert np.isnan(text)
    assert model.noise_std_ == pytest.approx(5, rel=0.25)
    assert not hasattr(ef.SpectralRegressor("rbf").fit(X, y), "length_scales_")


@pytest.mark.parametrize("route", ["exact", "landmarks", "local"])
def test_a_linear_trend_goes_on_past_the_data_with_growing_doubt(route):
    X, y = draw(lambda X: 10 * X[:, 0] + np.sin(9 * X[:, 1]), 300, 2, 0)
    far = np.array([[3, 0.5], [6, 0.5]])
    settings = {"length_scale": 0.5, "alpha": 0.01, "route": route}
    model = ef.SpectralRegressor("rbf", trend="linear", **settings).fit(X, y)
    assert_allclose(model.predict(far), 10 * far[:, 0], rtol=0.15)
    std = model.predict([[3, 0.5], [600, 0.5]], return_std=True)[1]
    assert std[1] > std[0]
    level = ef.SpectralRegressor("rbf", trend="constant", **settings).fit(X, y).predict(far)
    assert_allclose(level, 5, atol=1)


def test_a_linear_trend_is_the_sum_of_two_kernels():
    X, y = oracles.table(60)
    model = ef.SpectralRegressor("ard").fit(X, y)
    new, rows = ((A - X.mean(axis=0)) / X.std(axis=0) for A in (3 * X, X))
    K, K_new = (ef.kernel_matrix(A, rows, kernel=model.kernel_) for A in (rows, new))
    assert_allclose(model.predict(3 * X), oracles.kernel_ridge(K, y, K_new, model.alpha_), 0, 1e-6)
    assert np.diag(ef.kernel_matrix(new, kernel=model.kernel_)).min() > 1


def test_no_intercept_means_no_trend():
    with pytest.raises(ValueError, match="fit_intercept=False means no trend"):
        ef.SpectralRegressor(trend="linear", fit_intercept=False).fit(*oracles.table(20))


@given(st.integers(0, 99), st.floats(0.5, 1.5))
def test_the_first_model_is_kept_unless_the_other_wins_by_a_standard_error(seed, factor):
    first, second = np.random.default_rng(seed).exponential(size=(2, 50)) * [[1], [factor]]
    gaps = first - second
    wins = gaps.mean() > max(gaps.std() / np.sqrt(50), 0.01 * second.mean())
    backwards = Losses(np.arange(50)[::-1], second[::-1])
    winner, _ = preferred({"first": Losses(np.arange(50), first), "second": backwards})
    assert winner == ("second" if wins else "first")


def test_rows_of_one_group_count_once():
    rows, gains = np.arange(400), np.repeat([0.5, -0.3, 0.4, -0.3], 100)
    for groups, winner in ((None, "second"), (rows // 100, "first")):
        losses = {"first": np.ones(400), "second": 1 - gains}
        assert preferred({k: Losses(rows, v, groups) for k, v in losses.items()})[0] == winner
