"""Models come back whole, from this release and from every earlier one."""

import dataclasses
import os
import pickle
import re
import zipfile
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError

import eigenfit as ef
from eigenfit._estimators.base import fitted_of
from eigenfit._io.estimator_records import ADDITIONS, ESTIMATOR
from eigenfit._io.schema import KINDS, MODELS, VERSION

import oracles
from saved_models import FIXTURES, SAVED, examples, label, outputs, promised

pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        ef.save(model, tmp_path / "model")
        return ef.load(tmp_path / "model")

    return reload


def assert_same(copy, original, where="model"):
    """Equal all the way down, private members included."""
    if isinstance(original, np.generic):
        original = original.item()
    assert type(copy) is type(original), where
    if isinstance(original, np.ndarray):
        assert_array_equal(copy, original, where, strict=True)
    elif isinstance(original, dict):
        assert copy.keys() == original.keys(), where
        for key in original:
            assert_same(copy[key], original[key], f"{where}.{key}")
    elif isinstance(original, list | tuple):
        assert_same(dict(enumerate(copy)), dict(enumerate(original)), where)
    elif dataclasses.is_dataclass(original):
        for field in dataclasses.fields(original):
            name = field.name
            assert_same(getattr(copy, name), getattr(original, name), f"{where}.{name}")
    elif isinstance(original, BaseEstimator) or (
        type(original) in KINDS and hasattr(original, "__dict__")
    ):
        assert_same(vars(copy), vars(original), where)
    elif isinstance(original, np.random.Generator | np.random.RandomState):
        assert deepcopy(copy).random() == deepcopy(original).random(), where
    else:
        assert copy == original, where


def test_every_kind_comes_back_whole(tmp_path):
    models = examples(tmp_path)
    assert {KINDS[type(model)].name for model, _ in models.values()} == set(MODELS.readers)
    for name, (model, rows) in models.items():
        ef.save(model, tmp_path / "first")
        loaded = ef.load(tmp_path / "first")
        assert_same(loaded, model, name)
        assert_array_equal(outputs(loaded, rows), outputs(model, rows), name)
        ef.save(loaded, tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes(), name


def test_the_manual_lists_every_stored_key():
    manual = (FIXTURES.parents[1] / "docs" / "model-format.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \|(.*)", manual, re.M)
    shared = {name: set(ADDITIONS if name == "table" else ESTIMATOR) for name in MODELS.readers}
    listed = {name: {*re.findall(r"`(\w+)`", row), *shared.get(name, ())} for name, row in rows}
    assert listed == {kind.name: set(kind.fields) for kind in KINDS.values()}
    assert all(f"`{key}`" in manual for key in ESTIMATOR)


def test_every_kind_has_a_fixture():
    found = set()
    for path in (FIXTURES / f"v{VERSION}").glob("*.eigenfit"):
        with zipfile.ZipFile(path) as archive:
            found.update(re.findall(r'"kind": "(\w+)"', archive.read("model.json").decode()))
    assert found == {kind.name for kind in KINDS.values()}


def test_every_format_version_has_fixtures():
    assert {path.parent.name for path in SAVED} == {f"v{k + 1}" for k in range(VERSION)}


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_released_files_still_open(path, tmp_path, monkeypatch):
    (rows, expected), model = promised(path), ef.load(path)
    assert_allclose(outputs(model, rows), expected, rtol=1e-5, atol=1e-6)
    if is_regressor(model):
        monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # tests/report draws them
        model.max_memory = None
        ef.write_report(model, rows, model.predict(rows), tmp_path / "page.html")


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_saving_a_released_file_again_loses_nothing(path, reloaded):
    assert_same(reloaded(ef.load(path)), ef.load(path))


@pytest.mark.parametrize(
    ("name", "setting", "reason"),
    [
        ("spectral", "kernel", "Set by the caller"),
        ("spectral", "alpha", "Lowest leave-one-out"),
        ("ntk_features", "length_scale", "no scale"),
        ("harmonic", "degree", "F-test"),
        ("gdp", "rank", "number of harmonics"),
        ("gdp_limit", "rank", "Lowest leave-one-out"),
    ],
)
def test_version_1_choices_get_their_reasons(name, setting, reason):
    model = ef.load(FIXTURES / "v1" / f"{name}.eigenfit")
    assert reason in fitted_of(model).choices[setting].reason


def test_names_and_generators_are_kept(reloaded):
    X, y = oracles.table(30)
    frame = pd.DataFrame(X.astype("f"), columns=["a", "ß", "c"])
    model = ef.RandomFeatureRidge(n_components=9, random_state=np.random.default_rng(3))
    loaded = reloaded(model.fit(frame, y))
    assert list(loaded.feature_names_in_) == ["a", "ß", "c"]
    assert_array_equal(loaded.fit(frame, y).predict(frame), model.fit(frame, y).predict(frame))


def test_requests_for_metadata_are_kept(reloaded):
    with config_context(enable_metadata_routing=True):
        model = ef.SpectralRegressor("rbf").set_fit_request(sample_weight="w", groups=True)
        model.set_predict_request(return_std=False).fit(*oracles.table(20))
    routing = reloaded(model).get_metadata_routing()
    assert routing.fit.requests == {"sample_weight": "w", "groups": True}
    assert routing.predict.requests == {
        "return_std": False,
        "sample_weight": None,
        "return_cov": None,
        "include_noise": None,
    }
    assert routing.score.requests == {"sample_weight": None}


def test_what_a_user_set_is_kept(reloaded):
    model = ef.SphericalHarmonics(1).set_output(transform="pandas").fit(np.eye(3))
    model.notes = {"units": ("nT", np.inf), "sites": np.arange(3), "names": [None, "Ørsted"]}
    loaded = reloaded(model)
    assert_same(loaded, model)
    assert isinstance(loaded.transform(np.eye(3)), pd.DataFrame)


def test_arrays_are_compressed_and_stored_once(tmp_path):
    X = np.random.default_rng(0).integers(2, size=(300, 100))
    ef.save(ef.SpectralRegressor("rbf", length_scale=9).fit(X, X[:, 0]), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        entries = [archive.read(name) for name in archive.namelist()]
    assert len(set(entries)) == len(entries)
    assert sum(len(entry) > X.nbytes for entry in entries) == 1  # for function and variance
    assert (tmp_path / "model").stat().st_size < 0.15 * X.nbytes


def test_a_model_too_large_to_compress_whole_still_loads(reloaded, monkeypatch):
    for module in ("schema", "archive"):
        monkeypatch.setattr(f"eigenfit._io.{module}.COMPRESSED_BYTES", 1000)
    X = np.eye(40)
    model = ef.SpectralRegressor("rbf", length_scale=9).fit(X, np.arange(40))
    assert_array_equal(reloaded(model).predict(X), model.predict(X))


@pytest.mark.skipif(os.name != "posix", reason="there is no /dev/fd")
def test_a_redirected_stream_gets_a_whole_model(tmp_path):
    X, y = oracles.table(20)
    model = ef.SpectralRegressor("rbf").fit(X, y)
    with (tmp_path / "model").open("wb") as redirected:
        ef.save(model, f"/dev/fd/{redirected.fileno()}")
    assert_array_equal(ef.load(tmp_path / "model").predict(X), model.predict(X))


def test_error_bars_do_not_enlarge_a_pickle():
    X, y = oracles.table(100)
    model = ef.SpectralRegressor("rbf").fit(X, y)
    size = len(pickle.dumps(model))
    model.predict(X, return_std=True)
    assert len(pickle.dumps(model)) == size


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("precious")
    with pytest.raises(ValueError, match="callable cannot be saved"):
        ef.save(ef.SpectralRegressor(lambda A, B: A @ B.T).fit(*oracles.table(20)), path)
    with pytest.raises(NotFittedError):
        ef.save(ef.SpectralRegressor(), path)
    with pytest.raises(ValueError, match="not a dict"):
        ef.save({}, path)
    with pytest.raises(ValueError, match=r"would not load again.*degree"):
        ef.save(ef.SphericalHarmonics(-1), path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "precious")]
