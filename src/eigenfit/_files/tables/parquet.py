"""Reading a Parquet file, or a folder of them, in slices that can be read anywhere."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from eigenfit._files.tables.limits import batch_rows
from eigenfit._files.tables.names import column_names
from eigenfit._files.tables.options import ReadOptions
from eigenfit._files.tables.table import Batch, Table

MAGIC = b"PAR1"
_PACKED_BYTES_AT_ONCE = 1 << 26


@dataclass(frozen=True)
class Slice:
    """Consecutive rows of one file."""

    path: Path
    positions: dict[str, int]  # Of the columns that the file stores.
    partition: dict[str, str]  # The columns that its folders stand for, as in year=2024/.
    start: int
    n_rows: int
    n_before: int  # In the whole table.

    def split(self, n_columns: int) -> Iterator["Slice"]:
        """Slices that are small enough to hold at this width."""
        step = batch_rows(n_columns)
        for offset in range(0, self.n_rows, step):
            yield replace(
                self,
                start=self.start + offset,
                n_rows=min(step, self.n_rows - offset),
                n_before=self.n_before + offset,
            )

    def read(self, columns: Sequence[str]) -> Batch:
        stored = [name for name in columns if name in self.positions]
        found = {
            name: pl.repeat(value, self.n_rows, eager=True)
            for name, value in self.partition.items()
        }
        # To give any part of a row group, Polars holds the whole of each column asked for, still
        # compressed. Asking for a few columns at a time keeps huge row groups affordable.
        with _explained(self.path):
            step = max(1, len(self.positions) * _PACKED_BYTES_AT_ONCE // self.path.stat().st_size)
            rows = _scan(self.path).slice(self.start, self.n_rows)
            for first in range(0, len(stored), step):
                group = stored[first : first + step]
                frame = rows.select(pl.nth([self.positions[name] for name in group])).collect()
                found.update(zip(group, frame, strict=True))
        return Batch.of_rows(pl.DataFrame({name: found[name] for name in columns}), self.n_before)


@dataclass(frozen=True)
class SliceReader:
    """The `read` of a Parquet table."""

    slices: tuple[Slice, ...]

    def __call__(self, columns: Sequence[str]) -> Iterator[Batch]:
        return (part.read(columns) for part in self.slices)


def read_parquet(path: Path, source: str, options: ReadOptions) -> Table:
    path = path.absolute()
    files = _files_in(path, source) if path.is_dir() else [path]
    slices: list[Slice] = []
    first: dict[str, str] = {}
    n_before = 0
    for file in files:
        with _explained(file):
            schema = _scan(file).collect_schema()
            height = _scan(file).select(pl.len()).collect().item()
        names = column_names(schema.names(), source)
        partition = _partition(file.relative_to(path))
        families = dict(zip(names, map(_family, schema.dtypes()), strict=True))
        families |= {name: _family(pl.String()) for name in partition if name not in families}
        first = first or families
        if families.keys() != first.keys() or any(
            len({family, first[name]} - {"Null"}) > 1 for name, family in families.items()
        ):
            raise ValueError(
                f"{file} and {files[0]} differ in the names or types of their columns. "
                "Keep one table in each folder."
            )
        positions = {name: position for position, name in enumerate(names)}
        slices += Slice(file, positions, partition, 0, height, n_before).split(len(first))
        n_before += height
    return Table(source, tuple(first), n_before, SliceReader(tuple(slices)), options)


def _family(dtype: pl.DataType) -> str:
    return "number" if dtype.is_numeric() else str(dtype)


def _files_in(folder: Path, source: str) -> list[Path]:
    def is_part(file: Path) -> bool:
        hidden = any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        if hidden or not file.is_file():
            return False
        with file.open("rb") as stream:
            return stream.read(len(MAGIC)) == MAGIC or file.suffix.lower() == ".parquet"

    files = sorted(filter(is_part, folder.rglob("*")))
    if not files:
        raise ValueError(f"{source} is a folder with no Parquet files in it. Name a file instead.")
    return files


def _partition(relative: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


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
