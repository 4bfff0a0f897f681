"""Finding the rows of a table that add up other rows, whatever their labels.

Only a few rows can be totals: the first, the last few, and those with a label such as "Total". The
rows between them are summed as they stream past, so a table may be of any length.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from eigenfit._tables.cells import parse_numbers
from eigenfit._tables.table import Batch
from eigenfit._types import Array

TOTAL_LABEL = r"(?i)total|\bsum\b|summe|ergebnis"
MOST_SUMMED_COLUMNS = 12
EDGE_ROWS = 30  # at each end of the table, which show whether it can have a grand total

_MOST_SUBTOTALS = 100_000
_LAST_ROWS = 10
_FEWEST_ROWS = 4
_ROUNDING = 1e-3
# In a series that doubles, each term is nearly the sum of those before it.
_STANDS_OUT = 2.5


def lines_of_totals(
    batches: Callable[[], Iterator[Batch]],
    n_rows: int,
    edges: pl.DataFrame,
    labelled: Sequence[int],
) -> list[int]:
    """Return the lines that are totals or subtotals.

    `batches` reads the columns of numbers, `edges` holds their first and last rows, and `labelled`
    are the lines that have a label such as "Total".
    """
    labelled = labelled if 1 < len(labelled) <= _MOST_SUBTOTALS else []
    for decimal in ".," if n_rows > _FEWEST_ROWS and edges.width else "":
        with np.errstate(all="ignore"):
            if not (labelled or _may_have_total(_numbers(edges, decimal))):
                continue
            lines, sums, largest = _summed_runs(batches(), n_rows, labelled, decimal)
            subtotals = _subtotals(sums, np.flatnonzero(np.isin(lines, labelled)).tolist())
            sums[subtotals] = largest[subtotals] = 0
            if found := {*subtotals, *_grand_totals(sums, largest)}:
                return list(lines[sorted(found)].tolist())
    return []


def _numbers(cells: pl.DataFrame, decimal: str) -> Array:
    """Return the cells as numbers, with 0 for any that is none."""
    columns = [parse_numbers(text.str.strip_chars(), decimal).to_numpy() for text in cells]
    return np.asarray(np.nan_to_num(np.column_stack(columns)))


def _parts(n_rows: int) -> dict[int, slice]:
    """Return each row that may be a grand total, with the rows that it would add up."""
    last = range(max(_FEWEST_ROWS, n_rows - _LAST_ROWS), n_rows)
    return {row: slice(row) for row in last} | {0: slice(1, None)}


def _may_have_total(edges: Array) -> bool:
    sizes = np.abs(edges)
    return any(
        _is_most(sizes[row] > _STANDS_OUT * sizes[others].max(axis=0), sizes[row])
        for row, others in _parts(len(sizes)).items()
    )


def _summed_runs(
    batches: Iterator[Batch], n_rows: int, labelled: Sequence[int], decimal: str
) -> tuple[Array, Array, Array]:
    """Return the first line, the sums and the largest sizes of each run of rows.

    A row that may be a total is a run by itself.
    """
    runs, start = [], 0
    for batch in filter(len, batches):
        numbers, rows = _numbers(batch.cells, decimal), start + np.arange(len(batch))
        is_alone = np.isin(batch.lines, labelled) | (rows < _FEWEST_ROWS)
        is_alone |= rows >= n_rows - _LAST_ROWS
        firsts = np.flatnonzero(is_alone | np.append(True, is_alone[:-1]))
        largest = np.maximum.reduceat(np.abs(numbers), firsts)
        runs.append((batch.lines[firsts], np.add.reduceat(numbers, firsts), largest))
        start += len(batch)
    lines, sums, largest = map(np.concatenate, zip(*runs, strict=True))
    return lines, sums, largest


def _subtotals(sums: Array, labelled: list[int]) -> list[int]:
    """Return the labelled rows that each add up the rows since the last. One may be chance."""
    found = [
        row
        for last, row in zip([-1, *labelled], labelled, strict=False)
        if row > last + 1 and _is_sum(sums[row], sums[last + 1 : row])
    ]
    return found if len(found) > max(1, len(labelled) / 2) else []


def _grand_totals(sums: Array, largest: Array) -> list[int]:
    """Return the first row if it adds up the rest, and any of the last that add up those above."""
    return [
        row
        for row, others in _parts(len(sums)).items()
        if _is_sum(sums[row], sums[others], least=_STANDS_OUT * largest[others].max(axis=0))
    ]


def _is_sum(row: Array, others: Array, least: Array | float = 0) -> bool:
    adds_up = np.isclose(row, others.sum(axis=0), rtol=_ROUNDING, atol=0)
    return _is_most(adds_up & (np.abs(row) > least), row)


def _is_most(cells: Array, row: Array) -> bool:
    """Return whether these are at least half of a row's numbers. A total may average the rest."""
    return bool(cells.any() and 2 * cells.sum() >= np.count_nonzero(row))
