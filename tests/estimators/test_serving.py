"""Predicting for dicts, as a service does."""

import datetime
import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app

pytestmark = pytest.mark.filterwarnings("error::eigenfit.EigenfitWarning", "ignore:Filled a blank")

N = 40
RNG = np.random.default_rng(0)
HOUSES = pd.DataFrame(
    {
        "area": np.where(np.arange(N) == 1, np.nan, RNG.uniform(50, 200, N).round(1)),
        "roof": np.array(["tile", "slate", None])[np.arange(N) % 3],
        "sold": pd.date_range("2020-01-01 06:30:01", periods=N, freq="7h"),
        "rooms": RNG.integers(1, 6, N),
    }
)
PRICE = HOUSES.area.fillna(99) + 10 * (np.arange(N) % 3) + RNG.normal(size=N)
ROW = {"area": 80, "roof": "tile", "sold": "2020-01-03", "rooms": 1}
KERNEL = ef.SpectralRegressor("rbf", length_scale=4.0, alpha=0.1)


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    table, model = str(folder / "houses.csv"), str(folder / "model")
    HOUSES.assign(price=PRICE).to_csv(table, index=False)
    flags = ["--target", "price", "--kernel", "rbf", "--missing=-1", "--out", model]
    assert CliRunner().invoke(app, ["fit", table, *flags]).exit_code == 0
    return ef.load(model)


@pytest.fixture(params=["frame", "file"])
def model(request, from_file):
    return from_file if request.param == "file" else clone(KERNEL).fit(HOUSES, PRICE)


def test_dicts_predict_exactly_as_their_frame(model):
    rows = [{"extra": [0], **dict(reversed(row.items()))} for row in HOUSES.to_dict("records")]
    assert_array_equal(model.predict(rows), model.predict(HOUSES))
    assert_array_equal(model.predict(rows[1]), model.predict(HOUSES[1:2]))
    assert_array_equal(model.predict_interval(rows), model.predict_interval(HOUSES))
    assert model.predict(ROW).shape == (1,)


@pytest.mark.parametrize(
    "model",
    [
        ef.RandomFeatureRidge(n_components=20, length_scale=4.0, random_state=0),
        ef.GDPRegressor(rank=8, width=32, n_steps=5, random_state=0),
        ef.HarmonicRegressor(1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_regressor_takes_dicts(model):
    X, y, _ = ef.make_spherical_polynomial(N, 3, 1, noise_std=0.1, random_state=0)
    frame = pd.DataFrame(X)
    assert_allclose(model.fit(frame, y).predict(frame.to_dict("records")), model.predict(X))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("area", [80.5, "80.5", " 80.5", "$80.5", decimal.Decimal("80.5"), np.float32(80.5)]),
        ("area", [None, np.nan, pd.NA, "", "NA"]),
        ("roof", [None, np.nan, pd.NA, ""]),
        ("roof", ["tile", "Tile ", np.str_("tile")]),
        (
            "sold",
            [datetime.date(2020, 1, 3), "2020-01-03", "3 Jan 2020", np.datetime64("2020-01-03")],
        ),
        (
            "sold",
            [
                datetime.datetime(2020, 1, 3, 7, 8, 9, 123000),
                pd.Timestamp("2020-01-03 07:08:09.123", tz="Asia/Tokyo"),
                "2020-01-03T07:08:09.123+01:00",
                "3 Jan 2020 7:08:09.123",
            ],
        ),
    ],
)
def test_a_value_may_be_of_any_type(model, name, cells):
    expected = model.predict(pd.DataFrame([ROW | {name: cells[0]}]))
    for cell in cells:
        assert_array_equal(model.predict(ROW | {name: cell}), expected, repr(cell))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROW, {"area": 80, "sold": None, "rooms": 1}], r"Row 1 has no \w+ 'roof'"),
        ({}, r"Row 0 has no \w+ 'area'"),
        (ROW | {"roof": ["tile"]}, "a list for 'roof'"),
        ([ROW, ROW | {"area": "big"}], "'area' has 'big' on row 1"),
        (ROW | {"area": np.inf}, "'area' has 'inf' on row 0"),
        (ROW | {"sold": "2020-02-30"}, "'sold' has '2020-02-30' on row 0"),
        (ROW | {"sold": 1578009600}, "'sold' has '1578009600' on row 0"),
        ([ROW, [80, "tile"]], "Row 1 is a list"),
    ],
)
def test_bad_rows_are_refused_by_name(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.predict(rows)


def test_a_files_missing_codes_and_loose_names_carry_over(from_file):
    row = {name.upper(): cell for name, cell in (ROW | {"area": -1}).items()}
    assert_array_equal(from_file.predict(row), from_file.predict(ROW | {"area": None}))


def test_a_model_of_an_array_has_no_names_for_a_dict():
    with pytest.raises(ValueError, match="not fitted on a data frame"):
        clone(KERNEL).fit(HOUSES[["rooms"]].to_numpy(), PRICE).predict({"rooms": 1})


def test_a_dict_of_plain_values_loads_no_polars(tmp_path):
    model = clone(KERNEL).fit(HOUSES, PRICE)
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    code = f"""
import pickle, sys
print(pickle.load(open(sys.argv[1], "rb")).predict({ROW})[0])
sys.exit("polars" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"])
    assert float(output) == pytest.approx(model.predict(pd.DataFrame([ROW]))[0])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kernel", ["rbf", "ard"])
def test_a_category_of_numbers_may_come_in_an_array(kernel):
    frame = pd.DataFrame({"area": HOUSES.area, "postcode": pd.Categorical(np.arange(N) % 14)})
    model = clone(KERNEL).set_params(kernel=kernel).fit(frame, PRICE)
    rows = frame.dropna()
    assert_array_equal(model.predict(rows.to_numpy(float)), model.predict(rows))
