"""Weights, groups and replicates in the network's training and validation."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef

import oracles


@pytest.mark.parametrize("width", [128, None])
@pytest.mark.parametrize(
    "settings",
    [
        {"projection": "ntk"},
        {"projection": "ntk", "augmented": False},
        {"projection": "harmonic"},
        {"projection": "harmonic", "max_memory": "100kB"},
        {"projection": None},
    ],
)
def test_integer_weights_drop_and_repeat_rows(settings, width):
    X, y, _ = ef.make_spherical_polynomial(90, 3, 2, noise_std=0.2, random_state=0)
    counts = np.random.default_rng(0).integers(0, 4, 90)
    counts[:40] = 0  # under a small memory limit, a whole block
    model = ef.GDPRegressor(
        2, width=width, n_steps=6, learning_rate=0.4, random_state=0, **settings
    )
    weighted, losses = model.fit(X, y, counts).predict(X), model.loss_curve_
    assert_allclose(
        weighted, model.fit(X.repeat(counts, 0), y.repeat(counts)).predict(X), atol=1e-8
    )
    assert_allclose(losses, model.loss_curve_)


def test_weights_reach_the_krylov_iteration():
    X, y, _ = ef.make_spherical_polynomial(520, 3, 1, noise_std=0.2, random_state=0)
    w = np.random.default_rng(0).lognormal(size=520)
    K, root = oracles.kernel("ntk", X, X), np.sqrt(w)
    e, U = oracles.top_eigenpairs(root * K * root[:, None], 4)
    model = ef.GDPRegressor(1, width=None, projection="ntk", normalize_y=False).fit(X, y, w)
    assert_allclose(model.predict(X), K @ (root * (U @ ((root * y) @ U / e))), atol=1e-7)


def test_the_population_projection_follows_the_weighted_harmonic_fit():
    X, y, _ = ef.make_spherical_polynomial(200, 3, 2, noise_std=0.2, random_state=0)
    w, groups = np.random.default_rng(0).lognormal(size=200), np.arange(200) // 10
    fit = ef.HarmonicRegressor(2).fit(X, y, w, groups)
    model = ef.GDPRegressor(2, width=None, projection="population").fit(X, y, w, groups)
    assert_allclose(model.predict(X), fit.predict(X), atol=1e-10)
    assert model.cv_rmse_ == pytest.approx(fit.cv_rmse_)


@pytest.mark.parametrize("size", [1, 4, 25])
def test_groups_are_left_out_as_refits_on_the_subspace_would(size):
    X, y, _ = ef.make_spherical_polynomial(102, 3, 2, noise_std=0.2, random_state=0)
    w, groups = np.random.default_rng(0).lognormal(size=102), np.arange(102) // size
    model = ef.GDPRegressor(2, width=None, projection="ntk", normalize_y=False).fit(X, y, w, groups)
    root, expected = np.sqrt(w), np.empty(102)
    Q = oracles.top_eigenpairs(root * oracles.kernel("ntk", X, X) * root[:, None], 9)[1]
    for out in groups == np.unique(groups)[:, None]:
        expected[out] = Q[out] @ np.linalg.lstsq(Q[~out], (root * y)[~out])[0] / root[out]
    assert_allclose(model.cv_predictions_, expected[model.cv_rows_], atol=1e-8)
    assert model.cv_rmse_ == pytest.approx(np.sqrt(np.average((y - expected) ** 2, weights=w)))


@pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")
def test_groups_lower_the_rank_and_give_the_error_on_new_groups():
    def stations(seed):
        rng = np.random.default_rng(seed)
        groups = np.repeat(np.arange(40), 8)
        X = rng.standard_normal((40, 2))[groups] + 0.01 * rng.standard_normal((320, 2))
        return X, X[:, 0] + 0.5 * rng.standard_normal(40)[groups], groups

    (X, y, groups), (X_new, y_new, _) = stations(0), stations(1)
    blind, told = (ef.GDPRegressor(width=None).fit(X, y, None, g) for g in (None, groups))
    assert told.rank_ < 15 < 35 < blind.rank_
    assert blind.cv_rmse_ < 0.2
    assert told.cv_rmse_ == pytest.approx(oracles.rms(told.predict(X_new) - y_new), rel=0.3)


def test_the_warning_on_stations_holds_for_the_population_projection():
    X, rng = oracles.sites(12, 3).repeat(30, axis=0), np.random.default_rng(0)
    y = (10.0 * np.arange(12)).repeat(30) + rng.standard_normal(360)
    messages = []
    for model in (ef.HarmonicRegressor(3), ef.GDPRegressor(3, width=None, projection="population")):
        with pytest.warns(ef.EigenfitWarning, match="whole stations left out") as caught:
            model.fit(X, y)
        messages.append(str(caught[0].message))
    assert messages[0] == messages[1]


DESIGNS = {
    "3 treatments": (np.arange(3.0)[:, None], 10),
    "a switch": (np.array([[0.0], [1]]), 10),
    "two switches": (np.array(list(itertools.product([0.0, 1], repeat=2))), 10),
    "4 by 4": (np.array(list(itertools.product(range(4), repeat=2)), float), 5),
    "12 stations in a table": (oracles.table(12, 2)[0], 30),
    "12 stations on the sphere": (oracles.sites(12, 3), 30),
}


@pytest.mark.filterwarnings("ignore:The rows are repeated readings")
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("settings", [{"width": 1024}, {"width": None, "projection": None}])
@pytest.mark.parametrize("name", DESIGNS)
def test_replicates_give_each_levels_mean(name, settings, noise):
    (levels, copies), rng = DESIGNS[name], np.random.default_rng(1)
    means = rng.permutation(10.0 * np.arange(len(levels)))
    y = means.repeat(copies) + noise * rng.standard_normal(len(levels) * copies)
    model = ef.GDPRegressor(random_state=0, **settings).fit(levels.repeat(copies, axis=0), y)
    assert_allclose(model.predict(levels), y.reshape(-1, copies).mean(axis=1), atol=0.5)
    if noise:
        scatter = np.sqrt(y.reshape(-1, copies).var(axis=1, ddof=1).mean())
        assert model.cv_rmse_ == pytest.approx(scatter, rel=0.15)
