"""Inferring from a training table what each column holds: numbers, dates or labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np
import polars as pl

from eigenfit._tables.cells import (
    is_number,
    is_readable,
    tidy,
    two_spellings,
    unit_of,
    without_unit,
)
from eigenfit._tables.conventions import read_values, text_table, with_conventions
from eigenfit._tables.dates import COMPACT_DATE, is_date
from eigenfit._tables.preparation import DateInput, Extent, NumberInput, Quantity
from eigenfit._tables.table import Batch, Table, is_named_as_date, require_threads, sample_positions
from eigenfit._types import Array

_FEW = 10
_FEW_LABELS = 20
_MOST_LABELS = 100
_FIRST_ROWS = 1000
_RECURS = 5  # A word in fewer rows than this may be a slip.


class Kind(Enum):
    NUMBER = auto()
    DATE = auto()
    TEXT = auto()
    EMPTY = auto()
    NESTED = auto()


def kind_of(cells: pl.Series, missing: tuple[str, ...]) -> Kind:
    """Return what a sample of a column's cells holds."""
    if not is_readable(cells.dtype):
        return Kind.NESTED
    if is_named_as_date(cells.name) and are_compact_dates(tidy(cells, missing)):
        return Kind.DATE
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
    if _is_mostly_values(text, is_number(text)):
        return Kind.NUMBER
    if _is_mostly_values(text, is_date(text)):
        return Kind.DATE
    return Kind.NUMBER if _is_measure(text) else Kind.TEXT


def are_compact_dates(texts: pl.Series | Sequence[str | None]) -> bool:
    """Return whether every cell that is not blank is a date such as 20230131."""
    text = pl.Series(texts, dtype=pl.String).drop_nulls()
    return len(text) > 0 and text.str.contains(COMPACT_DATE).all() and is_date(text).all()


def _is_measure(text: pl.Series) -> bool:
    """Return whether these are numbers with a unit, and not labels such as 2WD, 4WD and FWD."""
    unit = unit_of(text)
    if unit is None:
        return False
    is_value = is_number(without_unit(text, unit))
    is_varied = text.filter(is_value).n_unique() > _FEW
    return is_value.all() or (is_varied and _is_mostly_values(text, is_value))


def _is_mostly_values(text: pl.Series, is_value: pl.Series) -> bool:
    """Return whether a column holds values with some stray words, and not labels."""
    share = is_value.sum() / len(text)
    if text.filter(~is_value).n_unique() > _FEW:
        return share >= 0.8
    return share >= 0.5 or text.filter(is_value).n_unique() > _FEW


def are_grades(cells: pl.Series, missing: tuple[str, ...]) -> bool:
    """Return whether a few numbers stand beside words that recur, as in 21, 26 and 50plus."""
    if cells.dtype != pl.String or cells.head(_FIRST_ROWS).n_unique() > _FEW_LABELS:
        return False
    labels, counts = tidy(cells, missing).drop_nulls().rename("label").value_counts()
    of_words = counts.filter(~is_number(without_unit(labels, unit_of(cells))))
    return len(labels) <= _FEW_LABELS and len(of_words) > 0 and (of_words >= _RECURS).all()


def clashing_labels(cells: pl.Series) -> tuple[str, str] | None:
    """Return two spellings of one number, such as 1.1 and 1.10, if the column may hold labels."""
    if cells.dtype != pl.String or cells.n_unique() > min(_MOST_LABELS, len(cells) / 2):
        return None
    return two_spellings(cells)


def are_codes(cells: pl.Series) -> bool:
    """Return whether leading zeros tell cells apart, as in 01 and 001.

    No measurement is written so.
    """
    if cells.dtype != pl.String or not cells.str.contains(r"^\s*0[0-9]").any():
        return False
    return two_spellings(cells.filter(cells.str.contains(r"^\s*0[0-9]+\s*$"))) is not None


def quantities_of(table: Table, kinds: Mapping[str, Kind]) -> dict[str, Quantity]:
    """Return the columns of numbers or dates, each with the conventions in which it is written."""
    types = {Kind.NUMBER: NumberInput, Kind.DATE: DateInput}
    return with_conventions(table, [types[k](name) for name, k in kinds.items() if k in types])


def quantities_in(
    texts: Mapping[str, Sequence[str | None]], missing: tuple[str, ...], source: str
) -> dict[str, Quantity]:
    """Return those of a data frame's columns of text that hold numbers or dates.

    A doubtful column is left as a category, since a user who means numbers can convert it.
    """
    table = text_table(texts, missing, source)
    kinds = {}
    for cells in draw_sample(table, table.columns)[0].cells:
        kind = kind_of(cells, missing)
        if kind in (Kind.NUMBER, Kind.DATE):
            distinct = tidy(cells, missing).drop_nulls().unique()
            is_value = is_number if kind is Kind.NUMBER else is_date
            has_words = len(distinct) <= _FEW_LABELS and not is_value(distinct).all()  # 1, 2, 3+
            if not (has_words or clashing_labels(cells) or are_codes(cells)):
                kinds[cells.name] = kind
    given = dict(zip(table.columns, texts, strict=True))
    return {given[n]: replace(c, name=given[n]) for n, c in quantities_of(table, kinds).items()}


def draw_sample(table: Table, columns: Sequence[str]) -> tuple[Batch, Array]:
    """Return a sample of the rows, and their positions."""
    require_threads()
    positions = sample_positions(table.n_rows, len(columns))
    parts, start = [], 0
    for batch in table.batches(columns, "Sampling rows"):
        first, last = np.searchsorted(positions, [start, start + len(batch)])
        part = batch[positions[first:last] - start]
        # Picked strings point into their batch, and would keep all of it alive unless copied.
        parts.append(Batch(pl.DataFrame([*map(_copied, part.cells)]), part.lines, part.unit))
        start += len(batch)
    cells = pl.concat([part.cells for part in parts], how="vertical_relaxed", rechunk=True)
    return Batch(cells, np.concatenate([part.lines for part in parts]), parts[0].unit), positions


def _copied(cells: pl.Series) -> pl.Series:
    return cells + "" if cells.dtype == pl.String else cells


@dataclass
class Survey:
    """Exact ranges and counts, of the rows that have every value that is required of them."""

    extents: dict[str, Extent]
    n_rows: int = 0
    n_dropped: Counter[tuple[str, ...]] = field(default_factory=Counter)  # By what they lacked.


def has_any(columns: Sequence[Quantity], batch: Batch, missing: tuple[str, ...]) -> Array:
    """Return which rows have a value in at least one of the columns."""
    return np.asarray(~np.isnan([read_values(c, batch, missing) for c in columns]).all(axis=0))


def survey_table(
    table: Table,
    columns: Mapping[str, Quantity],
    required: Sequence[tuple[str, ...]],
    weights: str | None,
) -> Survey:
    """Return the survey of a table. It reads every cell, so a bad one is found before any fit.

    A row must have a value in one column of each of `required`. A row of zero weight has no part in
    the ranges.
    """
    survey, missing = Survey(dict.fromkeys(columns, Extent())), table.options.missing
    for batch in table.batches(list(columns), "Checking columns"):
        for names in required:
            is_filled = has_any([columns[name] for name in names], batch, missing)
            survey.n_dropped[names] += len(batch) - int(is_filled.sum())
            batch = batch.where(is_filled)
        survey.n_rows += len(batch)
        counts = (
            slice(None) if weights is None else read_values(columns[weights], batch, missing) != 0
        )
        for name, column in columns.items():
            values = read_values(column, batch, missing)[counts]
            survey.extents[name] = survey.extents[name].including(values)
    return survey
