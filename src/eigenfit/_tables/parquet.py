"""Reading a Parquet file, or a folder of them, in slices that can be read anywhere."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from eigenfit._tables.options import ReadOptions
from eigenfit._tables.table import Batch, Table, batch_rows, column_names
from eigenfit._tables.zones import offset_named

MAGIC = b"PAR1"
_PACKED_BYTES_AT_ONCE = 1 << 26
_MOST_DIGITS = 38  # of a decimal in Polars
_BLANK_KEY = "__HIVE_DEFAULT_PARTITION__"
# Formats whose Parquet files also hold deleted rows, and the log by which each is known.
_LOGS = {
    "Delta Lake": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/[v0-9]*.metadata.json*",
}


@dataclass(frozen=True)
class Slice:
    """Consecutive rows of one file."""

    path: Path
    columns: dict[str, pl.Expr]
    start: int
    n_rows: int
    n_before: int  # In the whole table.

    def split(self, n_columns: int) -> Iterator["Slice"]:
        """Yield slices that are small enough to hold, given this many columns."""
        step = batch_rows(n_columns)
        for offset in range(0, self.n_rows, step):
            yield replace(
                self,
                start=self.start + offset,
                n_rows=min(step, self.n_rows - offset),
                n_before=self.n_before + offset,
            )

    def read(self, names: Sequence[str]) -> Batch:
        # To give any part of a row group, Polars holds the whole of each column asked for, still
        # compressed. Asking for a few columns at a time keeps huge row groups affordable.
        wanted = [self.columns[name].alias(name) for name in names]
        with _explained(self.path):
            step = max(1, len(self.columns) * _PACKED_BYTES_AT_ONCE // self.path.stat().st_size)
            rows = _scan(self.path).slice(self.start, self.n_rows)
            parts = [
                rows.select(wanted[j : j + step]).collect() for j in range(0, len(names), step)
            ]
        cells = pl.DataFrame([cells for part in parts for cells in part])
        return Batch.of_rows(cells, self.n_before + 1)


@dataclass(frozen=True)
class SliceReader:
    """Reads a Parquet table slice by slice. It serves as that table's `read`."""

    slices: tuple[Slice, ...]

    def __call__(self, columns: Sequence[str]) -> Iterator[Batch]:
        return (part.read(columns) for part in self.slices)


def read_parquet(path: Path, source: str, options: ReadOptions) -> Table:
    files = parts_of(path) if path.is_dir() else [path.absolute()]
    slices: list[Slice] = []
    first: dict[str, pl.DataType] = {}
    n_rows = 0
    for file in files:
        with _explained(file):
            schema = _scan(file).collect_schema()
            height = _scan(file).select(pl.len()).collect().item()
        types = dict(zip(column_names(schema.names(), source), schema.dtypes(), strict=True))
        columns = {name: _column(j, dtype) for j, (name, dtype) in enumerate(types.items())}
        for name, value in _keys(file.relative_to(path.absolute()).parent).items():
            if name not in types:  # As text, the value is judged as a file's cells are.
                types[name], columns[name] = (
                    pl.String(),
                    pl.repeat(value, pl.len(), dtype=pl.String),
                )
        first = first or types
        if types.keys() != first.keys() or not all(_agree(types[n], first[n]) for n in types):
            raise ValueError(
                f"{file} and {files[0]} differ in the names or types of their columns. "
                "Keep one table in each folder."
            )
        slices += Slice(file, columns, 0, height, n_rows).split(len(first))
        n_rows += height
    return Table(
        source,
        tuple(first),
        n_rows,
        SliceReader(tuple(slices)),
        options,
        index=_pandas_index(files[0]),
        unreadable={name: str(dtype) for name, dtype in first.items() if _is_unreadable(dtype)},
    )


def _keys(folders: Path) -> dict[str, str | None]:
    """Return the columns that folders named like year=2024 stand for."""
    pairs = (map(unquote, name.split("=", 1)) for name in folders.parts if "=" in name[1:])
    return {name: None if value == _BLANK_KEY else value for name, value in pairs}


def _scan(file: Path) -> pl.LazyFrame:
    # Polars otherwise panics on a zone such as +05:30. The instants are stored in UTC anyway.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


def _column(position: int, dtype: pl.DataType) -> pl.Expr:
    if _is_unreadable(dtype):
        return pl.repeat(None, pl.len(), dtype=pl.String)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone and dtype.time_zone[0] in "+-":
        # Polars has no type for a fixed offset, so the times become text that ends in it.
        utc = pl.nth(position).to_physical().cast(pl.Datetime(dtype.time_unit))
        local = utc + timedelta(seconds=offset_named(dtype.time_zone))
        return local.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{dtype.time_zone}")
    return pl.nth(position).ext.storage() if dtype.is_extension() else pl.nth(position)


def _is_unreadable(dtype: pl.DataType) -> bool:
    """Return whether Polars cannot interpret a type, such as a pandas period or a long decimal."""
    if isinstance(dtype, pl.BaseExtension):
        return dtype.ext_storage() != pl.String
    return isinstance(dtype, pl.Decimal) and dtype.precision > _MOST_DIGITS


def _agree(one: pl.DataType, other: pl.DataType) -> bool:
    return one == other or pl.Null in (one, other) or (one.is_numeric() and other.is_numeric())


def _pandas_index(file: Path) -> tuple[str, ...]:
    with _explained(file), file.open("rb") as stream:
        metadata = pl.read_parquet_metadata(stream)
    try:
        index = json.loads(metadata["pandas"])["index_columns"]
        return tuple(name for name in index if isinstance(name, str))  # A range has no column.
    except (LookupError, TypeError, ValueError):
        return ()


def parts_of(folder: Path) -> list[Path]:
    """Return the Parquet files under a folder, with part.2 before part.10."""
    for parent in folder.resolve().parents:
        _refuse_logged(parent)

    def natural(file: Path) -> list[str]:
        return [re.sub("[0-9]+", lambda n: n[0].zfill(24), name) for name in file.parts]

    files = sorted(_walk(folder.absolute(), set()), key=natural)
    if not files:
        raise ValueError(f"{folder} is a folder with no Parquet files in it. Name a file instead.")
    return files


def _refuse_logged(folder: Path) -> None:
    for kind, log in _LOGS.items():
        if any(folder.glob(log)):
            raise ValueError(
                f"{folder} is a table of {kind}, so its files also hold deleted and outdated "
                "rows. Export the current rows as plain Parquet."
            )


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the Parquet files under a path. Unlike a glob, it follows links and hides no errors."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    if path.is_dir():
        _refuse_logged(path)
        for entry in sorted(path.iterdir(), key=Path.is_symlink):
            if not entry.name.startswith((".", "_")):
                yield from _walk(entry, seen)
    elif path.is_file() or not path.exists():
        with path.open("rb") as stream:
            if stream.read(len(MAGIC)) == MAGIC or path.suffix.lower() == ".parquet":
                yield path


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ValueError(
            f"{path} cannot be found. With --scheduler, every worker must see it at that path."
        ) from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(
            f"{path} is a damaged or incomplete Parquet file. Copy or export it again."
        ) from error
