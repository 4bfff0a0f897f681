"""The ReLU network's passes, with its activation pattern kept as bits.

`activate` is the forward pass, and records which neurons fire on which rows: one bit where an
array of floats would take 32 or 64. `masked_sums` multiplies that pattern by any matrix. It
tabulates the 256 subset sums of eight rows at a time, so that one vector addition does the work of
eight multiply-adds (the "four Russians" method).
"""

import numpy as np

from eigenfit._backend.jit import compiled, inlined
from eigenfit._backend.simd import (
    add,
    add_scaled,
    full,
    load,
    positive_part,
    sign_bits,
    store,
    times_sign,
    zeros,
)
from eigenfit._types import Array

WORD = 32  # rows to a word of the pattern
_ROW_BYTES = 128  # of the rows that go forward together; two neurons' sums then fill the registers
_PAIR_BYTES = 64  # the same for a prediction, which keeps three sums
_COLUMN_BYTES = 32  # of the columns that are summed together; their tables then fill the L1 cache
_MAX_FUSED_BYTES = 1024  # for longer rows, BLAS tiles are faster
_TILE = 512


def activate(X: Array, weights: Array, signs: Array) -> tuple[Array, Array]:
    """Return Σ_r signs[r] · max(weights[r] · x, 0) for each row x, and the activation pattern.

    Bit j of `pattern[k, r]` says whether weights[r] · X[32k + j] ≥ 0.
    """
    (n, d), m = X.shape, len(weights)
    if (
        weights.shape != (m, d)
        or signs.shape != (m,)
        or not X.dtype == weights.dtype == signs.dtype
    ):
        raise ValueError("The network's weights do not match the rows.")
    if m % 2:  # the loops take two neurons at a time
        weights, signs = np.pad(weights, ((0, 1), (0, 0))), np.pad(signs, (0, 1))
    words = -(-n // WORD)
    outputs, pattern = np.zeros(words * WORD, X.dtype), np.zeros((words, len(signs)), np.uint32)
    forward = _fused_forward if d * X.itemsize <= _MAX_FUSED_BYTES else _tiled_forward
    forward(X, weights, signs, outputs, pattern)
    return outputs[:n], np.ascontiguousarray(pattern[:, :m])


def pair_sums(X: Array, weights: Array, signs: Array, initial: Array, heights: Array) -> Array:
    """Return Σ_r signs[r] · max(weights[r] · x, 0) + Σ_k heights[k] · 1{initial[k] · x ≥ 0}.

    This is a prediction in one pass, which records no pattern. There is one k for every two r.
    """
    (n, d), pairs = X.shape, len(heights)
    shapes = weights.shape, signs.shape, initial.shape
    if shapes != ((2 * pairs, d), (2 * pairs,), (pairs, d)):
        raise ValueError("The network's weights do not match the rows.")
    outputs = np.zeros(n + WORD, X.dtype)
    _pair_sums(X, weights, signs, initial, heights / 2, outputs)
    return np.asarray(outputs[:n] + heights.sum() / 2)  # a step is a half, plus or minus a half


def masked_sums(pattern: Array, values: Array) -> Array:
    """Return each neuron's sum of the rows of `values` where it is active: (neurons, columns)."""
    m, (n, columns), lanes = pattern.shape[1], values.shape, _COLUMN_BYTES // values.itemsize
    if len(pattern) != -(-n // WORD):
        raise ValueError("The activation pattern does not match the rows.")
    padded = np.zeros((len(pattern) * WORD, -(-columns // lanes) * lanes), values.dtype)
    padded[:n, :columns] = values
    sums = np.empty((m, padded.shape[1]), values.dtype)
    _masked_sums(pattern, padded, sums)
    return sums[:, :columns]


@inlined
def _lanes(array: Array, n_bytes: int) -> int:
    """Return how many elements fill a vector. Unlike `itemsize`, this compiles to a constant."""
    return 8 * n_bytes // np.finfo(array.dtype).bits


@inlined
def _transpose(rows: Array, columns: Array) -> None:
    """Copy as many of the first rows as there is room for."""
    for j in range(min(len(rows), columns.shape[1])):
        for k in range(len(columns)):
            columns[k, j] = rows[j, k]


@compiled
def _fused_forward(X: Array, weights: Array, signs: Array, outputs: Array, pattern: Array) -> None:
    """Fill `outputs` and `pattern`, taking two neurons and one vector of rows at a time."""
    (n, d), lanes = X.shape, _lanes(X, _ROW_BYTES)
    zero, columns = zeros(X, _ROW_BYTES), np.zeros((d, lanes), X.dtype)
    for start in range(0, n, lanes):
        _transpose(X[start:], columns)
        words, shift, every, total = pattern[start // WORD], start % WORD, (1 << lanes) - 1, zero
        for pair in range(len(weights) // 2):
            r, s = np.uint64(2 * pair), np.uint64(2 * pair + 1)  # unsigned indices cannot wrap
            first = second = zero
            for k in range(d):
                x = load(zero, columns, k * lanes)
                first = add_scaled(first, x, weights[r, k])
                second = add_scaled(second, x, weights[s, k])
            words[r] |= (sign_bits(first) ^ every) << shift
            words[s] |= (sign_bits(second) ^ every) << shift
            total = add_scaled(total, positive_part(first), signs[r])
            total = add_scaled(total, positive_part(second), signs[s])
        store(outputs, start, total)


@compiled
def _pair_sums(
    X: Array, weights: Array, signs: Array, initial: Array, halves: Array, outputs: Array
) -> None:
    (n, d), lanes = X.shape, _lanes(X, _PAIR_BYTES)
    zero, columns = zeros(X, _PAIR_BYTES), np.zeros((d, lanes), X.dtype)
    for start in range(0, n, lanes):
        _transpose(X[start:], columns)
        total = zero
        for pair in range(len(initial)):
            r, s = np.uint64(2 * pair), np.uint64(2 * pair + 1)
            first = second = gate = zero
            for k in range(d):
                x = load(zero, columns, k * lanes)
                first = add_scaled(first, x, weights[r, k])
                second = add_scaled(second, x, weights[s, k])
                gate = add_scaled(gate, x, initial[pair, k])
            terms = add_scaled(zero, positive_part(first), signs[r])
            terms = add_scaled(terms, positive_part(second), signs[s])
            total = add(total, add(terms, times_sign(full(zero, halves[pair]), gate)))
        store(outputs, start, total)


@compiled
def _tiled_forward(X: Array, weights: Array, signs: Array, outputs: Array, pattern: Array) -> None:
    """Do what `_fused_forward` does, with the inner products from BLAS."""
    lanes, zero = _lanes(X, _ROW_BYTES), zeros(X, _ROW_BYTES)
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
    (n, columns), m, lanes = values.shape, len(sums), _lanes(values, _COLUMN_BYTES)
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
