"""Telling rows of totals by their arithmetic, whatever they are labelled."""

from collections.abc import Collection

import numpy as np
import polars as pl

from eigenfit._data.tables.numbers import parse_numbers
from eigenfit._files.tables.records import SEPARATOR
from eigenfit._types import Array

_LABEL = r"(?i)total|\bsum\b|summe|ergebnis"
_MOST_COLUMNS = 12
_LAST_ROWS = 10
_FEWEST_ROWS = 4
_ROUNDING = 1e-3
# In a series that doubles, each term is nearly the sum of those before it.
_STANDS_OUT = 2.5


def lines_of_totals(block: pl.DataFrame, value_columns: Collection[int]) -> list[int]:
    """The lines of a whole table that add up other lines."""
    if not value_columns or block.height <= _FEWEST_ROWS:
        return []
    cells = block["text"].str.split(SEPARATOR)
    columns = [
        cells.list.get(column, null_on_oob=True).str.strip_chars()
        for column in sorted(value_columns)[-_MOST_COLUMNS:]
    ]
    labelled = block["text"].str.contains(_LABEL).arg_true().to_list()
    rows: set[int] = set()
    for decimal in ".,":
        numbers = np.column_stack([parse_numbers(text, decimal).to_numpy() for text in columns])
        with np.errstate(all="ignore"):
            subtotals = _subtotals(numbers, labelled)
            numbers[subtotals] = np.nan
            rows.update(subtotals, _grand_totals(numbers))
    return block["line"].gather(sorted(rows)).to_list()


def _subtotals(numbers: Array, labelled: list[int]) -> list[int]:
    """Labelled rows that each add up the rows since the last. One alone may be chance."""
    found = [
        row
        for last, row in zip([-1, *labelled], labelled, strict=False)
        if row > last + 1 and _is_sum(numbers[row], numbers[last + 1 : row])
    ]
    return found if len(found) > max(1, len(labelled) / 2) else []


def _grand_totals(numbers: Array) -> list[int]:
    """The first row if it adds up the rest, and any of the last that add up those above."""
    n_rows = len(numbers)
    parts = {row: numbers[:row] for row in range(max(_FEWEST_ROWS, n_rows - _LAST_ROWS), n_rows)}
    return [
        row
        for row, others in (parts | {0: numbers[1:]}).items()
        if _is_sum(numbers[row], others, least=_STANDS_OUT * np.fmax.reduce(np.abs(others)))
    ]


def _is_sum(row: Array, others: Array, least: Array | float = 0) -> bool:
    """Half the cells will do, since a row of totals often averages some columns."""
    adds_up = np.isclose(row, np.nansum(others, axis=0), rtol=_ROUNDING, atol=0)
    n_sums = np.sum(adds_up & (np.abs(row) > least))
    return bool(n_sums and 2 * n_sums >= np.sum(np.abs(row) > 0))
