"""Data frames in memory: as tables, and as matrices."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from eigenfit._data.geometry import are_counts, is_sphere
from eigenfit._messages import InputError, Remedy, listed, quoted, warn
from eigenfit._tables.encoder import Doubts, Encoded, Encoder, stacked
from eigenfit._tables.inference import check_encoded_width, frame_inputs
from eigenfit._tables.preparation import Input, NumberInput, Preparation
from eigenfit._tables.table import Batch, Table, column_names
from eigenfit._types import Array

_SOURCE = "The data frame"


def inputs_of(frame: Any) -> tuple[Input, ...]:
    table = wrap_frame(frame)
    types = zip(table.columns, getattr(frame, "dtypes", ()), strict=False)
    declared = [name for name, dtype in types if str(dtype).lower().startswith(("categ", "enum"))]
    return frame_inputs(table, declared)


def encode_frame(
    frame: Any, preparation: Preparation, geometry: str, *, is_training: bool
) -> Array:
    """The matrix of a frame that has the preparation's columns in order. Surprises are warnings."""
    table, width = wrap_frame(frame, preparation.names), sum(preparation.widths)
    check_encoded_width(width, table.name)
    if geometry == "sphere":
        _require_numbers(preparation)
    encoder = Encoder.of(preparation, table)
    doubts = Doubts(encoder)

    def blocks() -> Iterator[Array]:
        for encoded in encoder.encoded(table.read(table.columns)):
            if geometry == "sphere" or (geometry == "auto" and _are_sites(encoded)):
                encoder.require_whole_sites(encoded)
            doubts.add(encoded, np.ones(len(encoded.X), dtype=bool))
            yield encoded.X

    X = stacked(blocks(), width)
    for notice in [] if is_training else [*doubts.unseen(), *doubts.blanks(only_new=True)]:
        warn(notice)
    return X


def _require_numbers(preparation: Preparation) -> None:
    if others := [c.name for c in preparation.inputs if not isinstance(c, NumberInput)]:
        raise InputError(
            "This model works on the unit sphere, so its columns must be coordinates, but there "
            f"are text or dates in {listed(others)}.",
            "drop them",
            Remedy("fit an ordinary table with {}", "SpectralRegressor(geometry='table')"),
        )


def _are_sites(encoded: Encoded) -> bool:
    X = encoded.X[~encoded.gaps.any(axis=1)]
    return 2 * len(X) > len(encoded.X) and is_sphere(X) and not are_counts(X, np.mean(X == 0))


def wrap_frame(frame: Any, names: Sequence[str] | None = None) -> Table:
    """A pandas or Polars data frame as a table, under its own names unless others are given."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        series = frame.get_columns()
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        series = [_from_pandas(column) for _, column in frame.items()]
    elif isinstance(frame, np.ndarray) and frame.dtype.kind in "mM":
        series = [pl.Series(column.astype(f"{frame.dtype.kind}8[us]")) for column in frame.T]
        names = names or [str(position) for position in range(len(series))]
    else:
        raise ValueError(
            "This model finds its columns by name, so it needs a pandas or Polars data frame, "
            f"not {type(frame).__name__}."
        )
    if 0 in frame.shape:
        lacking = "columns" if len(frame) else "rows"
        raise ValueError(f"{_SOURCE} has no {lacking}. Check the selection that made it.")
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
        filled = np.zeros(len(values), getattr(dtype, "numpy_dtype", float))
        filled[~is_blank] = np.asarray(values[~is_blank], filled.dtype)
        return pl.Series(filled).scatter(np.flatnonzero(is_blank), None)
    if dtype.kind in "mM":
        ticks = np.full(len(values), "NaT", f"{dtype.kind}8[us]")
        ticks[~is_blank] = np.asarray(values[~is_blank], ticks.dtype)  # in UTC, if it has a zone
        return pl.Series(ticks)
    cells = zip(values.tolist(), is_blank.tolist(), strict=True)
    return pl.Series([None if blank else str(cell) for cell, blank in cells], dtype=pl.String)
