"""Signs that a column, or a value in it, is not a measurement."""

import re

import numpy as np
import polars as pl

from eigenfit._data.tables.cells import is_readable, tidy
from eigenfit._data.tables.names import words
from eigenfit._types import Array

_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|identifier|no|nr)|id .*|index|idx|key|unnamed \d+|index level \d+"
    r"|(row|record|serial|sample|case|obs|s|sl|sr) ?(id|no|nr|num|number|index)?"
)
_MEASURE_NAME = re.compile(
    r"(.* )?(t|x|n|age|time|step|epoch|period|(second|minute|hour|day|week|month|year)s?)( .*)?"
)
_MISSING_CODE = re.compile(r"-?9{2,}(\.9+)?|-9|-200|-999\.25|-?(7{3,}|8{3,})|-32768|-?3276[67]")
_FILL_VALUE = 1e20
_MOST_RARE_LABELS = 20


def is_named_identifier(name: str, cells: pl.Series) -> bool:
    """Whether a column is called an identifier, and looks like one."""
    return bool(_IDENTIFIER_NAME.fullmatch(words(name))) and holds_keys(cells)


def holds_keys(cells: pl.Series) -> bool:
    """Whether a column has no fractions, and hardly repeats itself."""
    if not is_readable(cells.dtype):
        return False
    text = tidy(cells).drop_nulls()
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    has_fractions = (numbers % 1 != 0).any()
    return not has_fractions and text.n_unique() > max(2, 0.9 * len(text))


def is_row_counter(name: str, values: Array, positions: Array) -> bool:
    """Whether a column counts the rows from 0 or 1, and is not named as a measure of anything."""
    offsets = values - positions
    counts = len(values) > 4 and offsets[0] in (0, 1) and bool(np.all(offsets == offsets[0]))
    return counts and not _MEASURE_NAME.fullmatch(words(name))


def is_free_text(n_distinct: int, n_filled: int) -> bool:
    """Whether labels repeat too seldom to learn anything from."""
    return n_distinct == n_filled > 4 or n_distinct > max(_MOST_RARE_LABELS, n_filled / 2)


def likely_missing_code(values: Array, minimum: float, maximum: float) -> float | None:
    """An extreme that has the look of a code, and stands apart from the other values."""
    for extreme in (minimum, maximum):
        if not (_MISSING_CODE.fullmatch(f"{extreme:g}") or abs(extreme) >= _FILL_VALUE):
            continue
        rest = values[values != extreme]
        if not len(rest):
            continue
        low, high = float(rest.min()), float(rest.max())
        gap = max(low - extreme, extreme - high)
        if extreme < 0 <= low or gap > max(high - low, abs(extreme) / 2) / 2:
            return extreme
    return None
