"""The two passes that learning makes over a table: one for a sample, one for exact counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from eigenfit._data.tables.forks import require_threads
from eigenfit._data.tables.readers import Reader
from eigenfit._data.tables.table import Batch, Table
from eigenfit._types import Array

_SAMPLE_CELLS = 1 << 21
_FEWEST_SAMPLE_ROWS = 1000


def draw_sample(table: Table, columns: Sequence[str]) -> tuple[Batch, Array]:
    """All the rows, or a fixed random choice from a large table, and their positions."""
    require_threads()
    size = min(table.n_rows, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns)))
    positions = np.sort(np.random.default_rng(0).choice(table.n_rows, size, replace=False))
    parts, start = [], 0
    for batch in table.batches(columns, "Sampling rows"):
        first, last = np.searchsorted(positions, [start, start + len(batch)])
        part = batch[positions[first:last] - start]
        # Picked strings point into their batch, and would keep all of it alive unless copied.
        parts.append(Batch(pl.DataFrame([*map(_copied, part.cells)]), part.lines, part.unit))
        start += len(batch)
    cells = pl.concat([part.cells for part in parts], how="vertical_relaxed", rechunk=True)
    return Batch(cells, np.concatenate([part.lines for part in parts]), parts[0].unit), positions


def _copied(cells: pl.Series) -> pl.Series:
    return cells + "" if cells.dtype == pl.String else cells


@dataclass
class Extent:
    """The range of a column, and how many blanks it has."""

    minimum: float = np.inf
    maximum: float = -np.inf
    n_blank: int = 0

    @property
    def is_empty(self) -> bool:
        return self.minimum > self.maximum

    def include(self, values: Array) -> None:
        self.minimum = float(np.fmin.reduce(values, initial=self.minimum))
        self.maximum = float(np.fmax.reduce(values, initial=self.maximum))
        self.n_blank += int(np.isnan(values).sum())


@dataclass
class Survey:
    """Exact facts about the rows that have everything required of them."""

    extents: dict[str, Extent]
    n_rows: int = 0
    n_dropped: Counter[str] = field(default_factory=Counter)  # By the first column lacking.


def survey_table(
    table: Table, readers: Mapping[str, Reader], required: Sequence[str] = ()
) -> Survey:
    """Read every cell, so that a bad one is found before any fitting starts."""
    survey = Survey({name: Extent() for name in readers})
    for batch in table.batches(list(readers), "Checking columns") if readers else ():
        for name in required:
            is_filled = ~np.isnan(readers[name].read(batch))
            survey.n_dropped[name] += len(batch) - int(is_filled.sum())
            batch = batch.where(is_filled)
        survey.n_rows += len(batch)
        for name, reader in readers.items():
            survey.extents[name].include(reader.read(batch))
    return survey
