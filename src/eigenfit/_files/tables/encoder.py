"""Applying a preparation to one table, whichever way that table is written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from eigenfit._compute.tolerances import UNIT_LENGTH
from eigenfit._files.tables.cells import labels
from eigenfit._files.tables.limits import batch_rows
from eigenfit._files.tables.preparation import CategoryInput, DateInput, NumberInput, Preparation
from eigenfit._files.tables.readers import DateReader, NumberReader, date_readers, number_readers
from eigenfit._files.tables.table import Batch, Table
from eigenfit._files.tables.wording import counted
from eigenfit._types import Array


@dataclass(frozen=True)
class Encoded:
    """A batch as a matrix, and for each input the rows that it had no value for."""

    X: Array
    gaps: dict[str, Array]
    usable: Array


@dataclass(frozen=True)
class Encoder:
    """Holds no open file, so it can be sent to the workers of a cluster."""

    preparation: Preparation
    columns: dict[str, str]  # From the preparation's names to the table's.
    readers: dict[str, NumberReader | DateReader]
    missing: tuple[str, ...]
    on_sphere: bool  # The inputs are a site, in degrees or as a unit row, so none can be filled.

    @classmethod
    def for_training(cls, preparation: Preparation, table: Table) -> "Encoder":
        encoder = cls.of(preparation, table, [preparation.target, preparation.weights])
        return replace(encoder, on_sphere=encoder.on_sphere or encoder._has_unit_rows(table))

    @classmethod
    def of(
        cls,
        preparation: Preparation,
        table: Table,
        outcomes: Sequence[str | None] = (),
        *,
        on_sphere: bool = False,
    ) -> "Encoder":
        inputs = preparation.inputs
        numbers = [*filter(None, outcomes), *(c.name for c in inputs if isinstance(c, NumberInput))]
        columns = {
            name: _locate(name, preparation, table)
            for name in (*numbers, *(column.name for column in inputs))
        }
        if len(set(columns.values())) < len(columns):
            raise ValueError(
                f"{table.name} has one column for two inputs whose names differ only in case or "
                "spacing. Give it both, spelt as in training."
            )
        missing = (*preparation.missing_codes, *table.options.missing)
        orders = {columns[c.name]: c.order for c in inputs if isinstance(c, DateInput)}
        readers: dict[str, NumberReader | DateReader] = {
            **number_readers(table, [columns[name] for name in numbers], missing),
            **date_readers(table, orders, missing),
        }
        return cls(preparation, columns, readers, missing, on_sphere or preparation.on_globe)

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        """Split a batch so that it stays small when categories widen it."""
        step = batch_rows(len(self.preparation.encoded_names))
        return (batch[start : start + step] for start in range(0, len(batch), step))

    def encode(self, batch: Batch) -> Encoded:
        X = np.zeros((len(batch), len(self.preparation.encoded_names)))
        gaps, start = {}, 0
        for column in self.preparation.inputs:
            if isinstance(column, CategoryInput):
                codes = self._codes(column, batch)
                gaps[column.name] = codes < 0
                rows = np.flatnonzero(codes >= 0)
                X[rows, start + codes[rows]] = 1
                start += len(column.levels)
            else:
                values = self.values(column.name, batch)
                gaps[column.name] = np.isnan(values)
                X[:, start] = np.where(gaps[column.name], column.median, values)
                start += 1
        usable = np.ones(len(batch), dtype=bool)
        if self.on_sphere:
            usable &= ~np.any(list(gaps.values()), axis=0)
        return Encoded(X, gaps, usable)

    @property
    def required(self) -> list[str]:
        """The columns without which a row is of no use in training."""
        preparation = self.preparation
        site = [column.name for column in preparation.inputs] if self.on_sphere else []
        return [*filter(None, (preparation.target, preparation.weights)), *site]

    def training_rows(self, batch: Batch) -> Batch:
        blank = np.any([np.isnan(self.values(name, batch)) for name in self.required], axis=0)
        return batch[np.flatnonzero(~blank)] if blank.any() else batch

    def values(self, name: str, batch: Batch) -> Array:
        return self.readers[self.columns[name]].read(batch)

    def labels(self, name: str, batch: Batch) -> pl.Series:
        return labels(batch.cells[self.columns[name]], self.missing)

    def _has_unit_rows(self, table: Table) -> bool:
        """Whether most training rows are complete, and all of those have unit length."""
        inputs = self.preparation.inputs
        if len(inputs) < 2 or not all(
            isinstance(c, NumberInput) and max(c.maximum, -c.minimum) <= 1 + UNIT_LENGTH
            for c in inputs
        ):
            return False
        n_rows = n_complete = 0
        for batch in table.read(list(self.columns.values())):
            rows = self.training_rows(batch)
            lengths = np.sqrt(sum(self.values(column.name, rows) ** 2 for column in inputs))
            if (np.abs(lengths - 1) > UNIT_LENGTH).any():
                return False
            n_rows, n_complete = n_rows + len(rows), n_complete + np.isfinite(lengths).sum()
        return bool(n_complete > n_rows / 2)

    def _codes(self, column: CategoryInput, batch: Batch) -> Array:
        """The position of each row's level, or -1."""
        levels = pl.Series(column.levels, dtype=pl.String).str.to_lowercase()
        keys = self.labels(column.name, batch).str.to_lowercase()
        positions = list(range(len(levels)))
        return keys.replace_strict(levels, positions, default=-1, return_dtype=pl.Int64).to_numpy()


def _locate(name: str, preparation: Preparation, table: Table) -> str:
    n_trained, n_given = preparation.n_unnamed_columns, len(table.columns)
    # pandas numbers unnamed columns from 0, and would be matched one column out.
    from_zero = table.columns == tuple(map(str, range(n_given)))
    if n_trained is None or not name.isdecimal() or (table.has_header and not from_zero):
        return table.find(name)
    if n_given == n_trained:
        return table.columns[int(name) - 1]
    # Names that are only positions shift when the target is left out.
    if n_given + 1 == n_trained and name != preparation.target:
        return table.columns[int(name) - 1 - (int(name) > int(preparation.target))]
    raise ValueError(
        f"{table.name} has no header and {counted(n_given, 'column')}, so they cannot be matched "
        f"with the {n_trained} of the training file. Give it the same columns, with or without "
        "the target."
    )
