"""Batches of rows: random ones show the broad shape, and neighbourhoods the fine scales."""

import numpy as np

from eigenfit._compute.distances import squared_euclidean
from eigenfit._compute.threads import spans, thread_each
from eigenfit._learning.family import Family, Parameters
from eigenfit._types import Array

_BLOCK_FLOATS = 2**16


def neighbourhoods(
    family: Family, parameters: Parameters, X: Array, centres: Array, size: int
) -> list[Array]:
    """The `size` rows nearest to each centre, as the kernel now sees them."""

    def embed(rows: Array) -> Array:
        terms = zip(family.embed(parameters.theta, rows)[0], parameters.amplitudes, strict=True)
        return np.hstack([np.sqrt(amplitude) * Z for Z, amplitude in terms])

    columns = np.ascontiguousarray(embed(X[centres]).T)
    distances = np.empty((len(X), len(centres)))
    thread_each(
        lambda rows: squared_euclidean(embed(X[rows]), columns, distances[rows]),
        spans(len(X), max(_BLOCK_FLOATS // X.shape[1], 1)),
    )
    # In float32, rows that tie but for rounding do tie, and so fall the same way on every run.
    return [np.sort(np.argpartition(far, size)[:size]) for far in distances.T.astype(np.float32)]
