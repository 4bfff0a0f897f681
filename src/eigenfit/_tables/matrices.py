"""A file as the arrays that a model takes: in memory, on disk, or spread over a cluster."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from eigenfit._backend.tolerances import UNIT_LENGTH
from eigenfit._data.geometry import is_sphere
from eigenfit._messages import quoted
from eigenfit._tables.cells import as_text
from eigenfit._tables.classes import ClassColumn
from eigenfit._tables.conventions import read_values, with_conventions
from eigenfit._tables.encoder import encoder_of, stacked
from eigenfit._tables.labels import coded, key_of
from eigenfit._tables.parquet import Slice, SliceReader
from eigenfit._tables.preparation import NumberInput, Preparation, Quantity
from eigenfit._tables.table import Batch, Table
from eigenfit._types import Array


@dataclass(frozen=True)
class TableReader:
    """Reads one table's values. It holds no open file, so it can go to a cluster's workers."""

    preparation: Preparation  # With the table's missing-value codes added.
    columns: dict[str, str]  # From the preparation's names to the table's.
    quantities: dict[str, Quantity]  # By the table's names, and as it writes them.

    @classmethod
    def of(
        cls, preparation: Preparation, table: Table, outcomes: Sequence[str] = ()
    ) -> "TableReader":
        """Return a reader of the inputs, and of `outcomes`: the targets, then any weights."""
        columns = preparation.matched(
            table.columns, table.name, outcomes, has_header=table.has_header, find=table.find
        )
        table.require_readable(columns.values())
        missing = (*preparation.missing_codes, *table.options.missing)
        table = replace(table, options=replace(table.options, missing=missing))
        quantities = [
            replace(column, name=columns[column.name])
            for column in (*map(NumberInput, outcomes), *preparation.inputs)
            if isinstance(column, Quantity) and column.treatment != "ignored"
        ]
        if preparation.classes and outcomes:
            quantities[0] = ClassColumn(
                quantities[0].name, classes=preparation.classes, missing=missing
            )
        found = {column.name: column for column in quantities} | with_conventions(table, quantities)
        seeks = preparation.seeks_placeholders and table.options.seeks_placeholders
        preparation = replace(preparation, missing_codes=missing, seeks_placeholders=seeks)
        return cls(preparation, columns, found)

    def quantity(self, name: str, batch: Batch) -> Array:
        column, preparation = self.quantities[self.columns[name]], self.preparation
        missing, takes_booleans = preparation.missing_codes, preparation.from_frame
        return read_values(column, batch, missing, takes_booleans=takes_booleans)

    def texts(self, name: str, batch: Batch) -> list[str | None]:
        return as_text(batch.column(self.columns[name])).to_list()

    def values(self, batch: Batch) -> Array:
        inputs, levels = self.preparation.inputs, encoder_of(self.preparation).levels
        values = np.full((len(batch), len(inputs)), np.nan, order="F")
        for column, out in zip(inputs, values.T, strict=True):
            if column.treatment == "levels":
                out[:] = coded(self.texts(column.name, batch), levels[column.name].position)
            elif column.treatment != "ignored":
                out[:] = self.quantity(column.name, batch)
        encoder_of(self.preparation).require_exposures(values, batch.place)
        return values


class TrainingArrays(NamedTuple):
    """NumPy or Dask arrays, of the rows that can be used."""

    X: Any
    y: Any
    weights: Any | None
    groups: Any | None


def training_arrays(table: Table, preparation: Preparation) -> TrainingArrays:
    """Return the training arrays. A large matrix is mapped from a temporary file."""
    rows = _TrainingRows.of(table, preparation)
    vectors: dict[str, list[Array]] = {role: [] for role in rows.roles}

    def blocks() -> Iterator[Array]:
        for batch in filter(len, map(rows.usable, table.batches(rows.columns, "Encoding rows"))):
            for role, parts in vectors.items():
                parts.append(rows.read(role, batch))
            yield from encoder_of(preparation).blocks(rows.reader.values(batch))

    X = stacked(blocks(), len(preparation.columns))
    return rows.arrays(X, {role: np.concatenate(parts) for role, parts in vectors.items()})


def cluster_arrays(table: Table, preparation: Preparation) -> TrainingArrays:
    """Return Dask arrays, whose chunks the workers read and encode themselves."""
    import dask
    import dask.array as da

    rows, width = _TrainingRows.of(table, preparation), len(preparation.columns)
    # Left to itself, Dask would look inside these dataclasses for more tasks.
    shared = dask.delayed(rows, traverse=False)
    parts = [
        dask.delayed(piece, traverse=False)
        for part in require_parquet(table).slices
        for piece in part.split(width)
    ]
    heights = dask.compute(
        *(dask.delayed(len)(dask.delayed(_load)(part, shared, "y")) for part in parts)
    )

    def gather(role: str, *width: int) -> Any:
        dtype = np.int64 if role == "groups" else np.float64
        chunks = [
            da.from_delayed(dask.delayed(_load)(part, shared, role), (height, *width), dtype)
            for part, height in zip(parts, heights, strict=True)
            if height
        ]
        return da.concatenate(chunks)

    n_targets = len(preparation.targets)
    shapes = {"y": (n_targets,) if n_targets > 1 else ()}
    vectors = {role: gather(role, *shapes.get(role, ())) for role in rows.roles}
    return rows.arrays(gather("X", width), vectors)


def require_parquet(table: Table) -> SliceReader:
    if not isinstance(table.read, SliceReader):
        raise ValueError(
            f"--scheduler needs Parquet files that the workers can read, and {table.name} is not "
            "one. Convert it to Parquet, or leave out --scheduler."
        )
    return table.read


def training_places(table: Table, preparation: Preparation, positions: Sequence[int]) -> str:
    """Return where some rows of the training arrays stand in the file, as in 'lines 3, 17'."""
    rows = _TrainingRows.of(table, preparation)
    lines: dict[int, int] = {}
    start = 0
    for batch in map(rows.usable, table.read(rows.columns_for("y"))):
        lines |= {p: batch.lines[p - start] for p in positions if 0 <= p - start < len(batch)}
        start += len(batch)
    return f"{batch.unit}{'s' * (len(lines) > 1)} {', '.join(str(lines[p]) for p in positions)}"


def has_unit_rows(table: Table, preparation: Preparation) -> bool:
    """Return whether most training rows are complete, and all of those have unit length."""
    if not all(
        isinstance(column, NumberInput) and max(column.maximum, -column.minimum) <= 1 + UNIT_LENGTH
        for column in preparation.inputs
    ):
        return False
    rows, n_rows, n_complete = _TrainingRows.of(table, preparation, has_site=False), 0, 0
    for values in map(rows.reader.values, map(rows.usable, table.read(rows.columns))):
        complete = values[~np.isnan(values).any(axis=1)]
        if not is_sphere(complete):
            return False
        n_rows, n_complete = n_rows + len(values), n_complete + len(complete)
    return n_complete > n_rows / 2


@dataclass(frozen=True)
class _TrainingRows:
    """Reads a training table's matrix, and the columns that have another role."""

    reader: TableReader
    roles: dict[str, str]  # The column of each of y, weights, sigma and groups that there is.
    required: list[tuple[str, ...]]  # A row is used if it has a value in one column of each.

    @classmethod
    def of(
        cls, table: Table, preparation: Preparation, *, has_site: bool | None = None
    ) -> "_TrainingRows":
        if has_site is None:
            has_site = preparation.has_site or has_unit_rows(table, preparation)
        named = {
            "y": preparation.target,
            "weights": preparation.weights,
            "sigma": preparation.sigma,
            "groups": preparation.groups,
        }
        roles = {role: name for role, name in named.items() if name is not None}
        weights = [roles[role] for role in ("weights", "sigma") if role in roles]
        site = preparation.names[preparation.coordinates] if has_site else ()
        required = [preparation.targets, *((name,) for name in (*weights, *site))]
        reader = TableReader.of(preparation, table, [*preparation.targets, *weights])
        return cls(reader, roles, required)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.roles.values(), *self.reader.columns]))

    def columns_for(self, role: str) -> list[str]:
        if role == "X":
            return self.columns
        return list(dict.fromkeys([*chain(*self.required), self.roles[role]]))

    def usable(self, batch: Batch) -> Batch:
        blanks = [np.isnan(self._numbers(names, batch)).all(axis=1) for names in self.required]
        return batch.where(~np.any(blanks, axis=0))

    def _numbers(self, names: Sequence[str], batch: Batch) -> Array:
        return np.column_stack([self.reader.quantity(name, batch) for name in names])

    def read(self, role: str, batch: Batch) -> Array:
        if role == "X":
            return encoder_of(self.reader.preparation).matrix(self.reader.values(batch))
        if role == "y" and self.reader.preparation.other_targets:
            return self._numbers(self.reader.preparation.targets, batch)
        name = self.roles[role]
        if role == "groups":
            return coded(as_text(batch.column(name)).to_list(), self._group).astype(np.int64)
        values = self.reader.quantity(name, batch)
        if role == "weights":
            _refuse(values < 0, batch, name, "a negative weight", "Weights must be zero or more")
        if role == "sigma":
            _refuse(values <= 0, batch, name, "zero or less", "Standard errors must be positive")
        return values

    def _group(self, cell: str | None) -> int:
        """Return a hash of a label, on which batches and workers agree without a shared list."""
        key = key_of(cell, self.reader.preparation.missing_codes)
        return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=6).digest())

    def arrays(self, X: Any, vectors: dict[str, Any]) -> TrainingArrays:
        weights = vectors.get("weights")
        if "sigma" in vectors:
            # Inverse variances. With a mean of 1, error bars are those of a typical row.
            weights = (float(vectors["sigma"].min()) / vectors["sigma"]) ** 2
            weights = weights / float(weights.mean())
        return TrainingArrays(X, vectors["y"], weights, vectors.get("groups"))


def _refuse(is_bad: Array, batch: Batch, name: str, problem: str, rule: str) -> None:
    if is_bad.any():
        place = batch.place(int(is_bad.argmax()))
        raise ValueError(f"Column {quoted(name)} has {problem} on {place}. {rule}.")


def _load(part: Slice, rows: _TrainingRows, role: str) -> Array:
    return rows.read(role, rows.usable(part.read(rows.columns_for(role))))
