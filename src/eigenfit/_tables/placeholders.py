"""Placeholders: values such as −999 or 9999-12-31 that stand for a missing measurement.

A value is a placeholder if it is one of the usual codes, and stands far from all the other values
of its column. The rule reads only the few values at each end of a column, so it can be applied
block by block, and does not depend on how often a row is repeated.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from eigenfit._messages import Advice, InputError, Remedy, listed
from eigenfit._types import Array

# Text that always means a blank, in lower case.
BLANKS = (
    *("", "?", "-", "--", "–", "—", ".", "..", "\\n"),
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "missing"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)

_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 13) for part in range(4)]
_EITHER_SIGN = [*_NINES, *(float(d * n) for d in "78" for n in range(3, 10)), 32766, 32767]
_EXACT = np.array([*_EITHER_SIGN, *(-code for code in _EITHER_SIGN), -9, -200, -999.25, -32768])
# In single precision, 999.9 is another number. Longer codes would round to whole numbers.
_SINGLE = _EXACT.astype(np.float32).astype(np.float64)
_NUMBERS = np.union1d(_EXACT, _SINGLE[_SINGLE % 1 != 0])
_DATES = np.array(["0001-01-01", "1900-01-01", "9999-12-31"], "M8[D]").astype(np.float64)
_FILL_VALUE = 1e20  # Any number past this is a code, such as netCDF's 9.97e36.

_MOST_CODES = 4  # at each end of a column
_KEPT = _MOST_CODES + 2  # values at each end: the codes, and the two real values beside them
_SMALLEST_DATE_GAP = 15 * 365  # days
_LARGEST_ANGLE = 360

_KEEP_THEM = Remedy("keep every value as it is with {}", "missing=()")


def looks_like_code(values: Array, *, is_date: bool = False) -> Array:
    """Return which values are usual codes. A date is one at any time of its day, in any zone."""
    if is_date:
        return np.asarray((np.abs(values[..., None] - _DATES - 0.5) < 1.1).any(axis=-1))
    nearest = _NUMBERS[np.searchsorted(_NUMBERS, values).clip(max=len(_NUMBERS) - 1)]
    return np.asarray((nearest == values) | (np.abs(values) >= _FILL_VALUE))


def ends_of(values: Array, *others: float) -> tuple[float, ...]:
    """Return the values at each end of a column that `placeholders_among` needs, in order.

    `others` are the ends of the blocks that came before. NaN is ignored.
    """
    filled = values[~np.isnan(values)]
    extremes = np.array([filled.min(), filled.max()]) if len(filled) else filled
    is_suspect = looks_like_code(extremes) | looks_like_code(extremes, is_date=True)
    ends = np.union1d(filled if is_suspect.any() else extremes, others)
    return tuple(np.union1d(ends[:_KEPT], ends[-_KEPT:]).tolist())


def placeholders_among(
    ends: Sequence[float],
    *,
    is_date: bool = False,
    is_angle: bool = False,
    real: Collection[float] = (),
) -> tuple[float, ...]:
    """Return the placeholders among the `ends` of a column.

    `real` are values known to be real, such as the extremes of training. A latitude or a longitude
    `is_angle`, and then any value that could be one is real.
    """
    values = np.union1d(ends, [*real])
    is_code = looks_like_code(values, is_date=is_date) & ~np.isin(values, [*real])
    if is_angle:
        is_code &= np.abs(values) > _LARGEST_ANGLE
    first, stop = _leading(is_code), len(values) - _leading(is_code[::-1])
    if stop - first < 2:
        return ()
    # The real values are values[first:stop]. A code that lies near them joins them.
    while True:
        others = values[first:stop]
        if first and not _is_far(values[first - 1], others, is_date):
            first -= 1
        elif stop < len(values) and not _is_far(values[stop], others[::-1], is_date):
            stop += 1
        else:
            return (*values[:first].tolist(), *values[stop:].tolist())


def _leading(is_code: Array) -> int:
    """Return how many codes come before the first other value."""
    return int(np.cumprod(is_code[:_MOST_CODES]).sum())


def _is_far(code: float, others: Array, is_date: bool) -> bool:
    """Return whether a code stands far from the other values, which are listed nearest first."""
    if abs(code) >= _FILL_VALUE:
        return bool(np.abs(others).max() < 1e-6 * abs(code))
    nearest = others[0]
    gap, step, span = abs(code - nearest), abs(others[1] - nearest), abs(others[-1] - nearest)
    if is_date:
        return bool(gap > max(span / 4, 2 * step, _SMALLEST_DATE_GAP))
    if np.isclose(gap, step):  # It continues evenly spaced levels, such as −200, 0 and 200.
        return False
    if code < 0 <= others.min():  # No other value is negative, whatever their spread.
        return True
    return bool(gap > max(span / 2, 0.6 * abs(code), 0.6 * abs(nearest)))


def spelt(code: float, *, is_date: bool = False) -> str:
    """Return a placeholder as a user would write it."""
    if is_date:
        return str(np.datetime64(int(_DATES[np.abs(_DATES - code).argmin()]), "D"))
    return f"{code:.7g}" if code in _SINGLE or abs(code) >= _FILL_VALUE else f"{code:.15g}"


def blanks_notices(found: Iterable[tuple[str, str]]) -> list[Advice]:
    """Return a notice for each code that was read as a blank, from pairs of a column and a code."""
    columns: dict[str, list[str]] = {}
    for name, code in dict.fromkeys(found):
        columns.setdefault(code, []).append(name)
    return [
        Advice(
            f"Read {code} in {listed(names)} as a blank: it is a usual code for a missing value, "
            "and stands far from the other values.",
            _KEEP_THEM,
        )
        for code, names in columns.items()
    ]


def require_real_target(name: str, ends: Sequence[float]) -> None:
    """Refuse a target that holds a placeholder, since rows are dropped only if the user says so."""
    codes = [*map(spelt, placeholders_among(ends))]
    if codes:
        raise InputError(
            f"{name} holds {' and '.join(codes)}, which is a usual code for a missing value, and "
            "stands far from its other values.",
            Remedy("drop those rows with {}", f"missing=[{', '.join(codes)}]"),
            Remedy("drop those rows with {}", " ".join(f"--missing {code}" for code in codes)),
            _KEEP_THEM,
        )
