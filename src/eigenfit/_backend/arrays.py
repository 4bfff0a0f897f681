"""Arrays that may be in memory or on a cluster. Dask is imported only for one of its own."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from eigenfit._backend.rows import ArrayRows, Rows, map_array
from eigenfit._types import Array


def is_dask(array: object) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(array, module.Array)


def rows_of(X: Any, y: Any, weights: Any) -> Rows:
    if is_dask(X):
        from eigenfit._backend.dask_rows import DaskRows

        return DaskRows.aligned(X, y, weights)
    return ArrayRows(X, np.asarray(y), None if weights is None else np.asarray(weights))


def map_rows(
    function: Callable[[Array, int], Array], X: Any, *, columns: int, block_rows: int, label: str
) -> Any:
    """Stack `function(block, first_row)`, of `columns` columns. It is lazy on a Dask array."""
    if is_dask(X):
        from eigenfit._backend.dask_rows import map_chunks

        return map_chunks(function, X, columns=columns, block_rows=block_rows)
    return map_array(function, X, columns=columns, block_rows=block_rows, label=label)
