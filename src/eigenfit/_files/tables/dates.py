"""Dates and times as people write them, turned into days since 1970 (UTC)."""

import polars as pl

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<first>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?<mark>[-/. ]) ?"
    rf"(?<second>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[-/.,] ?| )"
    r"(?<third>[0-9]{4}|[0-9]{1,2})"
)
_TIME = (
    r"(?<hour>[0-2]?[0-9]):(?<minute>[0-5][0-9])(?::(?<seconds>[0-6][0-9](?:\.[0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?<zone_sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?"
)
_EXPANDED = "${1}-${2}-${3} ${4}:${5}:${6}"
_MICROSECONDS_A_DAY = 86_400e6


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """Each cell in days, or null where it is no date. `order` settles the likes of 01/02/03."""
    if cells.dtype == pl.Time:
        cells = cells.cast(pl.Duration("us"))
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / _MICROSECONDS_A_DAY
    if cells.dtype.is_temporal():
        return cells.dt.epoch("us") / _MICROSECONDS_A_DAY
    # Often the only cells that could be dates are plain ISO ones, which are quick to read.
    iso = cells.str.extract(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})$")
    if iso.count() == cells.str.contains("[0-9]{2}").sum():
        return iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32).cast(pl.Float64)
    days = pl.when(pl.col("first").is_null() & pl.col("hour").is_not_null()).then(0)
    return _fields(cells).select(days.otherwise(_days(order)) + _day_fraction()).to_series()


def is_date(text: pl.Series) -> pl.Series:
    """Whether each cell is a date with its day and month in one order or the other."""
    return parse_dates(text, "dmy").is_not_null() | parse_dates(text, "mdy").is_not_null()


def order_evidence(text: pl.Series) -> pl.Series:
    """For each cell, the order that it needs, if any: 'dmy', 'mdy', or '?' where both fit."""
    text = text.str.extract(r"^((?:[a-zA-Z]+,? )?[0-9]{1,2}[-/. ] ?[0-9]{1,2}[-/. ] ?[0-9]+)")
    day_first, month_first = (parse_dates(text, order) for order in ("dmy", "mdy"))
    # Those who write dates with points put the day first.
    dotted = text.str.contains(r"^[0-9]+\.") & day_first.is_not_null()
    return pl.select(
        pl.when(day_first.eq_missing(month_first))
        .then(None)
        .when(month_first.is_null() | dotted)
        .then(pl.lit("dmy"))
        .when(day_first.is_null())
        .then(pl.lit("mdy"))
        .otherwise(pl.lit("?"))
    ).to_series()


def _fields(cells: pl.Series) -> pl.DataFrame:
    text = cells.str.strip_chars().str.to_lowercase()
    # A month on its own stands for its first day.
    text = text.str.replace(r"^([12][0-9]{3}[-/][01][0-9])$", "${1}-01")
    text = text.str.replace(rf"^({_MONTH})[- ]([0-9]{{4}})$", "1 ${1} ${2}")
    text = text.str.replace(r"^([01]?[0-9])/([12][0-9]{3})$", "${2}-${1}-01")
    # So does a quarter.
    text = text.str.replace(r"^q([1-4])[- ]?([12][0-9]{3})$", "${2}q${1}")
    text = text.str.replace(r"^([12][0-9]{3})[- ]?q([1-4])$", "${1}<q${2}>")
    text = text.str.replace_many({f"<q{n + 1}>": f"-{3 * n + 1}-1" for n in range(4)})
    # Without separators: 31JAN2024 from SAS and Stata, and ISO's 20240131T120000.
    text = text.str.replace(rf"^([0-9]{{1,2}})({_MONTH})([0-9]{{4}})\b", "${1} ${2} ${3}")
    text = text.str.replace(r"^([0-9]{4})" + "([0-9]{2})" * 2 + "t" + "([0-9]{2})" * 3, _EXPANDED)
    pattern = f"^(?:{_DATE})?(?:(?:^|t|,? +){_TIME})?$"
    return text.str.extract_groups(pattern).struct.unnest()


def _days(order: str) -> pl.Expr:
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    year_first = (first.str.len_bytes() == 4) & first.str.contains("^[0-9]")
    if order == "ymd":
        year_first |= first.str.contains("^[0-9]") & (third.str.len_bytes() < 4)
    month_first = first.str.contains("^[a-z]")
    if order == "mdy":
        month_first |= ~year_first & second.str.contains("^[0-9]")
    year = pl.when(year_first).then(first).otherwise(third)
    month = pl.when(month_first).then(first).otherwise(second)
    day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)

    century = (
        pl.when(year.str.len_bytes() == 4)
        .then(pl.lit(""))
        .when(year.str.len_bytes() == 2)
        .then(pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19")))
    )
    month = month.str.head(3).replace({name: str(n) for n, name in enumerate(_MONTHS, start=1)})
    iso = pl.concat_str(century + year, month, day, separator="-")
    return iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32)


def _day_fraction() -> pl.Expr:
    def field(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hour = (field("hour") % 12 + 12 * (half == "pm")).fill_null(field("hour"))
    zone = field("zone_hour") * 60 + field("zone_minute")
    zone = pl.when(pl.col("zone_sign") == "-").then(-zone).otherwise(zone)
    return ((hour * 60 + field("minute") - zone) * 60 + field("seconds")) / 86_400
