"""How many rows a neighbourhood needs.

Order the rows by their distance from a probe, and factorise once. Running sums then give the
kriging variance at the probe from its k nearest rows, for every k. Near rows screen far ones, so
the variance soon levels off: after a few dozen rows in two dimensions, and thousands in twenty.
"""

from collections.abc import Sequence

import numpy as np

from eigenfit._compute.threads import thread_map
from eigenfit._solve.local.cells import distances
from eigenfit._solve.local.kriging import Sites
from eigenfit._types import Array

_PROBES = 12
_TOLERANCE = 0.02  # of the variance, over that of the largest size
_CENTRED = 2  # a cell's neighbourhood serves a point about as well as half as many nearest rows


def neighbourhood_size(
    sites: Sites, points: Array, folds: Array, sizes: Sequence[int], workers: int
) -> int:
    """The least of `sizes` that predicts nearly as well as the last. Rows are in random order."""
    counts = np.minimum(np.array(sizes) // _CENTRED, len(points) - 1)

    def log_variances(probe: int) -> Array:
        far = distances(points, points[probe])
        nearest = np.argpartition(far, counts[-1])[: counts[-1] + 1]
        nearest = nearest[np.argsort(far[nearest])]
        is_used = folds[nearest] != folds[probe]
        # Last comes the probe, whose row of L holds what each other row explains.
        row = sites.factor(np.append(nearest[is_used], probe))[-1]
        unexplained = np.cumsum(row[::-1] ** 2)[::-1]
        return np.asarray(np.log(unexplained[np.cumsum(is_used)[counts]]))

    probes = range(min(_PROBES, len(points)))
    curve = np.mean(list(thread_map(log_variances, probes, workers=workers)), axis=0)
    return sizes[int(np.argmax(curve <= curve[-1] + _TOLERANCE))]
