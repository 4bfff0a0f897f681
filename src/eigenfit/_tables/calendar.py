"""Where a time falls in its day, week, month and year, on the clocks of its own zone.

Times are days since 1970 in UTC. Those without a zone count as UTC, and so stay as written.
"""

import numpy as np

from eigenfit._tables.zones import offsets_in
from eigenfit._types import Array

HOUR, WEEKDAY, DAY_OF_YEAR = "hour", "weekday", "day of the year"
PERIODS = {HOUR: 24, WEEKDAY: 7, DAY_OF_YEAR: 366}  # in each one's own unit
CALENDAR_DAYS = {HOUR: 1.0, WEEKDAY: 7.0, DAY_OF_YEAR: 365.25}  # the same periods, in days
FIRST_DAY, LAST_DAY = "month's start", "month's end"
FLAGS = (FIRST_DAY, LAST_DAY)  # 1 on that day, and otherwise 0
MONTH_STARTS = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])

_DAYS = {HOUR: 1, WEEKDAY: 7, DAY_OF_YEAR: 365}
_FEWEST_TURNS = 1.5  # with less, a cycle cannot be told from a trend
_LONGEST_STEP = 0.75  # of a cycle: monthly rows cannot show a week
_FEWEST_MONTHS = 3  # whose first or last day must be among the rows


def calendar_column(part: str, days: Array, zone: str) -> Array:
    """Return one part of the calendar for each time.

    The weekday counts from Monday. The day of the year is that of a leap year, so that a holiday
    has the same number every year.
    """
    whole, seconds = _local_time(days, zone)
    if part == HOUR:
        return np.asarray(seconds / 3600)
    if part == WEEKDAY:
        return np.asarray((whole + 3) % 7)
    dates = (whole + (part == LAST_DAY)).astype(np.int64).astype("M8[D]")
    months = dates.astype("M8[M]")
    day_of_month = (dates - months).astype(float)
    if part in FLAGS:
        return np.asarray(day_of_month == 0, dtype=float)
    return np.asarray(MONTH_STARTS[months.astype(int) % 12] + day_of_month)


def cycles_shown(days: Array, zone: str) -> tuple[str, ...]:
    """Return the cycles that these times go through more than once, in short enough steps."""
    days = np.unique(days)
    if len(days) < 2:
        return ()
    step, span = np.quantile(np.diff(days), 0.1), np.ptp(days)
    return tuple(
        cycle
        for cycle, length in _DAYS.items()
        if step <= _LONGEST_STEP * length <= _LONGEST_STEP * span / _FEWEST_TURNS
        and np.ptp(calendar_column(cycle, days, zone))
    )


def flags_shown(days: Array, zone: str) -> tuple[str, ...]:
    """Return the flags whose effects can be learned: most are a day apart, over a few months."""
    dates = np.unique(_local_time(np.unique(days), zone)[0])
    if len(dates) < 2 or np.median(np.diff(dates)) > 1:
        return ()
    return tuple(f for f in FLAGS if calendar_column(f, dates, "UTC").sum() >= _FEWEST_MONTHS)


def _local_time(days: Array, zone: str) -> tuple[Array, Array]:
    """Return the day that the zone's clocks show, and the seconds since its midnight."""
    return np.divmod(np.rint(86_400 * days) + offsets_in(zone, days), 86_400)
