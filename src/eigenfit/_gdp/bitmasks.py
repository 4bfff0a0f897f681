"""The ReLU network's passes, with its activation pattern kept as bits.

`activate` is the forward pass, and records which neurons fire on which rows: one bit where an
array of floats would take 32 or 64. `masked_sums` multiplies that pattern by any matrix. It
tabulates the 256 subset sums of eight rows at a time, so that one vector addition does the work of
eight multiply-adds (the "four Russians" method).
"""

import numpy as np

from eigenfit._backend.jit import compiled
from eigenfit._backend.simd import add, add_scaled, load, positive_part, sign_bits, store, zeros
from eigenfit._types import Array

WORD = 32  # rows to a word of the pattern
_ROW_BYTES = 128  # of the rows that go forward together; two neurons' sums then fill the registers
_COLUMN_BYTES = 32  # of the columns that are summed together; their tables then fill the L1 cache
_MAX_FUSED_BYTES = 1024  # for longer rows, BLAS tiles are faster
_TILE = 512


def activate(X: Array, weights: Array, signs: Array) -> tuple[Array, Array]:
    """Return Σ_r signs[r] · max(weights[r] · x, 0) for each row x, and the pattern.

    Bit j of `pattern[k, r]` says whether weights[r] · X[32k + j] ≥ 0.
    """
    (n, d), m = X.shape, len(weights)
    if (
        weights.shape != (m, d)
        or signs.shape != (m,)
        or not X.dtype == weights.dtype == signs.dtype
    ):
        raise ValueError("The network's weights do not match the rows.")
    words = -(-n // WORD)
    outputs, pattern = np.zeros(words * WORD, X.dtype), np.zeros((words, m), np.uint32)
    forward = _fused_forward if d * X.itemsize <= _MAX_FUSED_BYTES else _tiled_forward
    forward(X, weights, signs, outputs, pattern)
    return outputs[:n], pattern


def masked_sums(pattern: Array, values: Array) -> Array:
    """For each neuron, sum the rows of `values` on which it fires: (neurons, columns)."""
    m, (n, columns), lanes = pattern.shape[1], values.shape, _COLUMN_BYTES // values.itemsize
    if len(pattern) != -(-n // WORD):
        raise ValueError("The activation pattern does not match the rows.")
    padded = np.zeros((len(pattern) * WORD, -(-columns // lanes) * lanes), values.dtype)
    padded[:n, :columns] = values
    sums = np.empty((m, padded.shape[1]), values.dtype)
    _masked_sums(pattern, padded, sums)
    return sums[:, :columns]


@compiled
def _fused_forward(X: Array, weights: Array, signs: Array, outputs: Array, pattern: Array) -> None:
    (n, d), m, lanes = X.shape, len(weights), _ROW_BYTES // X.itemsize
    zero, columns = zeros(X, _ROW_BYTES), np.zeros((d, lanes), X.dtype)
    for start in range(0, n, lanes):
        for j in range(min(lanes, n - start)):
            for k in range(d):
                columns[k, j] = X[start + j, k]
        words, shift, every, total = pattern[start // WORD], start % WORD, (1 << lanes) - 1, zero
        for r in range(0, m, 2):
            s = min(r + 1, m - 1)
            first = second = zero
            for k in range(d):
                x = load(zero, columns, k * lanes)
                first, second = (
                    add_scaled(first, x, weights[r, k]),
                    add_scaled(second, x, weights[s, k]),
                )
            words[r] |= (sign_bits(first) ^ every) << shift
            words[s] |= (sign_bits(second) ^ every) << shift
            total = add_scaled(total, positive_part(first), signs[r])
            total = add_scaled(total, positive_part(second), signs[s] if s > r else 0)
        store(outputs, start, total)


@compiled
def _tiled_forward(X: Array, weights: Array, signs: Array, outputs: Array, pattern: Array) -> None:
    lanes, zero = _ROW_BYTES // X.itemsize, zeros(X, _ROW_BYTES)
    rows = np.zeros((_TILE, X.shape[1]), X.dtype)
    for start in range(0, len(X), _TILE):
        count = min(_TILE, len(X) - start)
        rows[:count] = X[start : start + count]
        for first in range(0, len(weights), _TILE):
            tile = weights[first : first + _TILE] @ rows.T
            for j in range(0, count, lanes):
                words, total = pattern[(start + j) // WORD, first:], load(zero, outputs, start + j)
                for r in range(len(tile)):
                    z = add(zero, load(zero, tile, r * _TILE + j))  # adding zero turns −0 into 0
                    words[r] |= (sign_bits(z) ^ ((1 << lanes) - 1)) << j % WORD
                    total = add_scaled(total, positive_part(z), signs[first + r])
                store(outputs, start + j, total)


@compiled
def _masked_sums(pattern: Array, values: Array, sums: Array) -> None:
    (n, columns), m, lanes = values.shape, len(sums), _COLUMN_BYTES // values.itemsize
    zero, tables = zeros(values, _COLUMN_BYTES), np.zeros((4, 256, lanes), values.dtype)
    for first in range(0, columns, lanes):
        totals = np.zeros((m, lanes), values.dtype)
        for word in range(n // WORD):
            for j in range(WORD):
                row = load(zero, values, (word * WORD + j) * columns + first)
                table, bit = 256 * (j // 8), 1 << (j % 8)
                for subset in range(table, table + bit):
                    store(
                        tables, (subset + bit) * lanes, add(row, load(zero, tables, subset * lanes))
                    )
            words = pattern[word]
            for r in range(m):
                total = load(zero, totals, r * lanes)
                bits = np.int64(words[r])
                for byte in range(4):
                    entry = 256 * byte + (bits >> 8 * byte & 255)
                    total = add(total, load(zero, tables, entry * lanes))
                store(totals, r * lanes, total)
        for r in range(m):
            store(sums, r * columns + first, load(zero, totals, r * lanes))
