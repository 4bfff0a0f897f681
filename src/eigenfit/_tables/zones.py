"""Time zones: finding that of a column, and putting new times on the clock that a model knows.

A zone is a name such as Europe/Paris, or a fixed offset such as +05:30. An offset is in seconds
east of UTC, and is NaN for a time that has no zone.
"""

import math
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from eigenfit._types import Array

# The zone that follows a time in text, if any. Python and Polars both read this pattern.
ZONE_IN_TEXT = (
    r"(?i)[0-9][t:][0-9.]+ ?(?:[ap]m)? ?((?:z|[a-z]{3,5})?(?:[-+][0-9:]+)?)(?: +[0-9]{4})?\s*$"
)

_OFFSET = re.compile(r"(?:z|utc|gmt)?(?:([-+])([0-9]{2}):?([0-9]{2})?)?")
_DURATION = re.compile(r"\s*[0-9]+:")
_DATEUTIL_FILE = re.compile(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PYTHON_DAYS = -719_000, 2_932_000  # within the years 1 to 9999
_PROBES = 200
_HOUR = 3600


@lru_cache
def offset_named(text: str) -> float:
    """Return the offset that is written as Z, +05:30 or EST, or NaN if it is no zone."""
    if not text:
        return math.nan
    if found := _OFFSET.fullmatch(text.lower()):
        sign, hours, minutes = found.groups("0")
        return (-60.0 if sign == "-" else 60.0) * (60 * int(hours) + int(minutes))
    import dateparser

    return offset_of(dateparser.parse(f"2000-01-01 00:00 {text}", languages=["en"]))


def offset_of(cell: object) -> float:
    """Return the offset of one time, which is a datetime or text."""
    if isinstance(cell, str):
        found = re.search(ZONE_IN_TEXT, cell)
        return offset_named(found[1] if found else "")
    offset = cell.utcoffset() if isinstance(cell, datetime) else None
    return math.nan if offset is None else offset.total_seconds()


def zone_of(cells: Any, days: Array) -> tuple[bool, str | None]:
    """Return whether most of a column's times have a zone, and the zone of its calendar.

    Times without a zone count as UTC. Durations and times of day have no calendar. Text gives only
    offsets: if they change with the seasons, any zone that has them all will do.
    """
    rows, probes = _probed(cells, days)
    if not probes or ((days[rows] >= 0) & (days[rows] < 1)).all() or _is_duration(probes[0]):
        return False, None
    offsets = np.array([*map(offset_of, probes)])
    is_zoned = np.abs(offsets) < 86_400
    if is_zoned.mean() <= 0.5:
        return False, "UTC"
    names = {_DATEUTIL_FILE.sub(r"\1", str(getattr(cell, "tzinfo", ""))) for cell in probes}
    if len(names) == 1 and is_zone(name := names.pop()):
        return True, name
    pairs = [*zip(days[rows][is_zoned], offsets[is_zoned], strict=True)]
    counts = Counter(offsets[is_zoned].tolist())
    for name in sorted(available_timezones()) if len(counts) > 1 else ():
        clock = _clock(name)
        if all(_offset_at(day, clock) == offset for day, offset in pairs):
            return True, name
    fixed = timezone(timedelta(seconds=counts.most_common(1)[0][0]))
    return True, str(fixed).removeprefix("UTC") or "UTC"


def lacks_zone(cells: Any, days: Array) -> bool:
    """Return whether some of a column's times have no zone."""
    return any(math.isnan(offset_of(cell)) for cell in _probed(cells, days)[1])


def _probed(cells: Any, days: Array) -> tuple[Array, list[Any]]:
    """Return some of the rows that have a time, evenly spread, and their cells."""
    rows = np.flatnonzero(~np.isnan(days))
    rows = rows[:: 1 + len(rows) // _PROBES]
    return rows, [getattr(cells, "iloc", cells)[row] for row in rows.tolist()]


def _is_duration(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_DURATION.match(cell))
    return isinstance(cell, timedelta | np.timedelta64 | time)


def on_clock(days: Array, offsets: Array, zone: str | None) -> Array:
    """Return times as a model counts them. `zone` is that of training, or None if it had none.

    `days` are in UTC where there is an offset, and otherwise as written. A model without a zone
    knows only what clocks show, so it gets the local time. A model with one reads a time that has
    none as local to that zone.
    """
    if zone is None:
        shifts = np.nan_to_num(offsets)
    else:
        shifts, is_local = np.zeros(len(days)), np.isnan(offsets) & ~np.isnan(days)
        guesses = days[is_local] - offsets_in(zone, days[is_local]) / 86_400
        shifts[is_local] = -offsets_in(zone, guesses)
        if zone.startswith(("+", "-")):
            # Training saw one season's offset. An hour from it is the same place in the other.
            change = offsets - _offset_at(0, _clock(zone))
            shifts = np.where((np.abs(change) == _HOUR) & (offsets != 0), change, shifts)
    # Counted in microseconds and divided once, equal times give the very same float.
    return np.where(shifts != 0, np.rint(days * 86_400e6 + shifts * 1e6) / 86_400e6, days)


def is_zone(name: str) -> bool:
    with suppress(ValueError, KeyError, OSError):
        return bool(_clock(name))
    return False


def offsets_in(zone: str, days: Array) -> Array | float:
    """Return the zone's offset at each time. Clocks change only on a quarter of an hour."""
    clock = _clock(zone)
    if not isinstance(clock, ZoneInfo):
        return _offset_at(0, clock)
    quarters, places = np.unique(np.rint(86_400 * days) // 900, return_inverse=True)
    return np.asarray(np.array([_offset_at((each + 0.5) / 96, clock) for each in quarters])[places])


def _clock(zone: str) -> tzinfo:
    if zone == "UTC":
        return UTC
    if zone.startswith(("+", "-")):
        return datetime.strptime(zone, "%z").tzinfo or UTC
    return ZoneInfo(zone)


def _offset_at(day: float, clock: tzinfo) -> float:
    moment = _EPOCH + timedelta(min(max(day, _PYTHON_DAYS[0]), _PYTHON_DAYS[1]))
    return (moment.astimezone(clock).utcoffset() or timedelta()).total_seconds()
