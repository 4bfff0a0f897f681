import gzip
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from files.table_forms import (
    FORMS,
    delimited,
    frame,
    houses,
    parquet,
    prepare,
    saved,
    sites,
    workbook,
    zipped,
)

from eigenfit._tables import frames, opening
from eigenfit._tables import options as limits
from eigenfit._tables.encoder import encoder_of
from eigenfit._tables.opening import open_table
from eigenfit._tables.options import ReadOptions
from eigenfit._tables.table import MAX_COLUMNS

from shared_data import shared_path

XLS = Path(__file__).with_name("old.xls")
TABLES = pytest.mark.parametrize("rows", [houses(), sites()], ids=["houses", "sites"])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return {rows[0][0]: prepare(saved(folder, delimited(rows))) for rows in (houses(), sites())}


def assert_same(found, expected):
    np.testing.assert_allclose(found.X, expected.X, rtol=1e-12)
    np.testing.assert_allclose(found.y, expected.y, rtol=1e-12)


def test_clean_files_give_the_values_written(clean):
    sold, area, _, slope, price = houses()[2]
    days = (np.datetime64(sold) - np.datetime64("1970-01-01")).astype(int)
    assert clean["sold"].X[1].tolist() == [days, area, 1, 0, 0, slope, sold.weekday(), 0]
    assert clean["sold"].y[1] == price
    assert np.c_[clean["lat"].X, clean["lat"].y].tolist() == [r for r in sites()[1:] if r[0]]


@TABLES
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(tmp_path, clean, rows, form):
    found, expected = prepare(saved(tmp_path, FORMS[form](rows), "d[1].dat")), clean[rows[0][0]]
    assert_same(found, expected)
    assert tuple(name.lower() for name in found.names) == expected.names
    assert found.preparation.on_globe == expected.preparation.on_globe


@pytest.mark.parametrize("title", ["", "Survey\n"])
def test_columns_without_a_header_are_numbered(tmp_path, clean, title):
    assert_same(prepare(saved(tmp_path, title + delimited(houses()[1:])), "5"), clean["sold"])
    path = saved(tmp_path, title + delimited(sites()[1:]))
    assert_same(prepare(path, "3", lat="1", lon="2"), clean["lat"])


@TABLES
@pytest.mark.parametrize(("code", "written"), [("-9999", "-9999.0"), ("void", "VOID")])
def test_missing_codes_are_blanks(tmp_path, clean, rows, code, written):
    path = saved(tmp_path, delimited(rows, blank=written))
    assert_same(prepare(path, missing=(code,)), clean[rows[0][0]])


@TABLES
@pytest.mark.parametrize("library", ["polars", "pandas", "pandas with its own types"])
def test_frames_read_as_files_do(clean, rows, library):
    data = frame(rows) if library == "polars" else pd.DataFrame(rows[1:], columns=rows[0])
    if library == "pandas with its own types":
        data = data.convert_dtypes()
        if "sold" in data:
            data = data.astype({"région": "category"})
            data["sold"] = pd.to_datetime(
                data["sold"],
            ).dt.tz_localize("Asia/Tokyo")
    expected = clean[rows[0][0]]
    preparation = expected.preparation
    values = frames.read(frames.by_name(data, preparation), preparation)
    values = values[~np.isnan(values[:, 0])]  # Training left out the row with no latitude.
    np.testing.assert_allclose(encoder_of(preparation).matrix(values), expected.X, rtol=1e-12)


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    for year, rows in (("2023", houses()[1:10]), ("2024", houses()[10:])):
        (tmp_path / f"year={year}").mkdir()
        saved(tmp_path / f"year={year}", parquet([houses()[0], *rows]), "part-0")
    saved(tmp_path, "", "_SUCCESS")
    found = prepare(tmp_path)
    assert found.X[:, found.names.index("year")].tolist() == [2023] * 9 + [2024] * 15


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs /dev/fd")
def test_a_pipe_can_be_read(clean):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as stream:
        stream.write(delimited(sites()).encode())
    with os.fdopen(reading, "rb"):
        assert_same(prepare(f"/dev/fd/{reading}"), clean["lat"])


def test_lines_are_counted_across_blocks_and_quoted_line_breaks(tmp_path, monkeypatch):
    monkeypatch.setattr("eigenfit._tables.delimited._BLOCK_CHARACTERS", 50)
    rows = [["x", "note", "y"], *([n, "a\nb" if n % 2 else "c", -n] for n in range(100))]
    with open_table(saved(tmp_path, delimited(rows) + "End of report\n")) as table:
        batches = list(table.read(["note"]))
    assert len(batches) > 5
    assert pl.concat(b.cells for b in batches)["note"].to_list() == [row[1] for row in rows[1:]]
    assert np.concatenate([b.lines for b in batches]).tolist() == [
        2 + n + n // 2 for n in range(100)
    ]


def test_a_workbook_may_mix_true_numbers_with_numbers_as_text(tmp_path):
    rows = [["a", "b", "y"], ["1,5", "1.234", 1.234], ["2,5", "567", 5.678]]
    found = prepare(saved(tmp_path, workbook({"data": rows})))
    assert np.c_[found.X, found.y].tolist() == [[1.5, 1234, 1.234], [2.5, 567, 5.678]]


def test_an_old_excel_file():
    found = prepare(XLS)
    assert np.c_[found.X, found.y].tolist() == [[1.5, 1, 10], [2.25, 3, 20], [-3, 2, 40]]


def test_false_sizes_in_an_old_excel_file_do_not_end_the_process(tmp_path):
    dimensions = b"\x00\x02\x0e\x00" + bytes(4) + b"\x04\x00\x00\x00"
    content = XLS.read_bytes().replace(dimensions, dimensions[:-1] + b"\xff")
    with pytest.raises(ValueError, match="damaged workbook"):
        prepare(saved(tmp_path, content))


def test_a_workbook_keeps_every_digit(tmp_path):
    rows = [["x", "y"], [1e-12 / 3, 1.234], [2 / 3, 5.678]]
    found = prepare(saved(tmp_path, workbook({"data": rows})))
    np.testing.assert_allclose(np.c_[found.X, found.y], rows[1:], rtol=1e-15)


@pytest.mark.parametrize(
    ("content", "columns", "n_rows"),
    [
        ("# x y\n1.5 2\n2.5 3\n", ("x", "y"), 2),
        ("# x,y\n1.5,2\n2.5,3\n", ("x", "y"), 2),
        ("#,x,y\n1,1.5,2\n2,2.5,3\n", ("#", "x", "y"), 2),
        ("0,1,y\n0.5,0.7,1\n0.1,0.2,3\n", ("0", "1", "y"), 2),
        ("land,2019,2020,2021\nPeru,4,9,2\nChad,5,1,7\n", ("land", "2019", "2020", "2021"), 2),
        ("1,2,3\n4,5,6\n", ("1", "2", "3"), 2),
        ("1,5;2,5\n3,5;4,5\n", ("1", "2"), 2),
        ("x y\n1,5 2,5\n3,5 4,5\n", ("x", "y"), 2),
        ("room\tsize\nRoom 1\t5\nRoom 2\t6\n", ("room", "size"), 2),
        ("Station,123\nx,y\n1,2\n3,4\n", ("x", "y"), 2),
        ("m,s\n1,2\n", ("m", "s"), 1),
        ("T,t\n1,2\n", ("T", "t"), 1),
        ("x\n1.5\n2.5\n", ("x",), 2),
        ("floor area\n1.5\n2.5\n", ("floor area",), 2),
        ("when\n2024-01-31 12:00\n2024-02-01 13:00\n", ("when",), 2),
        ("A report,,\nt,c,y\n" + "2024-01-31 12:00,a,1\n" * 3, ("t", "c", "y"), 3),
        ("city,size\nOslo,big\nNew York,huge\nRome,big\n", ("city", "size"), 3),
        ("a,b,c\nOslo,,\nRome,1,2\nBern,3,4\nNew York,,\n", ("a", "b", "c"), 4),
        ("a,b,c\nx,NA,NA\nz,NA,1\nw,3,4\nv,5,6\n", ("a", "b", "c"), 4),
        ("a,b,c\nx,oops,1\nz,2,1\nw,3,4\nv,5,6\n", ("a", "b", "c"), 4),
        ("brand,y\nShell,1\nTotal,2\nEsso,3\nTotal,4\n", ("brand", "y"), 4),
        ('pipe,y\n5" steel,1\n"Big" one,2\n', ("pipe", "y"), 2),
        ("colour,y\n#ff0000,1\n#00ff00,2\n", ("colour", "y"), 2),
        ("x,y\n1,2\n3,4\n5,7\n\nNotes\nx is in m, y in s\n", ("x", "y"), 3),
        ("t,v,y\ncelsius,knots,tonnes\n1,2,3\n4,5,7\n", ("t", "v", "y"), 2),
        ("x,y\n" + "".join(f"{2**n},{3 * 2**n}\n" for n in range(15)), ("x", "y"), 15),
        ("x,y\n0,0\n1,0\n0,1\n0,0\n1,1\n", ("x", "y"), 5),
        ("name,y\nAnn,1\nBo,2\nMax,4\n", ("name", "y"), 3),
        ("*,^a$\n1,2\n", ("* ", "^a$ "), 1),
        ("x,y\n1,2\n3,4\n(2 rows)\n", ("x", "y"), 2),
    ],
)
def test_small_layouts(tmp_path, content, columns, n_rows):
    with open_table(saved(tmp_path, content)) as table:
        assert (table.columns, table.n_rows) == (columns, n_rows)


@pytest.mark.parametrize(
    ("content", "flag", "setting", "first"),
    [
        ("x;y\n1,234;1\n5,678;2\n", "--decimal", {"decimal": ","}, 1.234),
        ("x;y\n1.234;1\n567;2\n", "--decimal", {"decimal": ","}, 1234),
        ("x,y\n01/02/1970,1\n03/04/1970,2\n", "--date-order", {"date_order": "dmy"}, 31),
        ("x,y\n01/02/70,1\n03/04/70,2\n", "--date-order", {"date_order": "mdy"}, 1),
        ("x,y\n7,1\n8,2\n、".encode("sjis"), "--encoding", {"encoding": "sjis"}, 7),
        ("x:y\n7:1\n8:2\n", "no column", {"delimiter": ":"}, 7),
        ("a,b\n1,2\nx,y\n7,1\n8,2\n", "no column", {"skip_rows": 2}, 7),
        (workbook({"a": sites(), "b": houses()}), "--sheet", {"sheet": "A"}, sites()[1][0]),
    ],
    ids=range(8),
)
def test_a_flag_settles_what_is_ambiguous(tmp_path, content, flag, setting, first):
    path = saved(tmp_path, content)
    with pytest.raises(ValueError, match=flag):
        prepare(path)
    assert prepare(path, **setting).X[0, 0] == first


def test_evidence_for_the_decimal_mark_may_come_late(tmp_path):
    content = "x;y\n" + "1.234;1\n2;2\n" * 600 + "1,5;3\n2,5;3\n"
    assert prepare(saved(tmp_path, content)).X[[0, -1], 0].tolist() == [1234, 2.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\noops,3\n4,5\n", "'x' has 'oops' on line 3"),
        ("x,y\n1,2\n3,4\n5,oops\n", "'y' has 'oops' on line 4"),
        ("x,y\n1,2\ninf,3\n4,5\n", "'inf' on line 3"),
        ("x,y\n1,2\n1e999,3\n4,5\n", "'1e999' on line 3"),
        ("x;y\n1.5;2\n2,5;3\n4.5;5\n", "'2,5' on line 3"),
        ("x,y\n2024-01-31,2\n2024-02-30,3\n2024-03-01,5\n", "'2024-02-30' on line 3"),
        ("x,z,y\n1,2,3\n4,5\n6,7,8\n", "2 cells on line 3"),
        ("x,z,y\n1,2,3\n6,7,8\n4,5", "2 cells on line 4"),
        ("c,x,y\na,2,3\na,7,8\nb,5", "2 cells on line 4"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "3 cells on line 3"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "Skipped 1 line .* --delimiter"),
        ("x,z,y\n1,5,2,5\n3,5,4,5\n", "3 names on line 1"),
        ('x,y\n1,2\n"3,4\n5,6\n', "Line 3 .* quote"),
        ('c,y\n"a,2\n"b,4\nc,6\n', "Line 2 .* quote"),
        ("x,x,y\n1,2,3\n", "more than one column named 'x'"),
        ('{"x": [1, 2], "y": [3, 4]}', "does not hold a table"),
        ("<!DOCTYPE html>\n<p>Not found</p>", "does not hold a table"),
        (np.random.default_rng(0).bytes(5000), "CSV, xlsx or Parquet"),
        (gzip.compress(delimited(houses()).encode())[:-30], "incomplete gzip"),
        (FORMS["xz"](houses())[:-30], "incomplete xz"),
        (zipped({"a.csv": "x,y", "b.csv": "x,y"}), "zip archive of 2 files"),
        (XLS.read_bytes()[:1500], "damaged workbook"),
        ("x,y\n12%,1\n0.3,2\n40%,4\n", "'0.3' on line 3, among percentages"),
        (parquet(houses())[:-30], "incomplete Parquet"),
        (workbook({"a": houses()})[:-30], "damaged workbook"),
        (workbook({"a": [], "b": []}), "is empty"),
        (workbook({"a": [["x", "y"], [1, 2], ["oops", 3], [4, 5]]}, (3, 0)), "'oops' on row 6"),
        (parquet([["x", "y"], [1.0, 2], [np.inf, 3]]), "'inf' on row 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "binary",
)
def test_bad_files_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        prepare(saved(tmp_path, content))


def test_missing_files_and_empty_folders_are_refused(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        prepare(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="no Parquet files"):
        prepare(tmp_path)


@pytest.mark.parametrize(
    "setting",
    [{"delimiter": "ab"}, {"decimal": ";"}, {"encoding": "zip"}, {"skip_rows": -1}],
)
def test_bad_options_name_their_flag(setting):
    with pytest.raises(ValueError, match="--" + next(iter(setting)).replace("_", "-")):
        ReadOptions(**setting)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MAX_UNPACKED_BYTES", 1000)
    padded = tmp_path / "padded.xlsx"
    with zipfile.ZipFile(padded, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = 2**30 + 1
    for content in (
        "1," * MAX_COLUMNS + "1\n",
        "x,y\n" + "1" * 2 * limits.MAX_LINE_CHARACTERS,
        gzip.compress(b"1,2\n" * 1_000_000),
        FORMS["bzip2"]([[1, 2]] * 50_000),
        zipped({"a.csv": "1,2\n" * 1_000_000}),
        padded.read_bytes(),
        workbook({"a": [[1]]}, corner=(1_000_000, 16_000)),
    ):
        with pytest.raises(ValueError, match="limit"):
            prepare(saved(tmp_path, content))


def shared(name, target, **flags):
    return prepare(shared_path(name), target, **flags)


def test_real_files_read_as_they_are():
    assert_same(shared("raw/winequality-red.csv", "quality"), shared("wine_red.csv", "quality"))
    assert shared("raw/auto-mpg.data", "1").X.shape == (398, 8)
    assert shared("raw/ENB2012_data.xlsx", "Y1", ignore=("Y2",)).X.shape == (768, 8)
    assert shared("california_housing.csv", "median_house_value").X.shape == (20_640, 14)


@pytest.mark.parametrize("form", ["bare totals", "totals on top", "subtotals"])
def test_totals_are_found_in_a_file_of_many_blocks(tmp_path, monkeypatch, form):
    rows = [houses()[0], *houses()[1:] * 8]
    expected = prepare(saved(tmp_path, FORMS["tabs"](rows)))
    monkeypatch.setattr("eigenfit._tables.delimited._BLOCK_CHARACTERS", 1500)
    assert_same(prepare(saved(tmp_path, FORMS[form](rows))), expected)
