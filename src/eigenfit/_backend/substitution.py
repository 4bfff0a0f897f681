"""A triangular solve in which no column's result depends on the other columns, to the last bit.

BLAS may sum in another order at the edge of a matrix. In float32 that would show: a row's error bar
would change with the rows that were predicted along with it.
"""

import numpy as np

from eigenfit._backend.jit import compiled
from eigenfit._backend.simd import aligned, broadcast, lane_count, load, store, zeros
from eigenfit._backend.tolerances import FLOAT32_FLOOR
from eigenfit._types import Array

_VECTOR_BYTES = 64
_GROUP = 6  # rows that are solved together, each in a vector that stays in registers
_TILE_ROWS, _TILE_COLUMNS = 16 * _GROUP, 40 * _GROUP  # of the factor, to stay in the cache


class PackedFactor:
    """A lower triangular matrix L, stored one group of rows after another, each by column."""

    def __init__(self, lower: Array) -> None:
        """`lower` is column-major and contiguous. It is padded to whole groups with an identity."""
        self._order = -(-len(lower) // _GROUP) * _GROUP
        self._entries = np.zeros(self._order * (self._order + _GROUP) // 2, lower.dtype)
        _pack_factor(lower.T, self._order, self._entries)

    def whitened_squares(self, columns: Array, sizes: Array) -> Array:
        """Return the sum of squares of each column of L⁻¹ @ columns, solved in L's precision.

        Each column is divided by its entry in `sizes` for the solve, to keep it in float32's range.
        """
        count, lanes = len(sizes), _VECTOR_BYTES // self._entries.itemsize
        panels = aligned(-(-count // lanes), self._order, lanes, dtype=self._entries.dtype)
        _pack_columns(columns, 1 / sizes, panels)
        _substitute(self._entries, panels, squares := np.zeros((len(panels), lanes)))
        return np.asarray(squares.ravel()[:count] * sizes**2)


@compiled
def _pack_factor(upper: Array, order: int, entries: Array) -> None:
    for left in range(0, order, _GROUP):
        for i in range(left, order):
            top = i - i % _GROUP
            at = top * (top + _GROUP) // 2 + i - top
            for k in range(left, left + _GROUP if left < top else i + 1):
                entries[np.uintp(at + k * _GROUP)] = upper[k, i] if i < len(upper) else k == i


@compiled
def _pack_columns(columns: Array, factors: Array, panels: Array) -> None:
    """A panel holds as many columns as make each of its rows one vector."""
    lanes = lane_count(zeros(panels, _VECTOR_BYTES))
    for top in range(0, len(columns), _TILE_ROWS):
        for p in range(len(panels)):
            first, count = np.uintp(p * lanes), np.uintp(min(lanes, len(factors) - p * lanes))
            for i in range(top, min(top + _TILE_ROWS, len(columns))):
                for j in range(count):
                    panels[p, i, j] = columns[i, first + j] * factors[first + j] + FLOAT32_FLOOR


@compiled
def _substitute(entries: Array, panels: Array, squares: Array) -> None:
    """Forward substitution, in place. It adds the squares of the solution to `squares`."""
    none, order = zeros(panels, _VECTOR_BYTES), panels.shape[1]
    lanes = lane_count(none)
    for top in range(0, order, _TILE_ROWS):
        bottom = min(top + _TILE_ROWS, order)
        for left in range(0, bottom, _TILE_COLUMNS):
            right = left + _TILE_COLUMNS
            for p in range(len(panels)):
                base = p * order * lanes
                for i in range(max(top, left), bottom, _GROUP):
                    at, group = base + i * lanes, i * (i + _GROUP) // 2
                    w0, w1 = load(none, panels, at), load(none, panels, at + lanes)
                    w2, w3 = load(none, panels, at + 2 * lanes), load(none, panels, at + 3 * lanes)
                    w4, w5 = load(none, panels, at + 4 * lanes), load(none, panels, at + 5 * lanes)
                    for k in range(left, min(right, i)):
                        solved, column = load(none, panels, base + k * lanes), group + k * _GROUP
                        w0 = w0 - solved * broadcast(none, entries, column)
                        w1 = w1 - solved * broadcast(none, entries, column + 1)
                        w2 = w2 - solved * broadcast(none, entries, column + 2)
                        w3 = w3 - solved * broadcast(none, entries, column + 3)
                        w4 = w4 - solved * broadcast(none, entries, column + 4)
                        w5 = w5 - solved * broadcast(none, entries, column + 5)
                    for r, w in enumerate((w0, w1, w2, w3, w4, w5)):
                        store(panels, at + r * lanes, w)
                    # The group's rows are finished one by one, once the tile reaches the diagonal.
                    for r in range(_GROUP if i < right else 0):
                        w, row = load(none, panels, at + r * lanes), group + i * _GROUP + r
                        for k in range(r):
                            w = w - load(none, panels, at + k * lanes) * entries[row + k * _GROUP]
                        store(panels, at + r * lanes, w / entries[row + r * _GROUP])
                        for lane in range(lanes):
                            squares[p, lane] += np.float64(panels[p, i + r, lane]) ** 2
