"""Judging from a sample what a column holds, and whether it is worth keeping."""

import re
from enum import Enum, auto

import numpy as np
import polars as pl

from eigenfit._files.tables.cells import is_readable, tidy
from eigenfit._files.tables.dates import is_date
from eigenfit._files.tables.names import words
from eigenfit._files.tables.numbers import is_number
from eigenfit._files.tables.units import unit_of, without_unit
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
_FEW = 10


class Kind(Enum):
    NUMBER = auto()
    DATE = auto()
    TEXT = auto()
    EMPTY = auto()
    NESTED = auto()


def kind_of(cells: pl.Series, missing: tuple[str, ...]) -> Kind:
    if not is_readable(cells.dtype):
        return Kind.NESTED
    if cells.dtype.is_numeric():
        return Kind.NUMBER
    if cells.dtype.is_temporal():
        return Kind.DATE
    if cells.dtype == pl.String and cells.cast(pl.Float64, strict=False).count() > 0.9 * len(cells):
        return Kind.NUMBER
    text = tidy(cells, missing).drop_nulls()
    if text.is_empty():
        return Kind.EMPTY
    if _prevails(text, is_number(text)):
        return Kind.NUMBER
    if _prevails(text, is_date(text)):
        return Kind.DATE
    return Kind.NUMBER if _is_measure(text) else Kind.TEXT


def _is_measure(text: pl.Series) -> bool:
    """Whether these are numbers with a unit, as opposed to a few labels like 2WD, 4WD and FWD."""
    unit = unit_of(text)
    if unit is None:
        return False
    is_value = is_number(without_unit(text, unit))
    is_varied = text.filter(is_value).n_unique() > _FEW
    return is_value.all() or (is_varied and _prevails(text, is_value))


def _prevails(text: pl.Series, is_value: pl.Series) -> bool:
    """Whether these are values with stray words, as opposed to labels of which some are digits."""
    share = is_value.sum() / len(text)
    if text.filter(~is_value).n_unique() > _FEW:
        return share >= 0.8
    return share >= 0.5 or text.filter(is_value).n_unique() > _FEW


def is_named_identifier(name: str, cells: pl.Series) -> bool:
    """Whether a column is called an identifier, and looks like one."""
    return bool(_IDENTIFIER_NAME.fullmatch(words(name))) and holds_keys(cells)


def holds_keys(cells: pl.Series) -> bool:
    """Whether a column has no fractions, and hardly repeats itself."""
    if not is_readable(cells.dtype):
        return False
    text = tidy(cells).drop_nulls()
    has_fractions = text.str.contains(r"^-?[0-9]*[.,][0-9]*[1-9]").any()
    return not has_fractions and text.n_unique() > max(2, 0.9 * len(text))


def is_row_counter(name: str, values: Array, positions: Array) -> bool:
    """Whether a column counts the rows from 0 or 1, and is not named as a measure of anything."""
    offsets = values - positions
    counts = len(values) > 4 and offsets[0] in (0, 1) and bool(np.all(offsets == offsets[0]))
    return counts and not _MEASURE_NAME.fullmatch(words(name))


def is_free_text(n_distinct: int, n_filled: int) -> bool:
    """Whether labels repeat too seldom to learn anything from."""
    return n_distinct == n_filled > 4 or n_distinct > max(2 * _FEW, n_filled / 2)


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
