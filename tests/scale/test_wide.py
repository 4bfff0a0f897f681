"""The memory limit holds with thousands of targets or columns, and blocks change no answer."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import eigenfit as ef

pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")

LIMIT = 8 * 10**6
ALLOWED = 1.25 * LIMIT + 20 * 10**6
ROWS = 1000
MODELS = [
    ef.SpectralRegressor("rbf", alpha=0.01),
    ef.SpectralRegressor("ntk", n_landmarks=200, length_scale=9),
    ef.SpectralRegressor("rbf", length_scale=40, alpha=0.01, loss="huber"),
    ef.RandomFeatureRidge(n_components=50, n_estimators=2, random_state=0),
]


def problem(rows, columns, targets):
    """Every column follows two hidden ones, which decide every target."""
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((rows, 2))
    y = np.sin(hidden @ rng.uniform(-1, 1, (2, targets))) + rng.normal(0, 0.1, (rows, targets))
    return hidden @ rng.standard_normal((2, columns)), y


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("columns", "targets"), [(4, 1000), (2000, 1)])
def test_the_limit_is_kept(model, columns, targets):
    (X, y), model = problem(ROWS, columns, targets), clone(model).set_params(max_memory=LIMIT)
    model.fit(X[:60, :4], y[:60, :2]).predict(X[:5, :4])  # loads the compiled loops
    assert peak_bytes(lambda: model.fit(X, y)) < ALLOWED
    assert peak_bytes(lambda: model.predict(X)) < ALLOWED + y.nbytes
    assert model.score(X, y) > 0.5


@pytest.mark.parametrize(("columns", "targets"), [(4, 1000), (2000, 1)])
def test_an_exact_solve_whose_rows_cannot_fit_is_refused(columns, targets):
    with pytest.raises(ValueError, match=r"Keeping 440 rows.*smaller solve.*max_memory"):
        ef.SpectralRegressor("rbf", route="exact", max_memory=LIMIT).fit(
            *problem(440, columns, targets)
        )


@pytest.mark.parametrize(
    "model",
    [
        ef.SpectralRegressor("rbf", length_scale=2, n_landmarks=30),
        ef.RandomFeatureRidge(n_components=30, length_scale=2, random_state=0),
        ef.SpectralRegressor("rbf", length_scale=2, route="exact"),
    ],
    ids=repr,
)
def test_blocks_of_targets_and_of_ridges_change_nothing(model, monkeypatch):
    X, y = problem(80, 3, 7)
    whole = clone(model).fit(X, y)
    monkeypatch.setattr("eigenfit._solvers.primal.targets_within", lambda *_: 3)
    monkeypatch.setattr("eigenfit._solvers.tuning._RESIDUALS_AT_ONCE", 4 * y.size)
    monkeypatch.setattr("eigenfit._kernels.kernel._TRANSFORMED_AT_ONCE", 1)
    blocked = clone(model).fit(X, y)
    assert blocked.alpha_ == whole.alpha_
    assert_allclose(blocked.predict(X), whole.predict(X), atol=1e-8)
    assert_allclose(blocked.cv_predictions_, whole.cv_predictions_, atol=1e-8)


def test_an_outlier_in_one_of_many_targets_is_discounted():
    X, y = problem(600, 3, 300)
    clean, y[17, 250] = y[17, 250], 30
    model = ef.SpectralRegressor("rbf", length_scale=2, alpha=0.01, loss="huber", max_memory=LIMIT)
    assert abs(model.fit(X, y).predict(X[17:18])[0, 250] - clean) < 0.4
