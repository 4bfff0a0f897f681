"""The setting `horizon`, which says how far ahead the backtest forecasts."""

import re
from datetime import timedelta

import numpy as np

from eigenfit._arguments import is_auto
from eigenfit._messages import InputError, Remedy, counted

# Each unit's length in days, and its short forms. "M" is left out: it may be a month or a minute.
_UNITS = {
    "year": (365.25, "y"),
    "month": (365.25 / 12, "mo"),
    "week": (7.0, "w"),
    "day": (1.0, "d"),
    "hour": (1 / 24, "h"),
    "minute": (1 / 1440, "min"),
    "second": (1 / 86_400, "s"),
}


def horizon_days(horizon: object) -> float | None:
    """Return the setting as a number of days, or None if it is "auto"."""
    if is_auto(horizon):
        return None
    days = 0.0
    if isinstance(horizon, np.timedelta64):
        horizon = str(horizon) if np.datetime_data(horizon.dtype)[0] in "YM" else horizon
    if isinstance(horizon, timedelta | np.timedelta64):
        days = float(horizon / np.timedelta64(1, "D"))
    elif found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]+)\s*", str(horizon).lower()):
        for name, (length, short) in _UNITS.items():
            if found[2] in (name, f"{name}s", short):
                days = float(found[1]) * length
    if not days > 0:
        raise InputError(
            f"The horizon must be 'auto' or a positive duration with its unit; got {horizon!r}.",
            Remedy("give {} as in '28D', '12h', '30min', '4 weeks' or '6 months'", "horizon"),
        )
    return days


def duration_text(days: float) -> str:
    """Return a duration in words, such as "28 days" or "1.5 hours"."""
    least = {"year": 3, "day": 1, "hour": 1, "minute": 1}
    unit = next(
        (name for name, count in least.items() if days >= count * _UNITS[name][0]), "second"
    )
    number = days / _UNITS[unit][0]
    return (
        f"{number:.3g} {unit}s"
        if round(number, 2) != 1 and number < 100
        else counted(round(number), unit)
    )
