"""Data frames in memory as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from eigenfit._files.tables.limits import batch_rows
from eigenfit._files.tables.names import column_names
from eigenfit._files.tables.options import ReadOptions
from eigenfit._files.tables.table import Batch, Table

_SOURCE = "The data frame"


def wrap_frame(frame: Any, options: ReadOptions | None = None) -> Table:
    """A pandas or Polars data frame as a table."""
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
    names = column_names([str(name) for name in frame.columns], _SOURCE)
    by_name = dict(zip(names, series, strict=True))

    def read(columns: Sequence[str]) -> Iterator[Batch]:
        cells = pl.DataFrame({name: by_name[name] for name in columns})
        step = batch_rows(cells.width)
        for start in range(0, cells.height, step):
            yield Batch.of_rows(cells.slice(start, step), start)

    return Table(_SOURCE, names, len(frame), read, options or ReadOptions())


def _from_pandas(column: Any) -> pl.Series:
    """Convert a column by way of NumPy, since Polars' own route needs pyarrow."""
    kind = column.dtype.kind
    if kind in "iuf":
        return pl.Series(column.to_numpy(dtype=float, na_value=float("nan")), nan_to_null=True)
    if kind in "mM":
        if getattr(column.dtype, "tz", None) is not None:
            column = column.dt.tz_convert(None)
        return pl.Series(column.to_numpy().astype(f"{kind}8[us]"))
    texts = [None if gap else str(cell) for cell, gap in zip(column, column.isna(), strict=True)]
    return pl.Series(texts, dtype=pl.String)
