"""Data frames in memory as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from eigenfit._data.tables.names import column_names
from eigenfit._data.tables.table import Batch, Table
from eigenfit._data.tables.wording import quoted

_SOURCE = "The data frame"


def wrap_frame(frame: Any, names: Sequence[str] | None = None) -> Table:
    """A pandas or Polars data frame as a table, under its own names unless others are given."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        series = frame.get_columns()
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        series = [_from_pandas(column) for _, column in frame.items()]
    else:
        raise ValueError(
            "This model finds its columns by name, so it needs a pandas or Polars data frame, "
            f"not {type(frame).__name__}."
        )
    names = column_names(names or [str(name) for name in frame.columns], _SOURCE)
    by_name = {name: cells.alias(name) for name, cells in zip(names, series, strict=True)}

    def read(columns: Sequence[str]) -> Iterator[Batch]:
        cells = pl.DataFrame([by_name[name] for name in columns])
        return Batch.of_rows(cells, 0).pieces(len(columns))

    return Table(_SOURCE, names, len(frame), read)


def _from_pandas(column: Any) -> pl.Series:
    """Convert a column by way of NumPy, since Polars' own route needs pyarrow."""
    dtype, values = column.dtype, column.array
    if dtype.kind == "c":
        raise ValueError(
            f"Column {quoted(str(column.name))} holds complex numbers. "
            "Split it into its real and imaginary parts."
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    is_blank = np.asarray(values.isna())
    if dtype.kind in "biuf":  # A nullable type, whose exact values a float might not hold.
        filled = values.to_numpy(getattr(dtype, "numpy_dtype", float), na_value=False)
        return pl.Series(filled).scatter(np.flatnonzero(is_blank), None)
    if dtype.kind in "mM":
        ticks = np.full(len(values), "NaT", f"{dtype.kind}8[us]")
        ticks[~is_blank] = np.asarray(values[~is_blank], ticks.dtype)  # in UTC, if it has a zone
        return pl.Series(ticks)
    cells = zip(values.tolist(), is_blank.tolist(), strict=True)
    return pl.Series([None if blank else str(cell) for cell, blank in cells], dtype=pl.String)
