"""Zones, the spellings of dates, spreadsheets' times, and the month's first and last day."""

import io
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from dateutil import tz
from files.table_forms import delimited, prepare, saved
from numpy.testing import assert_allclose, assert_array_equal

from eigenfit._tables import frames
from eigenfit._tables.calendar import FIRST_DAY, FLAGS, LAST_DAY, PERIODS
from eigenfit._tables.encoder import encoder_of
from eigenfit._tables.frame_inputs import Rules, infer_inputs
from eigenfit._tables.matrices import TableReader
from eigenfit._tables.opening import open_table
from eigenfit._tables.preparation import Preparation

PARIS = ZoneInfo("Europe/Paris")
WINTER = [datetime(2023, 1, 2) + timedelta(hours=5 * n) for n in range(40)]
SUMMER = datetime(2023, 7, 1, 15)


def trained(cells):
    inputs = infer_inputs(pd.DataFrame({"t": cells}), Rules())
    return Preparation(None, inputs, from_frame=True)


def encoded(preparation, cells):
    values = frames.read([cells], preparation, is_training=True)
    columns = encoder_of(preparation).matrix(values).T
    return dict(zip(("days", *preparation.inputs[0].parts), columns, strict=True))


def in_file(preparation, path):
    with open_table(path) as table:
        return TableReader.of(preparation, table).values(next(table.read(["t"])))[:, 0]


def forms(time):
    return [time], [time.isoformat()], pd.Series([time]), pl.Series([time]), pl.Series([str(time)])


def test_a_model_without_a_zone_reads_the_local_clock(tmp_path):
    preparation, zoned = trained(WINTER), SUMMER.replace(tzinfo=PARIS)
    expected = encoded(preparation, [SUMMER])["days"]
    for cells in forms(zoned):
        assert_array_equal(encoded(preparation, cells)["days"], expected)
    assert_array_equal(in_file(preparation, saved(tmp_path, f"t,y\n{zoned},1\n")), expected)


@pytest.mark.parametrize("zone", [PARIS, tz.gettz("Europe/Paris")], ids=["zoneinfo", "dateutil"])
def test_a_zone_is_known_in_the_summer_after_a_winter_of_training(zone):
    preparation = trained(pd.Series([t.replace(tzinfo=zone) for t in WINTER], dtype=object))
    for cells in (*forms(SUMMER.replace(tzinfo=PARIS)), *forms(SUMMER), ["2023-07-01T13:00Z"]):
        assert encoded(preparation, cells)["hour"] == 15


def test_an_offset_that_changes_in_summer_keeps_the_local_hour():
    preparation = trained([str(t.replace(tzinfo=PARIS)) for t in WINTER])
    for text in ("2023-07-01 15:00+02:00", "2023-01-05 14:00+00:00", "1 Jul 2023 15:00 CEST"):
        assert encoded(preparation, [text])["hour"] == 15


def test_a_fixed_offset_in_parquet_keeps_the_local_calendar(tmp_path):
    times = pd.DatetimeIndex(WINTER).tz_localize("+05:30")
    pd.DataFrame({"t": times, "y": range(40)}).to_parquet(tmp_path / "table.parquet")
    found = prepare(tmp_path / "table.parquet")
    assert_allclose(found.X[:, 0], [time.timestamp() / 86_400 for time in times])
    assert_array_equal(found.X[:, found.names.index("t (hour)")], times.hour)


@pytest.mark.parametrize(
    ("form", "hours"),
    [
        ("{}. März 2023", 0),
        ("{} de marzo de 2023", 0),
        ("2023年3月{}日", 0),
        ("{} mars 2023 10:00", 10),
        ("Tue Mar {:2} 10:00:00 2023", 10),
        ("Tue Mar {:02} 10:00:00 +0200 2023", 8),
        ("2023-03-{:02} 10:00 EST", 15),
        ("202303{:02}", 0),
    ],
)
def test_dates_may_be_spelt_in_many_ways(form, hours, tmp_path):
    cells = [form.format(day) for day in range(1, 9)]
    expected = (np.datetime64("2023-03-01").astype(int) + np.arange(8)) + hours / 24
    rows = [["start_date", "y"], *zip(cells, range(8), strict=True)]
    assert_allclose(prepare(saved(tmp_path, delimited(rows))).X[:, 0], expected, rtol=1e-12)
    assert_allclose(encoded(trained(["2023-01-01T00:00Z"] * 2), cells)["days"] % 1, hours / 24)


def test_eight_digits_are_a_date_only_under_a_dates_name():
    numbers = 20230101 + np.arange(20)
    day, price = infer_inputs(pd.DataFrame({"OrderDate": numbers, "price": numbers}), Rules())
    assert (day.minimum, price.minimum) == (19_358, 20230101)


def test_addresses_are_no_dates():
    (street,) = trained([f"{n % 3 + 10} Main St 2023" for n in range(30)]).inputs
    assert len(street.levels) == 3


def test_a_spreadsheets_durations_and_serials(tmp_path):
    file, durations = io.BytesIO(), [0.5, 1, 1.25, 70.5, 400.2501]
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 0, ["run", "born", "t", "y"])
        sheet.write_column(2, 0, durations, book.add_format({"num_format": "[h]:mm:ss"}))
        sheet.write_column(2, 1, range(400, 405), book.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.write_column(2, 2, 44_957.5 + np.arange(5))
        sheet.write_column(2, 3, [3, 1, 4, 1, 5])
    path = saved(tmp_path, file.getvalue(), "table.xlsx")
    assert_allclose(prepare(path).X[:, :2].T, [durations, np.arange(400, 405) - 25_569])
    assert in_file(trained(WINTER), path)[0] == np.datetime64("2023-01-31").astype(int) + 0.5


def test_daily_dates_over_some_months_mark_each_months_first_and_last_day():
    days = pd.date_range("2023-12-15", "2024-04-15")
    columns = encoded(trained(days), pd.Series(days))
    assert_array_equal(columns[FIRST_DAY], days.is_month_start)
    assert_array_equal(columns[LAST_DAY], days.is_month_end)
    for others in (days[:45], days[::7], pd.date_range("2020", periods=40, freq="MS")):
        assert not set(FLAGS) & {*trained(others).inputs[0].parts, *PERIODS}
