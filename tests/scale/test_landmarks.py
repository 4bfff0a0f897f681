from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import eigenfit as ef
from eigenfit._backend.basis import evaluate, moments
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import ArrayRows
from eigenfit._data.sample import Sampler
from eigenfit._estimators.base import fitted_of
from eigenfit._kernels.profiles import PROFILES
from eigenfit._solvers.nystrom import Landmarks

import oracles


def whitened_columns(model, name, scale, *rows):
    landmarks = fitted_of(model).predictor.function.basis.centres
    e, U = np.linalg.eigh(oracles.kernel(name, landmarks, landmarks, scale))
    kept = e > 1e-15 * e.max()
    return [
        oracles.kernel(name, X, landmarks, scale) @ (U[:, kept] / np.sqrt(e[kept])) for X in rows
    ]


@pytest.mark.parametrize("lead", [0, 5, 39, 40])
def test_any_share_of_elimination_gives_the_whitened_moments(lead):
    X, y = oracles.table(500)
    whitened = Landmarks.of(PROFILES["laplace"], X[:40])
    landmarks = replace(whitened, lead=lead)
    sums = landmarks.finish(moments(ArrayRows(X, y[:, None]), landmarks, Resources.of("1MB")))
    z = np.vstack([evaluate(whitened, X), np.ones(500), y])
    assert_allclose(sums.matrix, z @ z.T, atol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_partial_whitening_gives_the_fully_whitened_fit(noise, effort):
    X, y = oracles.table(4000, d=6, noise=noise)
    model = ef.SpectralRegressor("rbf", length_scale=3, n_landmarks=300)
    safe = model.fit(X, y).predict(X)
    effort(whitened_flops=0)
    assert 0 < np.abs(model.fit(X, y).predict(X) - safe).max() < 1e-5


@pytest.mark.parametrize("scale", [0.7, 2])
def test_a_tiny_ridge_is_as_accurate_as_a_dense_whitened_solve(scale, effort):
    effort(whitened_flops=0)  # as in a large fit
    X, new = (
        np.random.default_rng(seed).uniform(-1, 1, (n, 3)) for seed, n in [(0, 6000), (1, 500)]
    )
    y, truth = (np.sin(2 * rows[:, 0]) * np.cos(rows[:, 1]) + rows[:, 2] ** 2 for rows in (X, new))
    model = ef.SpectralRegressor(
        "rbf", length_scale=scale, alpha=1e-8, n_landmarks=400, standardize=False
    ).fit(X, y)
    F, F_new = whitened_columns(model, "rbf", scale, X, new)
    dense = oracles.rms(Ridge(1e-8, solver="svd").fit(F, y).predict(F_new) - truth)
    assert oracles.rms(model.predict(new) - truth) < 1.2 * dense < 1e-3


def test_many_rows_move_to_landmarks_and_say_what_the_score_is():
    X, y = oracles.table(30_000, noise=0.3)
    model = ef.SpectralRegressor("matern52", standardize=False, max_memory="8MB").fit(X, y)
    assert model.route_ == "landmarks"
    assert "sampled rows" in model.cv_method_
    (F,) = whitened_columns(model, "matern52", model.length_scale_, X)
    F -= F.mean(axis=0)
    solved = np.linalg.solve(F.T @ F + model.alpha_ * np.eye(F.shape[1]), F.T)
    residuals = (y - y.mean() - F @ (solved @ y)) / (
        1 - 1 / len(y) - np.einsum("ij,ji->i", F, solved)
    )
    assert model.cv_rmse_ == pytest.approx(oracles.rms(residuals), rel=0.01)
    assert model.cv_rmse_ < 0.32


@given(st.integers(1, 50), st.integers(0, 2**32), st.randoms())
def test_the_sample_depends_on_neither_order_nor_blocks(block_rows, seed, random):
    rng = np.random.default_rng(0)
    X, y, order = (
        rng.integers(0, 5, (60, 2)),
        rng.standard_normal((60, 1)),
        random.sample(range(60), 60),
    )
    sampler = Sampler(10, seed, np.arange(2), np.zeros(2), np.ones(2), 60)
    whole = sampler.draw(ArrayRows(X, y))
    shuffled = replace(sampler, block_rows=block_rows).draw(ArrayRows(X[order], y[order]))
    assert (shuffled.X == whole.X).all()
    for row, mean, scatter, copies in zip(
        shuffled.X, shuffled.y, shuffled.scatter, shuffled.copies, strict=True
    ):
        group = y[(row == X).all(axis=1)]
        assert_allclose(
            [*mean, *scatter, copies],
            [group.mean(), group.var() * len(group), len(group)],
            atol=1e-12,
        )
