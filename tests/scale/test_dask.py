import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import eigenfit as ef
from eigenfit._backend.progress import listening

import oracles

da = pytest.importorskip("dask.array")
Callback = pytest.importorskip("dask.callbacks").Callback

LOCAL = ef.SpectralRegressor("matern52", length_scale=0.3, alpha=0.1, route="local")
MODELS = [
    LOCAL,
    ef.HarmonicRegressor(max_degree=6),
    ef.SpectralRegressor("matern52", n_landmarks=120),
    ef.RandomFeatureRidge(n_components=120, random_state=0),
]


@pytest.fixture(autouse=True)
def _small_cells(effort):
    effort(neighbourhood_rows=(384,))


@pytest.fixture(scope="module")
def data():
    X, y, _ = ef.make_spherical_polynomial(12_000, 3, 3, noise_std=0.2, random_state=0)
    return X, y, np.arange(12_000) % 4


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_cluster_gives_the_local_answer_without_gathering_rows(model, data, cluster, monkeypatch):
    X, y, weights = data
    lazy = da.from_array(X, chunks=(1700, 2))
    with cluster.get_client(), monkeypatch.context() as patch:
        patch.delattr(da.Array, "__array__")
        patch.setattr(da.Array, "compute", None)
        fitted = clone(model).fit(lazy, da.from_array(y, chunks=5000), weights)
        predictions = fitted.predict(lazy)
        patch.undo()
        assert_allclose(
            predictions.compute(), clone(model).fit(X, y, weights).predict(X), atol=1e-6, rtol=0
        )


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_worker_may_die_during_the_fit(model, data, cluster):
    X, y, _ = data
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        victims, killed = list(client.run(os.getpid).values())[:1], []
        stage = "Solving cells" if model is LOCAL else "Summing over rows"

        @contextmanager
        def kill_during_the_solve(label, total):
            def advance(_):
                if label == stage and victims:
                    killed.append(victims.pop())
                    os.kill(killed[0], signal.SIGKILL)

            yield advance

        with listening(kill_during_the_solve):
            fitted = clone(model).fit(da.from_array(X, chunks=(500, 3)), y)
    assert killed
    assert_allclose(fitted.predict(X), clone(model).fit(X, y).predict(X), atol=1e-6, rtol=0)


@pytest.mark.parametrize("model", [LOCAL, ef.SpectralClassifier("rbf", route="local")], ids=repr)
def test_cells_are_solved_as_tasks_that_each_hold_few_rows(model, data, effort):
    effort(exact_rows=200, neighbourhood_rows=(96,))
    X, y, sizes = data[0][:2000], data[1][:2000], []
    y = y if model is LOCAL else y > 0

    def note_rows(key, result, *_):
        if isinstance(result, list) and isinstance(result[0], tuple):  # the fits of some cells
            sizes.append(sum(len(members) for members, *_ in result))

    with Callback(posttask=note_rows):
        fitted = clone(model).fit(da.from_array(X, chunks=(500, 3)), y)
    assert sum(sizes) > len(X) > 4 * max(sizes)
    assert_allclose(fitted.predict(X), clone(model).fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize(("d", "scale"), [(3, 2), (5, 5), (10, 8)])
def test_chunking_does_not_move_an_ill_conditioned_fit(d, scale):
    X, y = oracles.table(8000, d=d)
    model = ef.SpectralRegressor("rbf", length_scale=scale, n_landmarks=300)
    chunked = clone(model).fit(da.from_array(X, chunks=(1300, d)), y)
    assert_allclose(chunked.predict(X), model.fit(X, y).predict(X), atol=1e-6, rtol=0)


def test_unknown_and_empty_chunks_on_the_local_scheduler(data):
    X, y, _ = data
    kept = np.arange(len(y)) >= 3500
    mask = da.from_array(kept, chunks=3000)
    lazy_X, lazy_y = da.from_array(X, chunks=(3000, 3))[mask], da.from_array(y, chunks=3000)[mask]
    assert ef.select_degree(lazy_X, lazy_y, max_degree=6).degree == 3
    model = ef.HarmonicRegressor(3).fit(lazy_X, lazy_y)
    expected = ef.HarmonicRegressor(3).fit(X[kept], y[kept]).predict(X[kept], return_std=True)
    assert_allclose(da.compute(*model.predict(lazy_X, return_std=True)), expected)


def test_bad_rows_and_the_network_are_refused_clearly(data):
    X, y = data[0].copy(), data[1]
    with pytest.raises(ValueError, match="one machine"):
        ef.GDPRegressor().fit(da.from_array(X), y)
    X[7001, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7001"):
        ef.HarmonicRegressor().fit(da.from_array(X, chunks=(1000, 3)), y)
