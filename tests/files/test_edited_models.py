"""However a model file is edited or damaged, `load` gives a working model or a ValueError."""

import io
import json
import pickle
import tracemalloc
import zipfile
from contextlib import suppress
from functools import cache, reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import eigenfit as ef

from saved_models import FIXTURES, SAVED, label, outputs, promised

pytestmark = pytest.mark.filterwarnings(
    "ignore::eigenfit.EigenfitWarning", "ignore::RuntimeWarning"
)

GOOD = FIXTURES / "v2" / "spectral.eigenfit"
DELETED = object()
VALUES = [DELETED, None, True, -1, 0, 1, 2, 7, 10**6, 3 * 10**8, 10**30, 0.5, -0.5, 1e-300, 1e308]
VALUES += [float("nan"), "", "rbf", "ntk", "sphere", [], [1], {}, {"array": "arrays/0.npy"}]
# Edits to these can give a sound model of other inputs, which may then refuse the old rows.
DEFINE_INPUTS = {"n_features_in_", "feature_names_in_", "geometry", "preparation", "max_memory"}
DEFINE_INPUTS |= {"exposure", "array_columns"}


def with_entry(array, value):
    changed = array.copy()
    changed.flat[changed.size // 2 :: changed.size or 1] = np.array(value).astype(array.dtype)
    return changed


ARRAY_EDITS = {
    "shorter": lambda a: a[:-1],
    "longer": lambda a: np.concatenate([a, a[:1]]),
    "narrower": lambda a: a[..., :-1],
    "empty": lambda a: a[:0],
    "flat": np.ravel,
    "deeper": lambda a: a[None],
    "transposed": np.transpose,
    "scalar": lambda a: a.sum(),
    "reversed": lambda a: a[::-1],
    "zero": np.zeros_like,
    "negated": lambda a: a * np.array(-1).astype(a.dtype),
    "single": lambda a: a.astype(np.float32),
    "double": lambda a: a.astype(np.float64),
    "integer": lambda a: a.astype(np.int64),
    "boolean": lambda a: a.astype(bool),
    "complex": lambda a: a.astype(complex),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "nan": lambda a: with_entry(a, np.nan),
    "negative": lambda a: with_entry(a, -1),
    "large": lambda a: with_entry(a, 10**9),
    "huge": lambda a: with_entry(a, 1e308),
}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model"


@cache
def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(source, target, changes):
    """A well-formed zip, with some of the source's entries changed."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in (entries_of(source) | changes).items():
            archive.writestr(name, data, zipfile.ZIP_DEFLATED if len(data) > 10**6 else None)
    return target


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def places(node, place=()):
    """The keys that lead to each value. A long list is stood for by its first items."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 3)):
            yield (*place, key)
            yield from places(node[key], (*place, key))


@cache
def places_in(path):
    return list(places(json.loads(entries_of(path)["model.json"])))


def with_value(path, place, value):
    document = json.loads(entries_of(path)["model.json"])
    parent = reduce(getitem, place[:-1], document)
    if value is DELETED:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return {"model.json": json.dumps(document)}


def with_array(path, name, edit):
    return {name: npy(ARRAY_EDITS[edit](np.load(io.BytesIO(entries_of(path)[name]))))}


def assert_refused_or_working(path, changes, scratch, place=()):
    try:
        model = ef.load(rewritten(path, scratch, changes))
    except ValueError:
        return
    with suppress(*[ValueError] if DEFINE_INPUTS & set(place) else []):
        assert np.isfinite(outputs(model, promised(path)[0])).all()


@pytest.mark.parametrize("path", SAVED, ids=label)
@settings(max_examples=24)
@given(data=st.data())
def test_edited_json_is_refused_or_works(path, data, scratch):
    place = data.draw(st.sampled_from(places_in(path)))
    changes = with_value(path, place, data.draw(st.sampled_from(VALUES)))
    assert_refused_or_working(path, changes, scratch, place)


@pytest.mark.parametrize("path", [path for path in SAVED if len(entries_of(path)) > 1], ids=label)
@settings(max_examples=15)
@given(data=st.data())
def test_edited_arrays_are_refused_or_work(path, data, scratch):
    name = data.draw(st.sampled_from(sorted(entries_of(path).keys() - {"model.json"})))
    changes = with_array(path, name, data.draw(st.sampled_from(list(ARRAY_EDITS))))
    assert_refused_or_working(path, changes, scratch)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    ("name", "within", "keys", "value"),
    [
        ("harmonic", {"predictor", "_predictor"}, {"degree"}, 10**6),
        ("harmonic", {"predictor", "_predictor"}, {"degree"}, 1500),
        ("spherical_harmonics", {"model"}, {"degree"}, 10**6),
        ("spherical_harmonics", {"model"}, {"n_features_in_"}, 3 * 10**8),
        ("spectral", {"model"}, {"n_features_in_"}, 3 * 10**8),
        ("gdp", {"model"}, {"n_features_in_"}, 3 * 10**8),
        ("table", {"model"}, {"n_features_in_"}, 3 * 10**8),
        ("table", {"preparation"}, {"on_globe"}, True),
        ("spectral", {"variance"}, {"ridges", "squared_errors"}, {"array": "arrays/0.npy"}),
        (
            "harmonic",
            {"variance"},
            {"mean", "factor", "penalties", "weight_sums"},
            {"array": "arrays/0.npy"},
        ),
    ],
)
def test_false_sizes_are_refused_before_they_allocate(version, name, within, keys, value, scratch):
    path = FIXTURES / version / f"{name}.eigenfit"
    ef.load(path)  # for the imports
    found = [place for place in places_in(path) if place[-1] in keys and within & set(place)]
    assert found
    for place in found:
        rewritten(path, scratch, with_value(path, place, value))
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match="damaged"):
                ef.load(scratch)
            assert tracemalloc.get_traced_memory()[1] < 10**6
        finally:
            tracemalloc.stop()


def test_a_refusal_names_the_value(scratch):
    place = ("model", "fitted", "predictor", "scaling", "geometry")
    with pytest.raises(ValueError, match=rf"{'.'.join(place)} must be one of sphere, "):
        ef.load(rewritten(GOOD, scratch, with_value(GOOD, place, "cube")))


def replaced(old, new):
    return lambda: {"model.json": entries_of(GOOD)["model.json"].replace(old, new)}


def false_header():
    stream = io.BytesIO()
    header = {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(stream, header)
    return {"arrays/0.npy": stream.getvalue()}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (replaced(b'"version": 2', b'"version": 99'), "newer.*Upgrade"),
        (replaced(b"eigenfit-model", b"other"), "not an eigenfit model"),
        (replaced(b'"expansion"', b'"os.system"'), "damaged"),
        (replaced(b'"attributes": {}', b'"attributes": {"predict": 1}'), "hide a method"),
        (replaced(b'"is_flat"', b'"\\u001b[2J"'), r"x1b\[2J"),
        (lambda: {"arrays/0.npy": npy(np.array([print], dtype=object))}, "damaged"),
        (false_header, "does not match its header"),
        (lambda: {"model.json": b"[" * 10**5}, "damaged"),
        (lambda: {"model.json": bytes(2**26 + 1)}, "past the limit"),
    ],
)
def test_bad_contents_are_refused(changes, message, scratch):
    with pytest.raises(ValueError, match=message):
        ef.load(rewritten(GOOD, scratch, changes()))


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
