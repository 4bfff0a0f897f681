"""Placeholders and identifiers get one treatment in arrays, frames, dicts and files."""

import zipfile
from datetime import date

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from files.table_forms import prepare, saved
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app
from eigenfit._estimators.inputs import prediction_rows, training_inputs
from eigenfit._tables.placeholders import ends_of, placeholders_among

pytestmark = pytest.mark.filterwarnings("error::eigenfit.EigenfitWarning")

N = 60
RNG = np.random.default_rng(0)
X = RNG.uniform(size=(N, 2))
Y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.05 * RNG.normal(size=N)
IS_BAD = np.arange(N) % 10 == 3
MODEL = ef.SpectralRegressor("rbf", length_scale=2.0, alpha=0.01)


def with_code(code):
    return np.c_[np.where(IS_BAD, code, X[:, 0]), X[:, 1]]


def frame(values):
    return pd.DataFrame(values, columns=["a", "b"])


def matrix(X, y=Y, weights=None, **settings):
    """The encoded rows, the targets and the weights that a fit is given."""
    rows = training_inputs(clone(MODEL).set_params(**settings), X, y, weights).rows
    blocks = rows.fold(lambda t, b: [*(t or []), b], list.__add__, label="", block_rows=16)
    blocks.sort(key=lambda block: block.first_row)
    return [np.concatenate([block[k] for block in blocks]) for k in range(3)]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("others", "codes"),
    [
        (np.linspace(-30, 30, 50), [-9999, -999, -99, 999.9, 99999]),
        (np.linspace(0, 360, 37), [999]),
        (np.linspace(20_000, 900_000, 50), [-9]),
        (np.linspace(2, 1479, 50), [-200]),
        ([1, 2, 3, 4, 5], [99]),
        ([0, 1], [-32768, 9.96921e36]),
        (np.linspace(0, 1, 9), [np.float32(999.9)]),
    ],
)
def test_a_code_far_from_the_other_values_is_a_placeholder(others, codes):
    assert placeholders_among(ends_of(np.append(others, codes))) == tuple(codes)


@pytest.mark.parametrize(
    "values",
    [
        [450, 700, 850, 990, 999],
        [999, 1010, 1011, 1012],
        [97, 97.1, 97.2, 99],
        np.linspace(-200, 50, 60),
        [-200, 0, 200],
        [0, 999],
        [0, 1, 2, 998],
        [0, 1, 2, 999.0004],
        np.geomspace(1e10, 1e30, 15),
    ],
)
def test_a_value_that_only_looks_like_a_code_is_real(values):
    assert not placeholders_among(ends_of(np.array(values, dtype=float)))


@given(st.lists(st.sampled_from([-9999, -999, -99, 0, 1, 3, 7, 60, 99, 999, 1e30]), min_size=2))
def test_placeholders_do_not_depend_on_the_blocks(values):
    values = np.array(values, dtype=float)
    merged = ends_of(values[1::2], *ends_of(values[::2]))
    assert placeholders_among(merged) == placeholders_among(np.unique(values))


def test_a_placeholder_is_a_blank_wherever_it_comes_from(tmp_path):
    expected = matrix(frame(with_code(np.nan)))[0]
    np.save(tmp_path / "X.npy", dirty := with_code(-999))
    for rows in (
        dirty,
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        da.from_array(dirty, chunks=25),
        frame(dirty),
        pl.from_pandas(frame(dirty).astype(str)),
    ):
        with pytest.warns(ef.EigenfitWarning, match=r"-999 in '[a0]' as a blank.*missing=\(\)"):
            assert_array_equal(matrix(rows)[0], expected)
        assert_array_equal(matrix(rows, missing=[-999])[0], expected)
        assert_array_equal(matrix(rows, missing=())[0], dirty)
        assert_array_equal(matrix(rows, fit_intercept=False)[0], dirty)
    found = prepare(saved(tmp_path, frame(dirty).assign(y=Y).to_csv(index=False)))
    assert_array_equal(found.X, expected)
    assert "--missing none" in found.said


def test_a_named_code_counts_however_near_it_is():
    expected = matrix(frame(with_code(np.nan)))[0]
    assert_array_equal(matrix(with_code(0.5), missing=[0.5])[0], expected)
    assert_allclose(matrix(with_code(0.1).astype("f4"), missing=[0.1])[0], expected, rtol=1e-6)
    kinds = pd.DataFrame({"kind": ["a", "b", "unknown"] * 20})
    assert_array_equal(matrix(kinds, missing=["unknown"])[0], matrix(kinds.mask(kinds > "b"))[0])


def test_weights_count_as_repeats():
    weights, dirty = np.arange(N) % 4, with_code(-999)
    for make in (np.asarray, frame):
        with pytest.warns(ef.EigenfitWarning, match="-999"):
            repeated = matrix(make(dirty.repeat(weights, axis=0)), Y.repeat(weights))[0]
        with pytest.warns(ef.EigenfitWarning, match="-999"):
            weighted = matrix(make(dirty), Y, weights)[0]
        assert_array_equal(weighted.repeat(weights, axis=0), repeated)
        assert matrix(make(dirty), np.where(IS_BAD, -999, Y), ~IS_BAD)[0].shape == X.shape


@pytest.mark.parametrize("make", [np.asarray, frame])
@pytest.mark.parametrize("training", [X, with_code(-999)], ids=["clean", "with another code"])
def test_a_code_that_first_comes_at_predict_is_a_blank(make, training, tmp_path):
    model = clone(MODEL).set_params(missing=[-999]).fit(make(training), Y)
    ef.save(model, tmp_path / "model")
    rows = np.array([[-999, 0.5], [9999, 0.5]])
    for each in (model, ef.load(tmp_path / "model")):
        with pytest.warns(ef.EigenfitWarning) as caught:
            named, new = each.predict(make(rows))
        assert "Read 9999 in" in str(caught[0].message)
        assert Y.min() < named == pytest.approx(new)
        assert new < Y.max()
    if make is np.asarray:
        with pytest.warns(ef.EigenfitWarning):
            assert_allclose(model.predict(da.from_array(rows)).compute(), named)


def test_a_clean_array_is_not_copied_and_a_range_keeps_its_99():
    model = clone(MODEL).fit(X, Y)
    assert training_inputs(clone(MODEL), X, Y).rows.X is X
    steps = np.c_[np.arange(100.0), np.zeros(100)]
    assert prediction_rows(model, X, model._fitted) is X
    assert_array_equal(prediction_rows(model, steps, model._fitted), steps)


@pytest.mark.parametrize("make", [np.asarray, frame, da.from_array])
def test_a_code_in_the_target_is_refused_until_it_is_named(make):
    y = np.where(IS_BAD, -999, Y)
    with pytest.raises(ValueError, match=r"holds -999, .*missing=\[-999\]"):
        matrix(make(X), y)
    with pytest.warns(ef.EigenfitWarning, match="in 6 rows, which the fit dropped"):
        assert_array_equal(matrix(make(X), y, missing=[-999])[2], ~IS_BAD)
    assert_array_equal(matrix(make(X), y, missing=())[1][:, 0], y)


def test_dropping_coded_targets_equals_a_fit_without_their_rows():
    with pytest.warns(ef.EigenfitWarning, match="dropped"):
        model = clone(MODEL).set_params(missing=[-1]).fit(X, np.where(IS_BAD, -1, Y))
    assert_allclose(model.predict(X), clone(MODEL).fit(X[~IS_BAD], Y[~IS_BAD]).predict(X))


def test_the_command_line_follows_the_same_rules(tmp_path):
    def table(name, values, y):
        return saved(tmp_path, frame(values).assign(y=y).to_csv(index=False), name)

    flags = ["--target", "y", "--kernel", "rbf", "--out", tmp_path / "model"]
    coded = table("coded.csv", X, np.where(IS_BAD, -999, Y))
    assert "--missing -999" in run("fit", coded, *flags).stderr
    assert "Dropped 6 rows" in run("fit", coded, *flags, "--missing", "-999").stderr
    assert run("fit", table("clean.csv", X, Y), *flags).exit_code == 0
    assert "holds -999" in run("score", tmp_path / "model", coded).stderr
    new = table("new.csv", with_code(-999), Y)
    assert "Read -999 in 'a' as a blank" in run("predict", tmp_path / "model", new).stderr
    kept = run("predict", tmp_path / "model", new, "--missing", "none")
    assert "far outside the training range" in kept.stderr


@pytest.mark.parametrize("code", [date(9999, 12, 31), date(1900, 1, 1), date(1, 1, 1)])
def test_an_open_ended_date_is_a_blank(code, tmp_path):
    months = [date(2010 + n // 12, 1 + n % 12, 1) for n in range(N - 1)]
    expected = matrix(pl.DataFrame({"t": [None, *months]}))[0]
    dates = pl.DataFrame({"t": [code, *months]})
    for rows in (dates, dates.cast(pl.String), pd.DataFrame({"t": [code, *months]})):
        with pytest.warns(ef.EigenfitWarning, match=f"Read {code} in 't'"):
            assert_array_equal(matrix(rows)[0], expected)
    assert_array_equal(prepare(saved(tmp_path, dates.with_columns(y=Y).write_csv())).X, expected)


def test_a_series_may_start_in_1900_and_a_site_at_99_degrees():
    years = [date(1900 + n, 1, 1) for n in range(N)]
    found = matrix(pl.DataFrame({"t": years, "lon": [-99, *X[1:, 0]]}, strict=False))[0]
    assert found[0].tolist() == [-25_567, -99]


@pytest.mark.parametrize(
    ("name", "cells", "notice"),
    [
        ("mail", [f"secret{n}@example.org" for n in range(N)], "like an identifier"),
        ("note", [f"the secret of row {n}" for n in range(N)], "turn it into numbers"),
        ("patient_id", 7_654_000 + RNG.permutation(N), "an identifier"),
        ("c", np.arange(N), "a row counter"),
    ],
)
def test_an_identifier_keeps_its_place_and_nothing_else(name, cells, notice, tmp_path):
    rows = frame(X).assign(**{name: cells})[["a", name, "b"]]
    with pytest.warns(ef.EigenfitWarning, match=f"Set aside '{name}': .*{notice}"):
        model = clone(MODEL).fit(rows, Y)
    assert_allclose(model.predict(rows), clone(MODEL).fit(X, Y).predict(X))
    assert_allclose(model.predict({"a": 0, "b": 0}), clone(MODEL).fit(X, Y).predict([[0, 0]]))
    assert model.feature_importances_[1] == 0
    assert_allclose(model.explain(rows[:3])[:, 1], 0, atol=1e-12)
    ef.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(text in content for text in (b"secret", b"76540", np.float64(7_654_007).data))
    found = prepare(saved(tmp_path, rows.assign(y=Y).to_csv(index=False)))
    assert found.names == ("a", "b")
    assert notice in found.said
    assert matrix(rows.astype({name: "category"}))[0][:, 1].std()


def test_a_frame_of_only_identifiers_is_refused():
    with pytest.raises(ValueError, match=r"no column left.*astype\('category'\)"):
        matrix(pd.DataFrame({"mail": [f"m{n}" for n in range(N)]}))


def test_a_learned_kernel_gets_the_columns_that_it_was_learned_on():
    rows = frame(with_code(np.nan)).assign(mail=[f"m{n}" for n in range(N)], kind=["a", "b"] * 30)
    with pytest.warns(ef.EigenfitWarning, match="Set aside 'mail'"):
        learned = ef.SpectralRegressor("ard").fit(rows, Y)
    others = rows[~IS_BAD].assign(mail=["m1", "m2"] * 27)
    preparation = training_inputs(
        ef.SpectralRegressor(learned.kernel_), others, Y[~IS_BAD]
    ).preparation
    assert preparation.labels == learned.kernel_.labels
