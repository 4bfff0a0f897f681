"""The arrays that an estimator is fitted on: in memory, on disk, or spread over a cluster."""

from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np

from eigenfit._files.tables.encoder import Encoder
from eigenfit._files.tables.parquet import Slice, SliceReader
from eigenfit._files.tables.preparation import Preparation
from eigenfit._files.tables.table import Table
from eigenfit._types import Array

_IN_MEMORY_BYTES = 1 << 26


class TrainingArrays(NamedTuple):
    X: Array
    y: Array
    weights: Array | None


def training_arrays(table: Table, preparation: Preparation) -> TrainingArrays:
    """Encode the usable rows. A large X is a read-only map of a file that goes when it does."""
    encoder = Encoder.for_training(preparation, table)
    y = np.empty(table.n_rows)
    weights = None if preparation.weights is None else np.empty(table.n_rows)
    n_rows = 0
    try:
        # Pages that are written through a map stay resident. Those of a plain write do not.
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
            for batch in table.batches(list(encoder.columns.values()), "Encoding rows"):
                for piece in encoder.pieces(encoder.training_rows(batch)):
                    rows = slice(n_rows, n_rows + len(piece))
                    spool.write(encoder.encode(piece).X.data)
                    y[rows] = encoder.values(preparation.target, piece)
                    if weights is not None and preparation.weights is not None:
                        weights[rows] = encoder.values(preparation.weights, piece)
                    n_rows += len(piece)
            shape = (n_rows, len(preparation.encoded_names))
            is_large = spool.tell() > _IN_MEMORY_BYTES
            spool.seek(0)
            if is_large:
                X: Array = np.memmap(spool, dtype=np.float64, mode="r", shape=shape)
            else:
                X = np.frombuffer(spool.read()).reshape(shape).copy()
    except OSError as error:
        raise ValueError(
            f"Cannot keep the rows of {table.name} in a temporary file: {error.strerror or error}. "
            "Set TMPDIR to a folder with more room."
        ) from error
    return TrainingArrays(X, y[:n_rows], None if weights is None else weights[:n_rows])


def require_parquet(table: Table) -> SliceReader:
    if not isinstance(table.read, SliceReader):
        raise ValueError(
            f"--scheduler needs Parquet files that the workers can read, and {table.name} is not "
            "one. Convert it to Parquet, or leave out --scheduler."
        )
    return table.read


def cluster_arrays(table: Table, preparation: Preparation) -> tuple[Any, Any, Any | None]:
    """X, y and weights as Dask arrays, whose chunks the workers read and encode themselves."""
    import dask
    import dask.array as da

    encoder = Encoder.for_training(preparation, table)
    n_columns = len(preparation.encoded_names)
    # Left to itself, Dask would look inside these dataclasses for more tasks.
    shared = dask.delayed(encoder, traverse=False)
    parts = [
        dask.delayed(piece, traverse=False)
        for part in require_parquet(table).slices
        for piece in part.split(n_columns)
    ]
    heights = dask.compute(*(dask.delayed(_count_rows)(part, shared) for part in parts))

    def gather(name: str | None, *width: int) -> Any:
        chunks = [
            da.from_delayed(dask.delayed(_load)(part, shared, name), (height, *width), np.float64)
            for part, height in zip(parts, heights, strict=True)
            if height
        ]
        return da.concatenate(chunks)

    weights = None if preparation.weights is None else gather(preparation.weights)
    return gather(None, n_columns), gather(preparation.target), weights


def _count_rows(part: Slice, encoder: Encoder) -> int:
    return len(_load(part, encoder, encoder.preparation.target))


def _load(part: Slice, encoder: Encoder, name: str | None) -> Array:
    """The usable rows of one required column, or with None, of the matrix."""
    names = encoder.columns if name is None else encoder.required
    batch = encoder.training_rows(part.read([encoder.columns[name] for name in names]))
    return encoder.encode(batch).X if name is None else encoder.values(name, batch)
