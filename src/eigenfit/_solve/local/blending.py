"""The partition of unity that joins the cells' predictions.

At a point whose distances from the centres are d₁ ≤ d₂ ≤ …, cell c weighs (R − d_c)₊², with
R = min(1.25 d₁, d₉). A cell's weight has fallen to zero by the time that it drops out, so the
blend is continuous. It has no length of its own: borders are narrow among dense rows, and wide
across gaps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from eigenfit._solve.local.cells import group_by
from eigenfit._types import Array

MOST_CELLS = 8  # as many as meet at a corner of a cubic lattice
_REACH = 1.25
FARTHEST = 1e100  # keeps squared distances finite


class Share(NamedTuple):
    """The points on which a cell has weight."""

    cell: int
    rows: Array
    weights: Array


@dataclass(frozen=True)
class Blending:
    centres: Array

    def shares(self, points: Array) -> list[Share]:
        distances, cells = self._tree.query(points.clip(-FARTHEST, FARTHEST), MOST_CELLS + 1)
        radius = np.minimum(_REACH * distances[:, :1], distances[:, -1:])
        weights = np.maximum(radius - distances, 0) ** 2
        weights[weights[:, 0] == 0, 0] = 1  # on a centre, or equally far from all of them
        weights /= weights.sum(axis=1, keepdims=True)
        rows, ranks = np.nonzero(weights)
        used, pairs = group_by(cells[rows, ranks])
        weights = weights[rows, ranks]
        return [Share(int(c), rows[p], weights[p]) for c, p in zip(used, pairs, strict=True)]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.centres)
