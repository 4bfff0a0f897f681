import io
import json
import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError

import eigenfit as ef
from eigenfit._files.models.records import MODELS
from eigenfit._files.models.schema import KINDS, VERSION

import oracles
from saved_models import FIXTURES, examples, outputs

SAVED = sorted(FIXTURES.glob("v*/*.eigenfit"))
GOOD = FIXTURES / "v1" / "spectral.eigenfit"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model"


def rewritten(path, change):
    """A well-formed zip at `path`, holding the good model's entries after `change`."""
    with (
        zipfile.ZipFile(GOOD) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        entries = {name: source.read(name) for name in source.namelist()}
        for name, data in (entries | change(entries)).items():
            archive.writestr(name, data)
    return path


def test_every_kind_comes_back_whole(tmp_path):
    models = examples(tmp_path)
    assert {KINDS[type(model)].name for model, _ in models.values()} == set(MODELS.readers)
    for model, rows in models.values():
        ef.save(model, tmp_path / "first")
        loaded = ef.load(tmp_path / "first")
        assert_array_equal(outputs(loaded, rows), outputs(model, rows))
        assert vars(loaded).keys() == vars(model).keys()
        ef.save(loaded, tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_names_and_generators_are_kept(tmp_path):
    X, y = oracles.table(30)
    frame = pd.DataFrame(X.astype("f"), columns=["a", "ß", "c"])
    model = ef.RandomFeatureRidge(n_components=9, random_state=np.random.default_rng(3)).fit(
        frame, y
    )
    ef.save(model, tmp_path / "model")
    loaded = ef.load(tmp_path / "model")
    assert list(loaded.feature_names_in_) == ["a", "ß", "c"]
    assert_array_equal(loaded.fit(frame, y).predict(frame), model.fit(frame, y).predict(frame))


def test_every_format_version_has_fixtures():
    assert {path.parent.name for path in SAVED} == {f"v{k + 1}" for k in range(VERSION)}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_released_files_still_open(path, tmp_path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), ef.load(path)
    rows = (pd.DataFrame if isinstance(expected["rows"], dict) else np.array)(expected["rows"])
    assert_allclose(outputs(model, rows), expected["outputs"], rtol=1e-5, atol=1e-6)
    if is_regressor(model):
        ef.write_report(model, rows, model.predict(rows), tmp_path / "page.html")


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("precious")
    with pytest.raises(ValueError, match="callable cannot be saved"):
        ef.save(ef.SpectralRegressor(lambda A, B: A @ B.T).fit(*oracles.table(20)), path)
    with pytest.raises(NotFittedError):
        ef.save(ef.SpectralRegressor(), path)
    with pytest.raises(ValueError, match="not a dict"):
        ef.save({}, path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "precious")]


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def edited(old, new):
    return lambda entries: {"model.json": entries["model.json"].replace(old, new)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edited(b'"version": 1', b'"version": 99'), "newer.*Upgrade"),
        (edited(b"eigenfit-model", b"other"), "not an eigenfit model"),
        (edited(b'"expansion"', b'"os.system"'), "damaged"),
        (edited(b'"cv_rmse_"', b'"predict"'), "damaged"),
        (lambda _: {"arrays/0.npy": npy(np.array([print], dtype=object))}, "damaged"),
        (
            lambda entries: {name: npy(np.ones((2, 2))) for name in entries if "npy" in name},
            "damaged",
        ),
        (lambda _: {"model.json": b"[" * 10**5}, "damaged"),
        (lambda _: {"model.json": bytes(2**26 + 1)}, "past the limit"),
    ],
)
def test_bad_contents_are_refused(change, message, scratch):
    with pytest.raises(ValueError, match=message):
        ef.load(rewritten(scratch, change))


@pytest.mark.parametrize(
    "data",
    [b"", b"a,b\n1,2\n", pickle.dumps(ef.SpectralRegressor()), npy(np.ones(3))],
    ids=["empty", "csv", "pickle", "npy"],
)
def test_foreign_files_are_refused(data, scratch):
    scratch.write_bytes(data)
    with pytest.raises(ValueError, match="not an eigenfit model"):
        ef.load(scratch)


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_harmless(scratch, where, flip, truncate):
    data, rows = bytearray(GOOD.read_bytes()), np.eye(3)
    position = int(where * len(data))
    data[position] ^= flip
    scratch.write_bytes(data[:position] if truncate else data)
    with suppress(ValueError):
        assert_array_equal(ef.load(scratch).predict(rows), ef.load(GOOD).predict(rows))
