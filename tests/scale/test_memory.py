import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import eigenfit as ef
from eigenfit._backend import resources

import oracles

LIMIT = 12 * 10**6
MODELS = [
    ef.SpectralRegressor("rbf", max_memory=LIMIT),
    ef.RandomFeatureRidge(n_components=300, max_memory=LIMIT, random_state=0),
    ef.HarmonicRegressor(max_memory=LIMIT),
    ef.GDPRegressor(width=2048, max_memory=LIMIT, random_state=0),
]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def data():
    return ef.make_spherical_polynomial(30_000, 3, 3, noise_std=0.1, random_state=0)[:2]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_fit_and_predict_stay_within_the_budget(model, data):
    X, y = data
    model = clone(model)
    model.fit(X[:600], y[:600]).predict(X[:5])  # loads the compiled loops
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < LIMIT
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (ef.SpectralRegressor(n_landmarks=None), "n_landmarks"),
        (ef.SpectralRegressor(n_landmarks=20_000), "n_landmarks"),
        (ef.RandomFeatureRidge(n_components=20_000), "n_components"),
        (ef.HarmonicRegressor(1500), "degree"),
        (ef.GDPRegressor(60, projection="ntk"), "projection"),
        (ef.GDPRegressor(width=None, projection=None, n_steps=5), "projection"),
    ],
    ids=repr,
)
def test_what_cannot_fit_is_refused_before_it_allocates(model, setting, data):
    def attempt():
        with pytest.raises(ValueError, match=rf"needs about [\d.,]+ GB.*{setting}.*max_memory"):
            clone(model).set_params(max_memory="500MB").fit(*data)

    attempt()
    assert peak_bytes(attempt) < 100 * 10**6


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_memory_mapped_rows_are_read_in_place(model, tmp_path):
    X, y = oracles.table(60_000, d=40)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped, model = (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        clone(model).set_params(length_scale=6),
    )
    expected = model.fit(np.array(mapped), y).predict(mapped[:9])
    assert peak_bytes(lambda: model.fit(mapped, y).predict(mapped)) < X.nbytes
    assert_allclose(model.predict(mapped[:9]), expected)


def test_sizes_and_container_limits(tmp_path):
    assert [resources.Resources.of(size).memory for size in ("2GB", "1.5 kib", "300M", 1e6)] == [
        2 * 10**9,
        1536,
        3 * 10**8,
        10**6,
    ]
    with pytest.raises(ValueError, match="such as '500MB'"):
        resources.Resources.of("lots")
    for name, text in {
        "proc/self/cgroup": "0::/a/b\n",
        "sys/fs/cgroup/a/memory.max": "123\n",
        "sys/fs/cgroup/a/b/memory.max": "max\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert resources._cgroup_limits(tmp_path) == [123]


def test_long_passes_report_progress_and_time_left(data, capsys, monkeypatch):
    monkeypatch.setattr("eigenfit._terminal._LOG_EVERY_SECONDS", 0)
    ef.HarmonicRegressor(3).fit(*data)
    assert capsys.readouterr() == ("", "")
    ef.HarmonicRegressor(3, verbose=True).fit(*data)
    assert "Summing over rows: 100%, about 0:00:00 left" in capsys.readouterr().err
