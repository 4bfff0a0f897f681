"""Faults that users of similar tools met, tried on every estimator that they could reach."""

import multiprocessing
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import eigenfit as ef
from eigenfit._backend.threads import serial_blas, thread_map

import oracles

TABLE_MODELS = [
    ef.SpectralRegressor(),
    ef.SpectralRegressor("matern52", n_landmarks=60),
    ef.RandomFeatureRidge(n_components=80, random_state=0),
    ef.GDPRegressor(width=512, random_state=0),
]
MODELS = [*TABLE_MODELS, ef.HarmonicRegressor()]


@pytest.fixture(scope="module")
def sphere():
    return ef.make_spherical_polynomial(200, 3, 3, noise_std=0.2, random_state=0)[:2]


def settings_of(model):
    names = ["degree_", "rank_", "kernel_", "length_scale_", "alpha_"]
    return [getattr(model, name, None) for name in names]


@pytest.mark.parametrize(
    "model",
    [
        ef.SpectralRegressor("laplace", length_scale=1, alpha=0),
        ef.SpectralRegressor("laplace", length_scale=1, alpha=0, n_landmarks=60),
        ef.RandomFeatureRidge("laplace", length_scale=1, alpha=0, random_state=0),
        ef.HarmonicRegressor(2, alpha=0),
        ef.GDPRegressor(rank=60, width=None),
    ],
    ids=repr,
)
def test_every_row_twice_with_no_ridge_predicts_the_mean(model):
    X, y, _ = ef.make_spherical_polynomial(60, 3, 2, random_state=0)
    assert_allclose(model.fit(np.vstack([X, X]), np.r_[y + 1, y - 1]).predict(X), y, atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        ef.SpectralRegressor("rbf", length_scale=1, alpha=1e-10),
        ef.RandomFeatureRidge(length_scale=1, n_components=150, alpha=1e-10, random_state=0),
        ef.HarmonicRegressor(3, alpha=1e-10),
    ],
    ids=repr,
)
def test_float32_input_with_a_tiny_ridge(model):
    X, y, target = ef.make_spherical_polynomial(400, 3, 3, random_state=0)
    model, new = clone(model).fit(X.astype("f"), y.astype("f")), oracles.sites(50, 3, seed=1)
    assert_allclose(model.predict(new.astype("f")), target(new), atol=1e-4)


@pytest.mark.parametrize("stretch", [1, [1, 20, 3]], ids=["sphere", "table"])
@pytest.mark.parametrize(
    "model",
    [
        ef.SpectralRegressor(),
        ef.SpectralRegressor("rbf", length_scale=1, filter="gradient_descent", n_steps=300),
        ef.SpectralRegressor("ntk", length_scale=1, filter="cutoff", rank=9),
        ef.SpectralRegressor("laplace", length_scale=1, alpha=0.1, n_landmarks=30),
        ef.RandomFeatureRidge(length_scale=1, n_components=40, alpha=0.1, random_state=0),
        ef.RandomFeatureRidge(length_scale=1, n_components=400, alpha=0.1, random_state=0),
    ],
    ids=repr,
)
def test_integer_weights_equal_dropping_and_repeating_rows(model, stretch, sphere):
    X, y, counts = sphere[0] * stretch, sphere[1], np.arange(200) % 4
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(clone(model).fit(X, y, counts).predict(X), repeated.predict(X), atol=1e-7)


def test_integer_weights_equal_repeated_rows_for_harmonics(sphere):
    (X, y), counts, model = sphere, np.arange(200) % 4, ef.HarmonicRegressor(3, alpha=0.1)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.fit(X, y, counts).coef_, repeated.coef_, atol=1e-10)


@pytest.mark.parametrize("model", TABLE_MODELS, ids=repr)
def test_more_columns_than_rows(model):
    X, y = oracles.table(25, d=200)
    model = clone(model).fit(X, y)
    assert 0.3 * y.std() < model.cv_rmse_ < 2 * y.std()
    assert np.isfinite(model.predict(X + 1)).all()


@pytest.mark.parametrize("model", TABLE_MODELS, ids=repr)
def test_constant_columns_and_units_change_nothing(model):
    X, y = oracles.table(150)
    nearly_constant = np.where(np.arange(150) % 2, 0.3, 0.1 + 0.2)
    wider = np.column_stack(
        [np.full(150, 1e9 / 3), X * [1e-6, 1, 1e6] + [0, 50, 0], nearly_constant]
    )
    assert_allclose(
        clone(model).fit(wider, y).predict(wider), clone(model).fit(X, y).predict(X), atol=1e-6
    )


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e6), (1e6, 0), (-1e-9, 0)])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_predictions_move_with_y(model, factor, shift, sphere):
    X, y = sphere
    plain, moved = clone(model).fit(X, y), clone(model).fit(X, factor * y + shift)
    assert settings_of(moved) == settings_of(plain)
    assert_allclose(
        (moved.predict(X) - shift) / factor, plain.predict(X), atol=1e-6 if factor > 0 else 0.1
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_constant_target_is_predicted(model, sphere):
    assert_allclose(clone(model).fit(sphere[0], np.full(200, 0.7)).predict(-sphere[0]), 0.7)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_bad_rows_name_their_cause(model, sphere):
    X, y = sphere
    fitted = clone(model).fit(X, y)
    for value, cause in [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "too large|blank")]:
        bad = X.copy()
        bad[17, 1] = value
        for attempt in (lambda rows: clone(model).fit(rows, y), fitted.predict):
            with pytest.raises(ValueError, match=cause) as error:
                attempt(bad)
            assert error.match("row 17, column 1|Column '1' .* on row 17")
    with pytest.raises(ValueError, match="unit sphere"):
        fitted.predict(X * 1.01)
    with warnings.catch_warnings(record=True, action="always") as caught:
        clone(model).fit(X[X[:, 0] > 0], y[X[:, 0] > 0])
    has_degree = "degree" in model.get_params()
    assert any("hemisphere" in str(warning.message) for warning in caught) == has_degree


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.thread_limits
def test_thread_limits_are_obeyed_and_left_as_they_were(model, sphere, monkeypatch):
    before = threadpool_info()
    expected = clone(model).fit(*sphere).predict(sphere[0])
    assert threadpool_info() == before
    monkeypatch.delattr(ThreadPoolExecutor, "submit")
    with threadpool_limits(1):
        assert_allclose(clone(model).fit(*sphere).predict(sphere[0]), expected, atol=1e-6)


def test_text_in_a_plain_array_is_refused_with_a_remedy():
    frame = pl.DataFrame({"size": [1.0, 2.0, 3.0], "colour": ["red", "blue", "red"]})
    with pytest.raises(ValueError, match=r"holds text.*'red'.*frame"):
        ef.SpectralRegressor().fit(frame.to_numpy(), [1, 2, 3])


@pytest.mark.thread_limits
def test_omp_num_threads_is_obeyed(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(thread_map(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}


@pytest.mark.thread_limits
def test_blas_is_restored_when_the_first_fit_to_start_is_not_the_last_to_end():
    before, overlap = threadpool_info(), ExitStack()
    with ThreadPoolExecutor(1) as other:
        with serial_blas():
            other.submit(overlap.enter_context, serial_blas()).result()
        other.submit(overlap.close).result()
    assert threadpool_info() == before


def _score(seed):
    return ef.SpectralRegressor().fit(*oracles.table(100, seed=seed)).cv_rmse_


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.thread_limits
def test_fits_run_from_several_threads_and_after_a_fork():
    expected, before = [_score(seed) for seed in range(4)], threadpool_info()
    with ThreadPoolExecutor(4) as threads:
        assert_allclose(list(threads.map(_score, range(4))), expected)
    assert threadpool_info() == before
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert_allclose(processes.map_async(_score, range(4)).get(timeout=120), expected)
