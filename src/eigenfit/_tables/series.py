"""Reading one column that is in memory as numbers, days or text.

A column here is a pandas or Polars series, a NumPy array, or a list of one key's values. Polars is
imported only to make sense of text.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from eigenfit._messages import quoted
from eigenfit._tables.preparation import DateInput, Input, NumberInput, Quantity
from eigenfit._tables.table import days_of, offsets_of
from eigenfit._tables.zones import offset_of
from eigenfit._types import Array

SOURCE = "The data frame"
NUMBER_TYPES = (float, int, Decimal, np.floating, np.integer, np.bool_)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_ISO_TIME = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?(Z|[-+][0-9]{2}:[0-9]{2})?)?"
)


def quantities(inputs: Sequence[Input], columns: Sequence[Any], missing: tuple[str, ...]) -> Array:
    """Return the values of the numbers and dates, with NaN for blanks and for the other inputs."""
    values = np.full((len(columns[0]), len(inputs)), np.nan, order="F")
    wanted = {j: c for j, c in enumerate(inputs) if isinstance(c, Quantity)}
    wanted = {j: column for j, column in wanted.items() if column.treatment != "ignored"}
    texts: dict[int, tuple[Quantity, list[str | None]]] = {}
    for j, column in wanted.items():
        if (typed := _typed_values(column, columns[j])) is not None:
            values[:, j] = typed
            continue
        values[:, j], unread = _object_values(column, columns[j], missing)
        if unread is not None:
            texts[j] = column, unread
    if texts:
        from eigenfit._tables.conventions import read_texts

        for j, parsed in zip(texts, read_texts([*texts.values()], missing, SOURCE), strict=True):
            values[:, j] = np.fmax(values[:, j], parsed)
    for j, column in wanted.items():
        if missing or column.placeholders:
            is_single = str(getattr(columns[j], "dtype", "")).lower() == "float32"
            values[:, j] = column.without_codes(values[:, j], missing, is_single=is_single)
    return values


def type_letter(column: Any) -> str:
    """Return NumPy's letter for a column's type: O for text or objects, and V for nested values."""
    dtype = getattr(column, "dtype", None)
    if dtype is None or hasattr(dtype, "kind"):
        return "O" if dtype is None or dtype.kind in "USV" else str(dtype.kind)
    if dtype.is_integer():
        return "i"
    if dtype.is_numeric() or str(dtype) == "Boolean":
        return "f"
    if dtype.is_nested() or dtype.is_object() or str(dtype) == "Binary":
        return "V"
    return "M" if dtype.is_temporal() else "O"


def _typed_values(column: Quantity, cells: Any) -> Array | None:
    """Return a whole column at once, if its type is that of the input and it has no infinity."""
    kind, is_pandas = type_letter(cells), hasattr(cells, "iloc")
    if kind == "c":
        raise ValueError(
            f"Column {quoted(column.name)} holds complex numbers. "
            "Split it into its real and imaginary parts."
        )
    if isinstance(column, DateInput) and kind in "mM":
        if not is_pandas:
            return column.on_clock(days_of(cells), offsets_of(cells))
        days = _pandas_days(cells)
        if getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None) is None:
            return column.on_clock(days, np.full(len(days), np.nan))
        local = _pandas_days(cells.dt.tz_localize(None))
        return column.on_clock(days, np.rint(86_400 * (local - days)))
    if isinstance(column, DateInput) or kind not in "biuf":
        return None
    if is_pandas:
        cells = cells.to_numpy(np.float64, na_value=np.nan)
    values = np.asarray(cells.cast(float) if hasattr(cells, "cast") else cells, np.float64)
    return None if np.isinf(values).any() else values


def _pandas_days(cells: Any) -> Array:
    """Return a pandas series of times in days, which are in UTC if it has a zone."""
    is_filled, ticks = ~cells.array.isna(), np.full(len(cells), "NaT", f"{cells.dtype.kind}8[us]")
    ticks[is_filled] = np.asarray(cells.array[is_filled], ticks.dtype)
    return days_of(ticks)


def _object_values(
    column: Quantity, cells: Any, missing: tuple[str, ...]
) -> tuple[Array, list[str | None] | None]:
    """Return the values that can be read cell by cell, and the text of any other cells."""
    given = objects_of(cells)
    if isinstance(column, DateInput):
        # Polars is quicker with a frame's text, but takes milliseconds over one cell.
        times = [_from_iso(c, missing) for c in given] if isinstance(cells, list) else given
        found = [_days(cell, column) for cell in times]
        offsets = [offset_of(cell) if isinstance(cell, datetime) else math.nan for cell in times]
        values = column.on_clock(np.array(found, dtype=float), np.array(offsets))
    else:
        assert isinstance(column, NumberInput)
        found = [_number(cell, column) for cell in given]
        values = np.array(found, dtype=float)
    if None not in found:
        return values, None
    return values, [
        str(c) if value is None else None for c, value in zip(given, found, strict=True)
    ]


def objects_of(column: Any) -> list[Any]:
    """Return a column as Python's own objects, with None for every kind of blank."""
    if hasattr(column, "iloc"):
        cells = np.array(column.array.astype(object))
        cells[np.asarray(column.array.isna())] = None
        return list(cells.tolist())
    if type_letter(column) == "O" and hasattr(column, "to_list"):
        return list(column.to_list())
    # NaN and NaT differ from themselves, and pandas' NA is neither equal nor unequal.
    return [
        cell if isinstance(same := cell == cell, bool | np.bool_) and same else None
        for cell in column
    ]


def texts_of(column: Any) -> list[str | None]:
    """Return a column as text, with None for every kind of blank."""
    cells = objects_of(column)
    if set(map(type, cells)) <= {str, type(None)}:
        return cells
    return [None if cell is None else str(cell) for cell in cells]


def _number(cell: Any, column: NumberInput) -> float | None:
    """Return a cell's number, NaN for a blank, or None if it must be parsed as text."""
    if isinstance(cell, str):
        cell = cell.removesuffix(column.unit or "").rstrip()
        if column.decimal != "." or column.unit == "%" or not _PLAIN_NUMBER.fullmatch(cell):
            return None
    elif not isinstance(cell, NUMBER_TYPES) or isinstance(cell, np.timedelta64):
        return math.nan if cell is None else None
    with suppress(OverflowError):
        return None if math.isinf(value := float(cell)) else value
    return None


def _from_iso(cell: Any, missing: Sequence[str]) -> Any:
    """Return ISO 8601 text as a datetime, and any other cell as it is."""
    if isinstance(cell, str) and cell not in missing and _ISO_TIME.fullmatch(cell):
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
    return cell


def _days(cell: Any, column: DateInput) -> float | None:
    """Return a cell's days, NaN for a blank, or None if it must be parsed as text."""
    # A model that does not record zones was fitted on the text of periods, not on their starts.
    if type(cell).__name__ == "Period" and column.has_zone is not None:
        cell = cell.start_time
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return float(days_of(np.array([cell]))[0])
    if isinstance(cell, datetime):
        cell = datetime.combine(cell.date(), cell.time(), cell.tzinfo or UTC) - _EPOCH
    elif isinstance(cell, date):
        cell = cell - _EPOCH.date()
    if isinstance(cell, timedelta):
        return float(cell // timedelta.resolution) / 86_400e6
    return math.nan if cell is None else None
