"""Judging from a sample what a column holds."""

from enum import Enum, auto

import polars as pl

from eigenfit._data.tables.cells import is_readable, tidy
from eigenfit._data.tables.dates import is_date
from eigenfit._data.tables.numbers import is_number
from eigenfit._data.tables.units import unit_of, without_unit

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
    if not text.str.contains(r"\d").any():
        return Kind.TEXT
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
