"""Dates and times as people write them, turned into days since 1970 (UTC)."""

import re
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from eigenfit._tables.zones import ZONE_IN_TEXT, offset_named
from eigenfit._types import Array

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
    "%b": f"(?<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?",
    "%q": "(?<month>q[1-4])",
    "%d": "(?<day>[0-3]?[0-9])(?:st|nd|rd|th)?",
    " ": "[-/., ] ?",
    "/": "[-/]",
}
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:^|t|,? +)(?<hour>[0-9]{1,6}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)? ?"
    r"(?<zone>(?:z|[a-z]{3,5})?(?:[-+][0-9]{2}:?(?:[0-9]{2})?)?)$"
)
_LAST_HOUR = 29  # of a time of day, as timetables count. A longer duration must give its seconds.
COMPACT_DATE = r"^([0-9]{4})([01][0-9])([0-3][0-9])(?:\.0)?$"
_COMPACT_TIME = "^([0-9]{4})" + "([0-9]{2})" * 2 + "t" + "([0-9]{2})" * 3
_YEAR_LAST = r"^(.*[0-9]) +([0-9]+:[0-9:.]+(?: [-+a-z0-9]{3,5})?) +([0-9]{4})$"  # as Unix writes
_MICROSECONDS = 86_400e6  # in a day

# A date in words has a day, a word and a year. Other text is not worth the library's time.
_IN_WORDS = r"^(?:\p{L}+\.?,? )?[0-9]{1,2}\D*\p{L}{3}\D*[0-9]{4}\D{0,5}$|^[0-9]{4}\D*\p{L}\D*[0-9]"
_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs hu ro el tr ru uk id ja zh ko"
_MOST_FAILURES = 10  # after which a column's other texts are not tried


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """Return each text in days, or null where it is no date.

    `order` settles a date such as 01/02/03. A time with a zone is counted in UTC.
    """
    if not cells.str.contains("[0-9]{2}").any():
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    text = cells.str.strip_chars().str.to_lowercase()
    if not text.str.contains(":|[0-9]t[0-9]").any():
        return _days(text, order)
    text = text.str.replace(_COMPACT_TIME, "${1}-${2}-${3} ${4}:${5}:${6}")
    if text.str.contains(r" [0-9]{4}$").any():
        text = text.str.replace_all(" +", " ").str.replace(_YEAR_LAST, "${1} ${3} ${2}")
    times, dates = text.str.extract_groups(_TIME).struct.unnest(), text.str.replace(_TIME, "")
    is_alone = ((dates == "") & times["hour"].is_not_null()).fill_null(False)
    days = _days(dates, order).set(is_alone, 0)
    is_late = times["hour"].cast(pl.Int32) > _LAST_HOUR
    days = days.set((is_late & ~(is_alone & times["second"].is_not_null())).fill_null(False), None)
    zones = times["zone"].fill_null("").set(days.is_null(), "")
    offsets = np.where((zones == "").to_numpy(), 0, _offsets(zones))
    # Counted in microseconds and divided once, text gives the very float that a datetime does.
    ticks = (days * _MICROSECONDS + times.select(_microseconds()).to_series()).to_numpy()
    return pl.Series((ticks - 1e6 * offsets) / _MICROSECONDS, nan_to_null=True)


def parse_offsets(text: pl.Series) -> Array:
    """Return each time's offset from UTC in seconds, or NaN where it has no zone."""
    if not text.str.contains(r":.*[-+a-zA-Z]|[0-9][tT][0-9]{6}").any():
        return np.full(len(text), np.nan)
    return _offsets(text.str.extract(ZONE_IN_TEXT).fill_null(""))


def _offsets(zones: pl.Series) -> Array:
    known = {zone: offset_named(zone) for zone in zones.unique()}
    return zones.replace_strict(known, return_dtype=pl.Float64).to_numpy()


def is_date(text: pl.Series) -> pl.Series:
    """Return whether each cell is a date with its day and month in one order or the other."""
    return parse_dates(text, "dmy").is_not_null() | parse_dates(text, "mdy").is_not_null()


def order_evidence(text: pl.Series) -> pl.Series:
    """Return the order that each date needs, if any: 'dmy', 'mdy', or '?' where both fit."""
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
    if text.str.contains(COMPACT_DATE).any():
        text = text.str.replace(COMPACT_DATE, "${1}-${2}-${3}")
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
    known |= _days_in_words(left.filter(left.str.contains(_IN_WORDS)).sort().to_list())
    return text.replace_strict(known, default=None, return_dtype=pl.Float64)


def _days_in_words(texts: list[str]) -> dict[str, int]:
    """Return the days of those texts that are dates in other languages, such as 3. März 2023."""
    days: dict[str, int] = {}
    for n_tried, text in enumerate(texts):
        if n_tried - len(days) > _MOST_FAILURES + len(days):
            break
        if found := _parser().get_date_data(text).date_obj:
            days[text] = int(np.datetime64(found.date(), "D").astype(int))
    return days


@cache
def _parser() -> Any:
    from dateparser.date import DateDataParser

    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    return DateDataParser(_LANGUAGES.split(), try_previous_locales=False, settings=settings)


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
    return (((hour * 60 + field("minute")) * 60 + field("second")) * 1e6).round()
