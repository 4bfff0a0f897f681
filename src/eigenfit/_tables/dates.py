"""Dates and times as people write them, turned into days since 1970 (UTC)."""

import re

import polars as pl

# As for strptime, but a space is any separator, / is a slash or a dash, and %q is a quarter.
# The first format that fits is taken. A month or a quarter stands for its first day.
_ORDERED_FORMATS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d", "%y %b %d", "%d %m %Y"),
}
_FORMATS = (
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d", "%d%b%Y"),
    *("%Y/%m", "%m/%Y", "%b %Y", "%Y %q", "%Y%q", "%q %Y", "%q%Y"),
)
_ISO_FORMAT = "%Y %m %d"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NUMBERS = {name: str(n) for n, name in enumerate(_MONTHS, start=1)}
_MONTH_NUMBERS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
_PATTERNS = {
    "%Y": "(?<year>[0-9]{4})",
    "%y": "(?<year>[0-9]{2})",
    "%m": "(?<month>[01]?[0-9])",
    "%b": f"(?<month>{'|'.join(_MONTHS)})[a-z]*",
    "%q": "(?<month>q[1-4])",
    "%d": "(?<day>[0-3]?[0-9])(?:st|nd|rd|th)?",
    " ": "[-/., ] ?",
    "/": "[-/]",
}
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:^|t|,? +)(?<hour>[0-2]?[0-9]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?<zone_sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?$"
)
_COMPACT_ISO = "^([0-9]{4})" + "([0-9]{2})" * 2 + "t" + "([0-9]{2})" * 3
_MICROSECONDS = 86_400e6  # in a day


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """Each text in days, or null where it is no date. `order` settles the likes of 01/02/03."""
    if not cells.str.contains("[0-9]{2}").any():
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    text = cells.str.strip_chars().str.to_lowercase()
    if not text.str.contains(":|[0-9]t[0-9]").any():
        return _days(text, order)
    text = text.str.replace(_COMPACT_ISO, "${1}-${2}-${3} ${4}:${5}:${6}")
    times, dates = text.str.extract_groups(_TIME).struct.unnest(), text.str.replace(_TIME, "")
    is_time_alone = (dates == "") & times["hour"].is_not_null()
    days = _days(dates, order).set(is_time_alone.fill_null(False), 0)
    # Counted in microseconds and divided once, text gives the very float that a datetime does.
    ticks = days * _MICROSECONDS + times.select(_microseconds()).to_series()
    return pl.Series(ticks.to_numpy() / _MICROSECONDS, nan_to_null=True)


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


def _days(text: pl.Series, order: str) -> pl.Series:
    left = text.filter(text.str.contains("[0-9]{2}")).unique()
    known: dict[str, int | None] = {}
    for form in (_ISO_FORMAT, *_ORDERED_FORMATS[order], *_FORMATS):
        if left.is_empty():
            break
        pattern = re.sub("%.|.", lambda part: _PATTERNS[part[0]], form)
        pattern = f"^{_WEEKDAY}{pattern}$"
        if (fits := left.str.contains(pattern)).any():
            found, left = left.filter(fits), left.filter(~fits)
            fields = found.str.extract_groups(pattern).struct.unnest()
            known.update(zip(found, fields.select(_date(form)).to_series(), strict=True))
    return text.replace_strict(known, default=None, return_dtype=pl.Float64)


def _date(form: str) -> pl.Expr:
    year, month = pl.col("year").cast(pl.Int32), pl.col("month").replace(_MONTH_NUMBERS)
    if "%y" in form:
        year += pl.when(year < 69).then(2000).otherwise(1900)
    iso = pl.concat_str(year, month, "day" if "%d" in form else pl.lit(1), separator="-")
    return iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32)


def _microseconds() -> pl.Expr:
    def field(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    hour = (field("hour") % 12 + 12 * (pl.col("half") == "pm")).fill_null(field("hour"))
    zone = field("zone_hour") * 60 + field("zone_minute")
    zone = pl.when(pl.col("zone_sign") == "-").then(-zone).otherwise(zone)
    return (((hour * 60 + field("minute") - zone) * 60 + field("second")) * 1e6).round()
