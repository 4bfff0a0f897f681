"""Files as instruments, NumPy, pandas, Dask and Excel write them."""

import datetime
import decimal
import io
import json
import os
import re
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from files.table_forms import delimited, prepare, saved, workbook, zipped

from eigenfit._tables.opening import open_table
from eigenfit._tables.predictions import Predictions, write_predictions

RNG = np.random.default_rng(0)
SITES = np.c_[RNG.permutation(30) * 7 + 3, RNG.uniform(-80, 80, (30, 3)).round(2)]


def columns_of(path):
    with open_table(path) as table:
        return table.columns


def spaced(rows, **options):
    text = io.StringIO()
    np.savetxt(text, rows, **options)
    return text.getvalue()


@pytest.mark.parametrize(
    ("comments", "names"),
    [
        ("#   decimal  monthly\n#  date  average  trend\n", ("1", "2", "3", "4")),
        ("# Readings\n# n date average trend\n# in ppm\n", ("n", "date", "average", "trend")),
        ("% n date average trend\n", ("n", "date", "average", "trend")),
        ("> the first of tracks\n", ("1", "2", "3", "4")),
    ],
)
def test_a_comment_is_the_header_only_with_a_name_for_each_column(tmp_path, comments, names):
    assert columns_of(saved(tmp_path, comments + spaced(SITES, fmt="%8.2f"))) == names


@pytest.mark.parametrize("header", ["id, lat, lon, y", "id,lat,lon,y", "id lat lon y"])
def test_numpys_savetxt(tmp_path, header):
    found = prepare(saved(tmp_path, spaced(SITES, header=header)))
    assert found.preparation.on_globe
    assert "Set aside 'id'" in found.said
    np.testing.assert_array_equal(np.c_[found.X, found.y], SITES[:, 1:])


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("mark", ["> track 1", ">", "> -Z4", "% by hand", "%checked"])
def test_segment_lines_and_per_cent_comments_are_skipped(tmp_path, mark, delimiter):
    parts = [spaced(part, fmt="%g", delimiter=delimiter) for part in np.split(SITES[:, 1:], 3)]
    found = prepare(saved(tmp_path, "".join(f"{mark}\n{part}" for part in parts)), "3")
    np.testing.assert_array_equal(np.c_[found.X, found.y], SITES[:, 1:])


def test_names_and_cells_may_start_like_comments(tmp_path):
    found = prepare(saved(tmp_path, "% cover,y\n" + "> half,1\n< half,2\n" * 3))
    assert found.names == ("% cover=< half", "% cover=> half")
    assert len(found.y) == 6


def test_a_loggers_header_is_read_once_its_start_is_given(tmp_path):
    head = '"TOA5","Mast","CR1000","111"\n"TIME","T","y"\n"TS","Deg C","%"\n"","Avg","Smp"\n'
    rows = "".join(f'"2022-05-01 {hour:02}:00:00",{hour * 7 % 5},{hour}\n' for hour in range(9))
    path = saved(tmp_path, head + rows)
    with pytest.raises(ValueError, match="--skip-rows"):
        prepare(path)
    assert prepare(path, skip_rows=1).y.tolist() == list(range(9))


def test_two_digit_years_are_told_with_the_order_and_the_range(tmp_path):
    path = saved(tmp_path, "d,y\n" + "".join(f"06/06/{day},{day}\n" for day in range(13, 23)))
    assert "from 2013-06-06 to 2022-06-06, in the order dmy" in prepare(path).said
    assert "--date-order ymd" in prepare(path).said
    said = prepare(path, date_order="ymd").said
    assert "from 2006-06-13 to 2006-06-22, in the order ymd" in said


def test_many_columns_get_one_notice_of_each_kind(tmp_path):
    names = [*(f"c{j}" for j in range(43)), *(f"x{j}" for j in range(9)), "y"]
    rows = [["ab"[n % 2]] * 43 + [n * n or None] * 9 + [n] for n in range(12)]
    said = prepare(saved(tmp_path, delimited([names, *rows]))).said.splitlines()
    assert len(said) == 2
    assert "9 columns" in said[0]
    assert "43 columns" in said[1]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_accent_and_padding_are_read(tmp_path, encoding):
    text = "c,y\n" + "tea,1\nmilk,2\n" * 30_000 + "café,3\n" + "\0" * 9000
    assert "c=café" in prepare(saved(tmp_path, text.encode(encoding))).names


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_keeps_its_letters(tmp_path, encoding):
    text = "Straße\ty\r\n" + "Øl\t1\r\nŁódź\t2\r\n" * 5
    found = prepare(saved(tmp_path, text.encode(encoding)))
    assert found.names == ("Straße=Øl", "Straße=Łódź")
    assert "1252" not in found.said


def part(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"x": [v * v for v in values], "y": values}).write_parquet(path)


def test_parts_come_in_natural_order_and_may_differ_in_numeric_type(tmp_path):
    for n in range(12):
        part(tmp_path / f"part.{n}.parquet", [n + 0.5 if n == 7 else n])
    assert prepare(tmp_path).y.tolist() == [*range(7), 7.5, *range(8, 12)]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links")
def test_linked_partitions_are_read_once_and_broken_ones_refused(tmp_path):
    table = tmp_path / "table"
    part(table / "site=007" / "0.parquet", [1, 2])
    part(tmp_path / "elsewhere" / "0.parquet", [3, 4])
    (table / "site=A%2FB").symlink_to(tmp_path / "elsewhere")
    (table / "latest").symlink_to(table / "site=007")
    with open_table(table) as opened:
        cells = pl.concat(batch.cells for batch in opened.read(["site", "y"]))
    assert cells.rows() == [("007", 1), ("007", 2), ("A/B", 3), ("A/B", 4)]
    (table / "site=gone").symlink_to(tmp_path / "unmounted")
    with pytest.raises(ValueError, match="site=gone does not exist"):
        prepare(table)


def test_a_partition_that_cannot_be_listed_is_an_error(tmp_path, monkeypatch):
    part(tmp_path / "open" / "0.parquet", [1, 2])
    part(tmp_path / "shut" / "0.parquet", [3, 4])
    listing = type(tmp_path).iterdir

    def iterdir(folder):  # Permissions do not bind a superuser.
        if folder.name == "shut":
            raise PermissionError(13, "Permission denied", str(folder))
        return listing(folder)

    monkeypatch.setattr(type(tmp_path), "iterdir", iterdir)
    with pytest.raises(ValueError, match="shut: Permission denied"):
        prepare(tmp_path)


def test_partition_columns_may_also_be_stored_in_the_files(tmp_path):
    frame = pl.DataFrame({"year": [2023, 2023, 2024, 2024], "y": [1, 2, 3, 4]})
    frame.write_parquet(tmp_path / "table", partition_by="year")
    assert prepare(tmp_path / "table").X.ravel().tolist() == frame["year"].to_list()


def test_a_delta_table_is_refused(tmp_path):
    part(tmp_path / "0.parquet", [1, 2])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="deleted and outdated rows"):
        prepare(tmp_path)


@pytest.mark.parametrize("named", ["warehouse", "warehouse/table", "warehouse/table/data"])
def test_an_iceberg_table_is_refused(tmp_path, named):
    part(tmp_path / "warehouse/table/data/0.parquet", [1, 2])
    (tmp_path / "warehouse/table/metadata").mkdir()
    saved(tmp_path / "warehouse/table/metadata", "{}", "00001-5f2c.metadata.json")
    with pytest.raises(ValueError, match=r"Iceberg.* deleted and outdated rows"):
        prepare(tmp_path / named)


def test_keys_come_from_below_the_folder_and_yield_to_stored_columns(tmp_path):
    table = tmp_path / "x=0.5" / "run=3" / "table"
    part(table / "my%20key=a%3Db" / "y=9" / "0.parquet", [1, 2])
    part(table / "my%20key=__HIVE_DEFAULT_PARTITION__" / "y=9" / "0.parquet", [3])
    with open_table(table) as opened:
        cells = pl.concat(batch.cells for batch in opened.read(opened.columns))
    assert cells.to_dict(as_series=False) == {
        "x": [9, 1, 4],
        "y": [3, 1, 2],
        "my key": [None, "a=b", "a=b"],
    }


def test_a_stored_index_is_set_aside(tmp_path):
    frame = pl.DataFrame({"x": [1, 5, 2], "y": [1, 2, 3], "__null_dask_index__": [0, 1, 0]})
    metadata = {"pandas": json.dumps({"index_columns": ["__null_dask_index__"]})}
    frame.write_parquet(tmp_path / "t.parquet", metadata=metadata)
    assert prepare(tmp_path / "t.parquet").names == ("x",)
    assert len(prepare(tmp_path / "t.parquet", inputs=("x", "__null_dask_index__")).names) == 2


def test_arrow_types_are_read_or_named(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M"), "y": [1, 2]})
    table = pa.Table.from_pandas(months)
    for name, cells in {
        "when": pa.array([0, 86_400_000], pa.timestamp("ms", "+05:30")),
        "wide": pa.array([decimal.Decimal(1), decimal.Decimal(2)], pa.decimal256(50, 2)),
        "json": pa.array(["[1]", "{}"], pa.json_()),
    }.items():
        table = table.append_column(name, cells)
    pq.write_table(table, path := tmp_path / "t.parquet")
    for name, other in (("month", "wide"), ("wide", "month")):
        with pytest.raises(ValueError, match=f"Column '{name}' .* --ignore"):
            prepare(path, ignore=(other,))
    found = prepare(path, ignore=("month", "wide"))
    assert found.X.tolist() == [[0, 1, 0], [1, 0, 1]]
    with open_table(path) as opened:
        predictions = Predictions(opened, found.preparation, lambda X: X[:, :1])
        notices = write_predictions(predictions, ["prediction"], stream := io.BytesIO())
    assert b"1970-01-02 05:30:00+05:30" in stream.getvalue()
    assert notices == ["Left 'month', 'wide' blank, since the type cannot be read."]


def test_times_in_a_workbook_read_as_in_text(tmp_path):
    rows = [["t", "y"], *([datetime.time(hour, 30 * (hour > 0)), hour] for hour in (0, 6, 23))]
    found = prepare(saved(tmp_path, workbook({"data": rows})))
    np.testing.assert_allclose(found.X, prepare(saved(tmp_path, delimited(rows))).X)
    np.testing.assert_allclose(found.X.ravel() * 24, [0, 6.5, 23.5])


@pytest.mark.parametrize(
    "far",
    [
        "<row r='1048576'><c r='XFD1048576'><v>1</v></c></row>",
        '<row r="1048576">' + "<c/>" * 16383 + "<c><v>1</v></c></row>",
        '<row r="1048576"><c r="Z1048576"><v>1</v></c></row>',
    ],
    ids=["quoted", "unnamed", "granted"],
)
def test_a_far_cell_is_refused(tmp_path, monkeypatch, far):
    monkeypatch.setattr("eigenfit._tables.workbook.MAX_WORKBOOK_MEMORY", 2**28)
    with zipfile.ZipFile(io.BytesIO(workbook({"data": [["x", "y"], [1, 2]]}))) as book:
        files = {name: book.read(name).decode() for name in book.namelist()}
    files = {name: re.sub("(?=</sheetData>)", far, xml) for name, xml in files.items()}
    with pytest.raises(ValueError, match="stray cell"):
        prepare(saved(tmp_path, zipped(files)))


@pytest.mark.parametrize("magic", [b"CDF\x01", b"\x89HDF\r\n\x1a\n"])
def test_netcdf_is_named(tmp_path, magic):
    with pytest.raises(ValueError, match=r"netCDF.* Save it as CSV or Parquet"):
        prepare(saved(tmp_path, magic + bytes(range(256))))


@pytest.mark.parametrize("on_terminal", [True, False])
def test_escape_sequences_do_not_reach_a_terminal(tmp_path, on_terminal):
    preparation = prepare(saved(tmp_path, "x,y\n1,2\n3,5\n")).preparation
    stream = io.BytesIO()
    stream.isatty = lambda: on_terminal
    with open_table(saved(tmp_path, "x,\x1b[1mnote\n1,\x1b[2J\x9b\n")) as table:
        write_predictions(Predictions(table, preparation, lambda X: X), ["prediction"], stream)
    shown, kept = "x,\\x1b[1mnote,prediction\n1,\\x1b[2J\\x9b,1.0\n", "\x1b[2J\x9b"
    assert (
        stream.getvalue().decode() == shown if on_terminal else kept in stream.getvalue().decode()
    )
