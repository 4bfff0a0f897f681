"""Rows in memory as the values of a preparation's inputs: data frames, and dicts.

A column here is a pandas or Polars series, an array of dates, or a list of one key's values.
Polars is imported only to make sense of text.
"""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from eigenfit._data.geometry import are_counts, is_sphere
from eigenfit._messages import InputError, Remedy, listed, quoted, warn
from eigenfit._tables.calendar import zone_of
from eigenfit._tables.encoder import encoder_of, stacked
from eigenfit._tables.encodings import Encoding, plain
from eigenfit._tables.labels import category, coded, label, label_counts
from eigenfit._tables.preparation import (
    CategoryInput,
    DateInput,
    Extent,
    Input,
    NumberInput,
    Preparation,
    Quantity,
)
from eigenfit._tables.table import (
    NO_ZONE,
    ZONE,
    batch_rows,
    check_encoded_width,
    days_of,
    sample_positions,
    spaced,
)
from eigenfit._types import Array

SOURCE = "The data frame"
place = "row {}".format

_NUMBERS = (float, int, Decimal, np.floating, np.integer, np.bool_)
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_ISO_TIME = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?(Z|[-+][0-9]{2}:[0-9]{2})?)?"
)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or Polars frame, or an array of dates, whose unit must not matter."""
    kinds = (getattr(sys.modules.get(name), "DataFrame", ()) for name in ("pandas", "polars"))
    is_dates = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "mM"
    return is_dates or isinstance(X, tuple(kinds))


def is_dicts(X: Any) -> bool:
    """Whether X is one row as a dict, or a list of such rows."""
    return isinstance(X[0] if isinstance(X, list | tuple) and X else X, Mapping)


def names_of(frame: Any) -> list[str]:
    """The names of a frame's columns as text, or their positions where names are not distinct."""
    names = [str(name) or str(n) for n, name in enumerate(getattr(frame, "columns", ()), start=1)]
    return names if len(set(names)) == frame.shape[1] else [*map(str, range(frame.shape[1]))]


def columns_of(frame: Any) -> list[Any]:
    if 0 in frame.shape:
        lacking = "columns" if len(frame) else "rows"
        raise ValueError(f"{SOURCE} has no {lacking}. Check the selection that made it.")
    if isinstance(frame, np.ndarray):
        return list(frame.T)
    return [column for _, column in frame.items()] if hasattr(frame, "iloc") else list(frame)


def infer_inputs(frame: Any, encoding: Encoding = plain) -> tuple[Input, ...]:
    """An input for every column of a training frame. Its text is taken as it stands."""
    if (numbers := _finite_numbers(frame)) is not None:
        return encoding(_whole_numbers(names_of(frame), numbers))
    columns = dict(zip(names_of(frame), columns_of(frame), strict=True))
    sample = sample_positions(len(frame), len(columns))
    typed = {name: _typed_input(name, column) for name, column in columns.items()}
    texts = {
        name: _texts(columns[name]) for name in columns if not isinstance(typed[name], Quantity)
    }
    if untyped := {name: texts[name] for name in texts if typed[name] is None}:
        from eigenfit._tables.inference import quantities_in

        typed |= quantities_in(untyped, SOURCE)

    def fitted(name: str) -> Input:
        if not isinstance(column := typed[name], Quantity):
            counts = label_counts(map(texts[name].__getitem__, sample.tolist()))
            return category(name, counts, map(label, set(texts[name])))
        values = _values([column], [columns[name]], ())[:, 0]
        if isinstance(column, DateInput):
            cells = columns[name]
            column = replace(column, has_zone=_has_zone(cells, values), zone=zone_of(cells, values))
        return column.fitted(values[sample], Extent().including(values))

    return encoding(tuple(map(fitted, columns)))


def _whole_numbers(names: Sequence[str], X: Array) -> tuple[Input, ...]:
    """Columns of numbers without blanks, all at once: one by one, a wide frame takes long."""
    medians = 2 * np.median(X[sample_positions(*X.shape)].astype(np.float64) / 2, axis=0)
    rows = zip(names, medians.tolist(), X.min(axis=0), X.max(axis=0), strict=True)
    return tuple(NumberInput(n, mid, float(lo), float(hi), decimal=".") for n, mid, lo, hi in rows)


def _typed_input(name: str, column: Any) -> Input | None:
    """The kind of input that a column's type calls for. None if its text must tell."""
    kind = _kind(column)
    if kind == "V":
        raise ValueError(
            f"Column {quoted(name)} holds {column.dtype}, and not numbers, dates or text. "
            "Convert it, or leave it out."
        )
    if str(column.dtype).lower().startswith(("categ", "enum", "dictionary")):
        return CategoryInput(name, ())
    if kind == "O":
        cells = _cells(column)
        types = set(map(type, cells))
        if not (filled := types - {type(None)}) or {bool, type(None)} == types:
            return CategoryInput(name, ())
        if all(issubclass(t, _TIMES) or t.__name__ == "Period" for t in filled):
            kind = "M"
        elif not all(issubclass(t, _NUMBERS) for t in filled):
            return None
    return DateInput(name, has_zone=False) if kind in "mM" else NumberInput(name, decimal=".")


def with_geometry(preparation: Preparation, geometry: str) -> Preparation:
    """On a plane, a frame's first two columns are a site, so no blank in them can be filled."""
    if geometry != "plane" or len(preparation.inputs) < 2:
        return preparation
    if others := [c.name for c in preparation.inputs[:2] if not isinstance(c, NumberInput)]:
        raise ValueError(
            f"On a plane the first two columns are x and y, but there are text or dates in "
            f"{listed(others)}. Put the coordinates first."
        )
    return replace(preparation, on_plane=True)


def with_exposure(preparation: Preparation, position: int | None) -> Preparation:
    """Return the preparation with the input at `position` as its exposure."""
    if position is None:
        return preparation
    column = preparation.inputs[position]
    if not isinstance(column, NumberInput):
        raise ValueError(
            f"The exposure {quoted(column.name)} must hold numbers. Convert it to numbers in a "
            "unit of your choice, such as years."
        )
    if preparation.has_site and position < 2:
        raise ValueError(
            f"The exposure {quoted(column.name)} is one of the first two columns, which on a plane "
            "are x and y. Put the coordinates first."
        )
    inputs = list(preparation.inputs)
    inputs[position] = replace(column, treatment="value", parts=())
    return replace(preparation, inputs=tuple(inputs), exposure=column.name)


def encode(X: Any, preparation: Preparation, geometry: str, *, is_training: bool = False) -> Array:
    """The matrix of dicts, or of a frame whose columns are the inputs in order."""
    encoder, are_dicts = encoder_of(preparation), is_dicts(X)
    if encoder.is_identity and not are_dicts and (numbers := _finite_numbers(X)) is not None:
        encoder.require_exposures(numbers, place)
        return numbers
    if is_training and not preparation.is_numeric:
        check_encoded_width(encoder.width, SOURCE)
        if geometry == "sphere":
            others = [c.name for c in preparation.inputs if not isinstance(c, NumberInput)]
            raise InputError(
                "This model works on the unit sphere, so its columns must be coordinates, but "
                f"there are text or dates in {listed(others)}.",
                "drop them",
                Remedy("fit an ordinary table with {}", "SpectralRegressor(geometry='table')"),
            )
    values = read(by_name(X, preparation) if are_dicts else columns_of(X), preparation)
    may_be_sites = geometry == "auto" and preparation.is_numeric
    if geometry == "sphere" or preparation.has_site or (may_be_sites and _are_sites(values)):
        encoder.require_whole_sites(values, place)
    elif geometry == "globe":
        encoder.require_whole_sites(values[:, :3], place)
    if not is_training:
        encoder.warn(values)
    if len(values) <= batch_rows(encoder.width):
        return encoder.matrix(values)
    return stacked(encoder.blocks(values), encoder.width)


def _finite_numbers(frame: Any) -> Array | None:
    """The frame's own array, which often costs no copy, if nothing in it needs encoding."""
    if isinstance(frame, np.ndarray) or 0 in frame.shape:
        return None
    if not all(re.fullmatch(r"(u?int|float)(8|16|32|64)", str(t), re.I) for t in set(frame.dtypes)):
        return None
    X: Array = frame.to_numpy()
    return X if X.dtype.kind in "iuf" and np.isfinite([X.min(), X.max()]).all() else None


def _are_sites(values: Array) -> bool:
    X = values[~np.isnan(values).any(axis=1)]
    return 2 * len(X) > len(values) and is_sphere(X) and not are_counts(X, np.mean(X == 0))


def by_name(X: Any, preparation: Preparation) -> list[Any]:
    """The column of each input, from dicts or from a frame with its columns in any order."""
    if is_dicts(X):
        rows = enumerate([X] if isinstance(X, Mapping) else X)
        picked = (_picked(row, preparation, f"Row {n}") for n, row in rows)
        return [list(cells) for cells in zip(*picked, strict=True)]
    X = X.collect() if hasattr(type(X), "collect_schema") and not is_frame(X) else X
    if not is_frame(X) or not hasattr(X, "columns"):
        raise ValueError(
            "This model finds its columns by name, so it needs a pandas or Polars data frame, a "
            f"dict or a list of dicts, not {type(X).__name__}."
        )
    columns, names = columns_of(X), [str(name) for name in X.columns]
    found = preparation.matched(names, SOURCE).values()
    if repeated := [name for name in found if names.count(name) > 1]:
        raise ValueError(f"{SOURCE} has more than one column named {listed(repeated)}. Keep one.")
    return [columns[names.index(name)] for name in found]


def _picked(row: Any, preparation: Preparation, source: str) -> list[Any]:
    if not isinstance(row, Mapping):
        raise ValueError(f"{source} is a {type(row).__name__}, among dicts. Make it a dict too.")
    names = keys = preparation.names
    if preparation.n_unnamed_columns or not all(map(row.__contains__, names)):
        row = {spaced(key): cell for key, cell in row.items()}
        # A file's names are matched whatever their case, and a frame's as they were spelt.
        loose = None if preparation.from_frame else preparation.matched(list(row), source).values()
        keys = tuple(loose or map(spaced, names))
        if absent := [key for key in keys if key not in row]:
            raise ValueError(
                f"{source} has no key {listed(absent)}. Add it, with None for a blank."
            )
    cells = [row[key] for key in keys]
    for name, cell in zip(names, cells, strict=True):
        if hasattr(cell, "__len__") and not isinstance(cell, str):
            raise ValueError(
                f"{source} has a {type(cell).__name__} for {quoted(name)}, where one value is "
                "needed. For several rows, give a list of dicts or a data frame."
            )
    return cells


def read(columns: Sequence[Any], preparation: Preparation) -> Array:
    """The values of a column for each input, under the conventions of training."""
    inputs, levels = preparation.inputs, encoder_of(preparation).levels
    values = _values(inputs, columns, preparation.missing_codes)
    for column, cells, out in zip(inputs, columns, values.T, strict=True):
        if column.treatment == "levels":
            out[:] = coded(_texts(cells), levels[column.name].position)
        elif isinstance(column, DateInput) and column.has_zone and not _has_zone(cells, out):
            warn(NO_ZONE.format(quoted(column.name)))
        elif isinstance(column, NumberInput) and (missing := preparation.missing_codes):
            from eigenfit._tables.conventions import numeric_codes

            is_single = str(getattr(cells, "dtype", "")).lower() == "float32"
            codes = numeric_codes(missing, column.decimal or ".", single=is_single)
            out[(out[:, None] == codes).any(axis=1)] = np.nan
    encoder_of(preparation).require_exposures(values, place)
    return values


def _values(inputs: Sequence[Input], columns: Sequence[Any], missing: tuple[str, ...]) -> Array:
    """Those of the numbers and dates. The other inputs are left as NaN."""
    values = np.full((len(columns[0]), len(inputs)), np.nan, order="F")
    texts: dict[int, tuple[Quantity, list[str | None]]] = {}
    for j, (column, cells) in enumerate(zip(inputs, columns, strict=True)):
        if not isinstance(column, Quantity) or column.treatment == "ignored":
            continue
        if (typed := _typed_values(column, cells)) is not None:
            values[:, j] = typed
            continue
        given = _cells(cells)
        if isinstance(column, NumberInput):
            found = [_number(cell, column) for cell in given]
        else:
            # Polars is the quicker with a frame's text, but takes milliseconds over one cell.
            times = [_from_iso(c, missing) for c in given] if isinstance(cells, list) else given
            found = [_days(cell, column) for cell in times]
        values[:, j] = [math.nan if value is None else value for value in found]
        if None in found:
            pairs = zip(given, found, strict=True)
            texts[j] = column, [str(cell) if value is None else None for cell, value in pairs]
    if texts:
        from eigenfit._tables.conventions import read_texts

        for j, parsed in zip(texts, read_texts([*texts.values()], missing, SOURCE), strict=True):
            values[:, j] = np.fmax(values[:, j], parsed)
    return values


def _kind(column: Any) -> str:
    """NumPy's letter for the type of a column: O for text or objects, and V for nested values."""
    dtype = getattr(column, "dtype", None)
    if dtype is None or hasattr(dtype, "kind"):
        return "O" if dtype is None or dtype.kind in "USV" else str(dtype.kind)
    if dtype.is_numeric() or str(dtype) == "Boolean":
        return "f"
    if dtype.is_nested() or dtype.is_object() or str(dtype) == "Binary":
        return "V"
    return "M" if dtype.is_temporal() else "O"


def _typed_values(column: Quantity, cells: Any) -> Array | None:
    """A whole column at once, if its type is that of the input and it has no infinity."""
    kind, is_pandas = _kind(cells), hasattr(cells, "iloc")
    if kind == "c":
        raise ValueError(
            f"Column {quoted(column.name)} holds complex numbers. "
            "Split it into its real and imaginary parts."
        )
    if isinstance(column, DateInput) and kind in "mM":
        if not is_pandas:
            return days_of(cells)
        is_filled, ticks = ~cells.array.isna(), np.full(len(cells), "NaT", f"{kind}8[us]")
        ticks[is_filled] = np.asarray(cells.array[is_filled], ticks.dtype)  # in UTC, given a zone
        return days_of(ticks)
    if isinstance(column, DateInput) or kind not in "biuf":
        return None
    if is_pandas:
        cells = cells.to_numpy(np.float64, na_value=np.nan)
    values = np.asarray(cells.cast(float) if hasattr(cells, "cast") else cells, np.float64)
    return None if np.isinf(values).any() else values


def _cells(column: Any) -> list[Any]:
    """A column as Python's own objects, with None for every kind of blank."""
    if hasattr(column, "iloc"):
        cells = np.array(column.array.astype(object))
        cells[np.asarray(column.array.isna())] = None
        return list(cells.tolist())
    if _kind(column) == "O" and not isinstance(column, list):
        return list(column.to_list())
    # NaN and NaT differ from themselves, and pandas' NA is neither equal nor unequal.
    return [
        cell if isinstance(same := cell == cell, bool | np.bool_) and same else None
        for cell in column
    ]


def _texts(column: Any) -> list[str | None]:
    cells = _cells(column)
    if set(map(type, cells)) <= {str, type(None)}:
        return cells
    return [None if cell is None else str(cell) for cell in cells]


def _number(cell: Any, column: NumberInput) -> float | None:
    """None if the cell must be parsed as text, or refused."""
    if isinstance(cell, str):
        cell = cell.removesuffix(column.unit or "").rstrip()
        if column.decimal != "." or column.unit == "%" or not _PLAIN_NUMBER.fullmatch(cell):
            return None
    elif not isinstance(cell, _NUMBERS) or isinstance(cell, np.timedelta64):
        return math.nan if cell is None else None
    with suppress(OverflowError):
        return None if math.isinf(value := float(cell)) else value
    return None


def _from_iso(cell: Any, missing: Sequence[str]) -> Any:
    if isinstance(cell, str) and cell not in missing and _ISO_TIME.fullmatch(cell):
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
    return cell


def _days(cell: Any, column: Quantity) -> float | None:
    """None if the cell must be parsed as text, or refused."""
    # A model that does not record zones was fitted on the text of periods, not on their starts.
    if type(cell).__name__ == "Period" and getattr(column, "has_zone", None) is not None:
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


def _has_zone(column: Any, days: Array) -> bool:
    """Whether every time in a column has a zone."""
    if _kind(column) in "mM":
        dtype = getattr(column.dtype, "pyarrow_dtype", column.dtype)
        zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
        return zone is not None or bool(np.isnan(days).all())
    cells = zip(_cells(column), np.isnan(days).tolist(), strict=True)
    return all(is_blank or re.search(ZONE, str(cell)) for cell, is_blank in cells)
