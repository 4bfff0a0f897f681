"""From data frames and dicts to the values of a preparation's inputs, and to a model's matrix."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eigenfit._data.geometry import are_counts, is_sphere
from eigenfit._messages import InputError, Remedy, listed, quoted, warn
from eigenfit._tables.encoder import Place, encoder_of, stacked
from eigenfit._tables.labels import coded
from eigenfit._tables.preparation import DateInput, NumberInput, Preparation
from eigenfit._tables.series import SOURCE, quantities, texts_of
from eigenfit._tables.table import batch_rows, check_encoded_width, spaced
from eigenfit._types import Array

place = "row {}".format


def is_frame(X: Any) -> bool:
    """Return whether X is a pandas or Polars frame, or an array of dates, which is read as one."""
    kinds = (getattr(sys.modules.get(name), "DataFrame", ()) for name in ("pandas", "polars"))
    is_dates = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "mM"
    return is_dates or isinstance(X, tuple(kinds))


def is_dicts(X: Any) -> bool:
    """Return whether X is one row as a dict, or a list of such rows."""
    return isinstance(X[0] if isinstance(X, list | tuple) and X else X, Mapping)


def names_of(frame: Any) -> list[str]:
    """Return a frame's column names as text, or their positions if the names are not distinct."""
    names = [str(name) or str(n) for n, name in enumerate(getattr(frame, "columns", ()), start=1)]
    return names if len(set(names)) == frame.shape[1] else [*map(str, range(frame.shape[1]))]


def columns_of(frame: Any) -> list[Any]:
    if 0 in frame.shape:
        lacking = "columns" if len(frame) else "rows"
        raise ValueError(f"{SOURCE} has no {lacking}. Check the selection that made it.")
    if isinstance(frame, np.ndarray):
        return list(frame.T)
    return [column for _, column in frame.items()] if hasattr(frame, "iloc") else list(frame)


def encode(X: Any, preparation: Preparation, geometry: str, *, is_training: bool = False) -> Array:
    """Return the matrix for dicts, or for a frame whose columns are the inputs in order."""
    encoder, are_dicts = encoder_of(preparation), is_dicts(X)
    if encoder.is_identity and not (are_dicts or preparation.missing_codes):
        numbers = finite_numbers(X)
        if numbers is not None and not len(encoder.code_suspects(numbers)):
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
    columns = by_name(X, preparation) if are_dicts else columns_of(X)
    values = read(columns, preparation, is_training=is_training)
    return checked_matrix(values, preparation, geometry, place, is_training=is_training)


def checked_matrix(
    values: Array, preparation: Preparation, geometry: str, place: Place, *, is_training: bool
) -> Array:
    """Return the matrix for these values. Refuse a blank in a site, and warn of what is new."""
    encoder = encoder_of(preparation)
    may_be_sites = geometry == "auto" and preparation.is_numeric
    if geometry == "sphere" or preparation.has_site or (may_be_sites and _are_sites(values)):
        encoder.require_whole_sites(values, place)
    elif geometry in ("globe", "plane"):
        encoder.require_whole_sites(values[:, : 3 if geometry == "globe" else 2], place)
    if not is_training:
        encoder.warn(values)
    if len(values) <= batch_rows(encoder.width):
        return encoder.matrix(values)
    return stacked(encoder.blocks(values), encoder.width)


def finite_numbers(frame: Any) -> Array | None:
    """Return the frame's own array, often without a copy, if it holds only finite numbers."""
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
    """Return the column of each input, from dicts or from a frame with its columns in any order."""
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
    if preparation.from_frame:  # An input that was set aside need not be sent.
        row = {c.name: None for c in preparation.inputs if c.treatment == "ignored"} | dict(row)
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


def read(columns: Sequence[Any], preparation: Preparation, *, is_training: bool = False) -> Array:
    """Return the values of a column for each input, read as they were in training."""
    encoder = encoder_of(preparation)
    values = quantities(preparation.inputs, columns, preparation.missing_codes)
    for column, cells, out in zip(preparation.inputs, columns, values.T, strict=True):
        if column.treatment == "levels":
            out[:] = coded(texts_of(cells), encoder.levels[column.name].position)
        elif isinstance(column, DateInput) and not is_training and column.lost_zone(cells, out):
            warn(column.about_lost_zone)
    encoder.require_exposures(values, place)
    encoder.blank_new_placeholders(values, is_quiet=is_training)
    return values
