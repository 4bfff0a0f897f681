"""Where a time falls in its day, week and year, on the clocks of its own zone.

Times are days since 1970 in UTC. Those without a zone count as UTC, and so stay as written.
"""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from eigenfit._types import Array

HOUR, WEEKDAY, DAY_OF_YEAR = "hour", "weekday", "day of the year"
PERIODS = {HOUR: 24, WEEKDAY: 7, DAY_OF_YEAR: 366}  # in each one's own unit
_DAYS = {HOUR: 1, WEEKDAY: 7, DAY_OF_YEAR: 365}
_FEWEST_TURNS = 1.5  # with less, a cycle cannot be told from a trend
_LONGEST_STEP = 0.75  # of a cycle: monthly rows cannot show a week
MONTH_STARTS = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PYTHON_DAYS = -719_000, 2_932_000  # within the years 1 to 9999
_PROBES = 200
_OFFSET = re.compile(r"(?i):[0-9.]+ ?(?:[ap]m)? ?(?:utc|gmt)?([-+][0-9]{2}):?([0-9]{2})?\s*$")


def calendar_column(cycle: str, days: Array, zone: str) -> Array:
    """The hour, the weekday from Monday, or the day of a leap year, so that holidays stay put."""
    whole, seconds = np.divmod(np.rint(86_400 * days) + _offsets(days, zone), 86_400)
    if cycle == HOUR:
        return np.asarray(seconds / 3600)
    if cycle == WEEKDAY:
        return np.asarray((whole + 3) % 7)
    dates = whole.astype(np.int64).astype("M8[D]")
    months = dates.astype("M8[M]")
    return np.asarray(MONTH_STARTS[months.astype(int) % 12] + (dates - months).astype(float))


def cycles_shown(days: Array, zone: str) -> tuple[str, ...]:
    """Those that these times go through more than once, and in steps that are short enough."""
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


def zone_of(cells: Any, days: Array) -> str | None:
    """The name of a column's zone, or an offset such as +10:00. Durations and clocks have none.

    Text gives only offsets. If they change with the seasons, any zone that has them all will do.
    """
    rows = np.flatnonzero(~np.isnan(days))
    if not len(rows) or ((days[rows] >= 0) & (days[rows] < 1)).all():
        return None
    rows = rows[:: 1 + len(rows) // _PROBES]
    probes = [getattr(cells, "iloc", cells)[row] for row in rows.tolist()]
    if isinstance(probes[0], timedelta | np.timedelta64 | time):
        return None
    names = {str(cell.tzinfo) if getattr(cell, "tzinfo", None) else "" for cell in probes}
    if len(names) == 1 and is_zone(name := names.pop()):
        return name
    found = (_OFFSET.search(str(cell)) for cell in probes)
    offsets = [f"{each[1]}:{each[2] or '00'}" if each else "UTC" for each in found]
    offsets = [offset if is_zone(offset) else "UTC" for offset in offsets]
    if len(set(offsets)) > 1:
        seconds = np.array([_offset(0, _clock(offset)) for offset in offsets])
        for name in sorted(available_timezones()):
            clock = _clock(name)
            if all(_offset(day, clock) == s for day, s in zip(days[rows], seconds, strict=True)):
                return name
    return Counter(offsets).most_common(1)[0][0]


def is_zone(name: str) -> bool:
    with suppress(ValueError, KeyError, OSError):
        return bool(_clock(name))
    return False


def _clock(zone: str) -> tzinfo:
    if zone == "UTC":
        return UTC
    if zone.startswith(("+", "-")):
        return datetime.strptime(zone, "%z").tzinfo or UTC
    return ZoneInfo(zone)


def _offsets(days: Array, zone: str) -> Array | float:
    """In seconds. Clocks change on a quarter of an hour, so each of those is looked up once."""
    clock = _clock(zone)
    if not isinstance(clock, ZoneInfo):
        return _offset(0, clock)
    quarters, places = np.unique(np.rint(86_400 * days) // 900, return_inverse=True)
    return np.asarray(np.array([_offset((each + 0.5) / 96, clock) for each in quarters])[places])


def _offset(day: float, clock: tzinfo) -> float:
    moment = _EPOCH + timedelta(min(max(day, _PYTHON_DAYS[0]), _PYTHON_DAYS[1]))
    return (moment.astimezone(clock).utcoffset() or timedelta()).total_seconds()
