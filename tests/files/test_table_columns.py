import dataclasses
import json
import zlib

import dask
import numpy as np
import polars as pl
import pytest
from files.table_forms import delimited, houses, prepare, saved, sites

from eigenfit._io.legacy_columns import CappedCategory
from eigenfit._tables import encoder
from eigenfit._tables.columns import Roles, infer_preparation
from eigenfit._tables.labels import Levels
from eigenfit._tables.matrices import cluster_arrays
from eigenfit._tables.opening import open_table

N = 60
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, N)).round(4)


@pytest.fixture
def fit(tmp_path):
    """Prepare a table of x, y and the columns given."""

    def fit(columns, **flags):
        data = {"x": X, "y": Y} | columns
        data = {name: list(cells) for name, cells in data.items() if cells is not None}
        rows = [list(data), *zip(*data.values(), strict=True)]
        return prepare(saved(tmp_path, delimited(rows)), **flags)

    return fit


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("c", [7] * N, "the same in every row"),
        ("c", ["a"] * N, "the same in every row"),
        ("c", range(1, N + 1), "row counter"),
        ("customerID", RNG.permutation(N) * 17 + 1000, "identifier"),
        ("id", [*range(100, 99 + N), "7b"], "identifier"),
        ("c", [f"name {n % 50}" for n in range(N)], "seldom repeats"),
        ("c", [None] * N, "no values"),
    ],
)
def test_useless_columns_are_set_aside(fit, name, cells, reason):
    found = fit({name: cells})
    assert found.names == ("x",)
    assert f"Set aside '{name}'" in found.said
    assert reason in found.said


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("year", range(1960, 1960 + N)),
        ("day", range(N)),
        ("depth", np.sort(X)),
        ("income", RNG.permutation(N) * 17 + 1000),
        ("index", X + 5),
    ],
)
def test_measures_are_kept_though_unique_or_sorted(fit, name, cells):
    assert fit({name: cells}).names == ("x", name)


def test_a_counter_is_kept_when_named_or_alone(fit):
    assert fit({"id": range(N)}, inputs=(" ID", "x")).names == ("id", "x")
    assert fit({"x": None, "c": range(N)}).names == ("c",)


def test_blanks_take_the_median_of_the_rows_used(fit):
    found = fit({"x": [None, 1, 2, 9, 1000] * 12, "y": [1, 2, 3, 4, None] * 12})
    assert found.X[:4, 0].tolist() == [2, 1, 2, 9]
    assert len(found.y) == 48
    assert "Dropped 12 rows with no 'y'" in found.said
    assert "Filled 12 blanks in 'x' with the median, 2" in found.said


def test_categories(fit):
    found = fit({"c": ["b", "a ", None, "B", "b"] * 12, "k": [1, 2.0] * 30}, categorical=("k",))
    assert found.names == ("x", "c=(blank)", "c=a", "c=b", "k=1", "k=2")
    assert found.X[:4, 1:4].argmax(axis=1).tolist() == [2, 1, 0, 2]


def test_spellings_of_one_label_are_one_category(fit):
    found = fit({"c": ["north", "north", "North.", "ｎｏｒｔｈ", "south", "n.a."] * 10})
    assert found.names == ("x", "c=(blank)", "c=north", "c=south")
    assert found.X[:6, 1:].argmax(axis=1).tolist() == [1, 1, 1, 1, 2, 0]


def test_every_level_is_kept_and_many_share_one_column(fit):
    cells = [f"level {n}" for n in range(150)] * 2 + [f"level {n}" for n in range(100)]
    found = fit({"x": None, "c": cells, "y": range(400)})
    assert [found.preparation.inputs[0].levels[int(code)] for (code,) in found.X] == cells


def test_a_few_numbers_beside_a_word_that_recurs_are_labels(fit):
    assert fit({"c": ["21", "26", "50plus"] * 20}).names[1:] == ("c=21", "c=26", "c=50plus")
    with pytest.raises(ValueError, match="'2b' on line 2"):
        fit({"c": ["2b", "26", *["21", "26"] * 29]})


def test_a_frequent_word_does_not_turn_numbers_into_categories(fit):
    with pytest.raises(ValueError, match="'trace' on line 22"):
        fit({"c": [*X[:20], *["trace"] * 40]})


@pytest.mark.parametrize(
    ("cell", "days"),
    [
        ("1970-01-02 06:00", 1.25),
        ("2 Jan 1970 6:00 PM", 1.75),
        ("02.01.1970", 1),
        ("1970/02", 31),
        ("02/1970", 31),
        ("1970-Q2", 90),
        ("Q2 1970", 90),
        ("1970-01-02T00:00:00.000-0600", 1.25),
        ("18:00:00", 0.75),
    ],
)
def test_dates_become_days(fit, cell, days):
    assert fit({"c": [cell] * N}, inputs=("c",)).X[0, 0] == days


def test_ordinary_extremes_are_not_taken_for_codes(fit):
    assert not fit({"a": np.linspace(-200, 50, N), "b": np.linspace(18, 99, N)}).said


@pytest.mark.parametrize("unit", ["%", " kg", "°C", " EUR", " km/h", " kW"])
def test_numbers_may_share_a_unit(fit, unit):
    found = fit({"x": [f"{x}{unit}" for x in X]})
    np.testing.assert_array_equal(found.X[:, 0], X)
    assert f"'12{unit.strip()}' is 12" in found.said


def test_mixed_units_are_not_read_as_one(fit):
    assert fit({"c": ["1 kg", "500 g", "2 kg"] * 20}).names[1:] == ("c=1 kg", "c=2 kg", "c=500 g")


def test_one_cell_in_another_unit_is_named(fit):
    cells = [f"{n + 0.5} kmpl" for n in range(N)]
    cells[7] = "26 km/kg"
    with pytest.raises(ValueError, match=r"'26 km/kg' on line 9, .* number in kmpl"):
        fit({"c": cells})


def test_one_value_among_blanks_is_an_indicator(fit):
    found = fit({"c": [5, None, None] * 20})
    assert found.X[:, 1].tolist() == [1, 0, 0] * 20
    assert "'c' as 1 for the only value, and 0 for a blank" in found.said


def test_spare_zeros_tell_codes_apart_and_are_pointed_out_in_decimals(fit):
    assert fit({"c": ["01", "001", "02"] * 20}).names[1:] == ("c=001", "c=01", "c=02")
    assert fit({"c": ["01", "02", "10"] * 20}).X[:3, 1].tolist() == [1, 2, 10]
    versions = {"c": ["1.1", "1.10", "1.2"] * 20}
    assert "'1.1', '1.10' in 'c' as one number" in fit(versions).said
    assert fit(versions, categorical=("c",)).names[1:] == ("c=1.1", "c=1.10", "c=1.2")


def test_labels_that_start_with_digits_stay_labels(fit):
    assert fit({"c": ["2WD", "4WD", "FWD"] * 20}).names[1:] == ("c=2WD", "c=4WD", "c=FWD")


def test_west_is_never_dropped_as_a_unit(fit):
    with pytest.raises(ValueError, match="must hold numbers"):
        fit({"c": [f"{abs(x)} W" for x in X]}, lat="x", lon="c")


def test_coordinates_may_have_compass_points(fit):
    lat, lon = ["33.125S", "1.250 N"] * 30, ["10°30'36\"W", "5° 15' E"] * 30
    found = fit({"x": None, "lat": lat, "lon": lon})
    np.testing.assert_allclose(found.X[:2], [[-33.125, -10.51], [1.25, 5.25]])


def test_weights(fit):
    found = fit({"w": [None, 0, *range(2, N)]}, weights="W")
    assert found.names == ("x",)
    assert found.weights.tolist() == [0, *range(2, N)]
    with pytest.raises(ValueError, match="negative weight on line 3"):
        fit({"w": [1, -1] * 30}, weights="w")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"target": "hieght"}, "Did you mean 'Height'"),
        ({"ignore": ("z",)}, "no column 'z'"),
        ({"inputs": ("y",)}, "both --target and --inputs"),
        ({"target": "c"}, "must hold numbers"),
        ({"ignore": ("x", "height", "c")}, "no column left"),
        ({"lat": "x"}, "go together"),
    ],
)
def test_bad_roles_are_refused(fit, flags, message):
    with pytest.raises(ValueError, match=message):
        fit({"Height": X, "c": ["a", "b"] * 30}, **flags)


@pytest.mark.parametrize("names", [("LONGITUDE", "Latitude"), ("lng (°E)", "lat_deg")])
def test_a_site_comes_latitude_first(fit, names):
    found = fit({"x": None, "id": range(N), names[0]: X * 50, names[1]: X})
    assert found.preparation.on_globe
    np.testing.assert_array_equal(found.X, np.c_[X, X * 50])


def test_a_site_among_other_inputs(fit):
    columns = {"lat": X, "lon": Y}
    assert not fit(columns).preparation.on_globe
    assert not fit(columns, lat="lat", lon="lon", inputs=("x",)).preparation.on_globe
    flagged = fit(columns, lat="lat", lon="lon")
    assert flagged.preparation.on_globe
    assert "To use 'x' too" in flagged.said


def test_unit_rows_pass_through_untouched(fit):
    points = np.c_[0.8 * np.cos(X), 0.8 * np.sin(X), np.full(N, 0.6)]
    np.testing.assert_array_equal(fit(dict(zip("xbc", points.T, strict=True))).X, points)


def test_a_preparation_is_plain_data(tmp_path):
    json.dumps(dataclasses.asdict(prepare(saved(tmp_path, delimited(houses()))).preparation))


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A Parquet file that is large by the standard of these shrunken budgets."""
    monkeypatch.setattr("eigenfit._tables.table._BATCH_CELLS", 4000)
    monkeypatch.setattr("eigenfit._tables.table._SAMPLE_CELLS", 1)
    monkeypatch.setattr(encoder, "_IN_MEMORY_BYTES", 1000)
    n = pl.int_range(3000)
    pl.select(
        row=n,
        x=n.sqrt(),
        c=pl.format("c{}", n % 11),
        nested=pl.concat_list(n),
        w=n % 3,
        y=pl.when(n % 7 > 0, ~n.is_between(500, 1100)).then(-n),
    ).write_parquet(tmp_path / "large.parquet")
    return tmp_path / "large.parquet"


def test_a_large_matrix_is_mapped_from_disk(large):
    found = prepare(large, weights="w")
    assert isinstance(found.X, np.memmap)
    assert not found.X.flags.writeable
    np.testing.assert_array_equal(found.X[:, 0], np.sqrt(-found.y))
    np.testing.assert_array_equal(found.weights, -found.y % 3)
    assert found.preparation == prepare(large, weights="w").preparation


def test_dask_arrays_equal_the_local_ones(large):
    local = prepare(large, weights="w")
    with open_table(large) as table, dask.config.set(scheduler="threads"):
        remote = cluster_arrays(table, local.preparation)
        for found, expected in zip(remote[:3], (local.X, local.y, local.weights), strict=True):
            assert found.shape == expected.shape
            assert found.chunks[0] == remote[0].chunks[0]
            np.testing.assert_array_equal(found.compute(), expected)


def test_a_cluster_needs_parquet(tmp_path):
    with open_table(saved(tmp_path, delimited(sites()))) as table:
        preparation, _ = infer_preparation(table, Roles("y"))
        with pytest.raises(ValueError, match="--scheduler needs Parquet"):
            cluster_arrays(table, preparation)


def test_an_old_models_rare_levels_are_not_taken_for_new_ones():
    column = CappedCategory("c", ("common",), rare=(zlib.crc32(b"rare"),))
    positions = [*map(Levels(column, ()).position, ["common", "Rare", "new"])]
    np.testing.assert_array_equal(positions, [0, -1, np.nan])
