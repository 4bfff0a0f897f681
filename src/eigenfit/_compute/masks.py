"""The ReLU network's passes, with its activation pattern kept as bits.

`activate` is the forward pass, and records which neurons fire on which rows: one bit where an
array of floats would take 32 or 64. `masked_sums` multiplies that pattern by any matrix. It
tabulates the 256 subset sums of eight rows at a time, so that one vector addition does the work of
eight multiply-adds (the "four Russians" method).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from eigenfit._compute.jit import compiled, compiled_sum
from eigenfit._compute.threads import spans, thread_count, thread_each
from eigenfit._types import Array

WORD = 32  # rows to a word of the pattern
_LANES = 8  # columns summed at a time
_MAX_UNROLLED = 24  # past this many coordinates, BLAS tiles are faster
_L1_BYTES = 20_000
_TILE = 256
_MIN_THREADED = 2**20  # row-neuron pairs; less is not worth a hand-over


def activate(X: Array, weights: Array, signs: Array) -> tuple[Array, Array]:
    """Return Σ_r signs[r] · max(weights[r] · x, 0) for each row x, and the pattern.

    Bit j of `pattern[k, r]` says whether weights[r] · X[32k + j] ≥ 0.
    """
    (n, d), m = X.shape, len(weights)
    if weights.shape != (m, d) or signs.shape != (m,):
        raise ValueError("The network's weights do not match the rows.")
    outputs = np.zeros(n)
    pattern = np.zeros((-(-n // WORD), m), dtype=np.uint32)
    tile = max(WORD, _L1_BYTES // (d * X.itemsize) // WORD * WORD) if d <= _MAX_UNROLLED else _TILE
    tiles = [(part, np.ascontiguousarray(weights[part].T)) for part in spans(m, tile)]

    def run(rows: slice) -> None:
        words = pattern[rows.start // WORD :]
        for part, columns in tiles:
            if d <= _MAX_UNROLLED:
                _fused_forward(
                    X[rows], columns, signs[part], outputs[rows], words, part.start, (0,) * d
                )
            else:
                _tiled_forward(X[rows], columns, signs[part], outputs[rows], words, part.start)

    thread_each(run, _shares(n, m, WORD))
    return outputs, pattern


def masked_sums(pattern: Array, values: Array) -> Array:
    """For each neuron, sum the rows of `values` on which it fires: (neurons, columns)."""
    m, columns = pattern.shape[1], values.shape[1]
    if len(pattern) != -(-len(values) // WORD):
        raise ValueError("The activation pattern does not match the rows.")
    shares = _shares(len(values), m * -(-columns // _LANES), WORD)
    sums = np.zeros((len(shares), -(-columns // _LANES), m, _LANES), dtype=values.dtype)

    def run(index: int) -> None:
        rows = shares[index]
        _add_masked_sums(pattern[rows.start // WORD :], values[rows], sums[index])

    thread_each(run, range(len(shares)))
    return np.asarray(sums.sum(axis=0).transpose(1, 0, 2).reshape(m, -1)[:, :columns])


def _shares(n: int, work_per_row: int, multiple: int) -> list[slice]:
    threads = thread_count() if n * work_per_row >= _MIN_THREADED else 1
    return spans(n, -(-n // (threads * multiple)) * multiple)


@compiled_sum
def _fused_forward(
    X: Array,
    columns: Array,
    signs: Array,
    outputs: Array,
    pattern: Array,
    first: int,
    unroll: tuple[int, ...],
) -> None:
    d = len(unroll)  # a tuple's length is known when compiling, so the loop over d unrolls
    zero = X.dtype.type(0)
    for i in range(len(X)):
        x, words = X[i], pattern[i // WORD, first:]
        bit, total = np.uint32(1 << (i % WORD)), zero
        for r in range(columns.shape[1]):
            z = x[0] * columns[0, r]
            for k in range(1, d):
                z += x[k] * columns[k, r]
            total += signs[r] * (z if z >= zero else zero)
            words[r] |= bit if z >= zero else np.uint32(0)
        outputs[i] += total


@compiled_sum
def _tiled_forward(
    X: Array, columns: Array, signs: Array, outputs: Array, pattern: Array, first: int
) -> None:
    zero = X.dtype.type(0)
    for start in range(0, len(X), _TILE):
        tile = X[start : start + _TILE] @ columns
        for i in range(start, start + len(tile)):
            z, words = tile[i - start], pattern[i // WORD, first:]
            bit, total = np.uint32(1 << (i % WORD)), zero
            for r in range(z.size):
                total += signs[r] * (z[r] if z[r] >= zero else zero)
                words[r] |= bit if z[r] >= zero else np.uint32(0)
            outputs[i] += total


@compiled
def _add_masked_sums(pattern: Array, values: Array, sums: Array) -> None:
    n, columns = values.shape
    tables = np.zeros((4 * 256, _LANES), dtype=values.dtype)  # one for each byte of a word
    for group in range(len(sums)):
        first, total = group * _LANES, sums[group]
        for word in range(-(-n // WORD)):
            for j in range(WORD):
                row, table, bit = word * WORD + j, 256 * (j // 8), 1 << (j % 8)
                for lane in range(_LANES):
                    inside = row < n and first + lane < columns
                    tables[table + bit, lane] = values[row, first + lane] if inside else 0
                for subset in range(1, bit):
                    _add_rows(
                        tables, table + bit + subset, tables, table + bit, tables, (table + subset,)
                    )
            words = pattern[word]
            for r in range(words.size):
                w = np.int64(words[r])
                entries = (w & 255, 256 + (w >> 8 & 255), 512 + (w >> 16 & 255), 768 + (w >> 24))
                _add_rows(total, r, total, r, tables, entries)


@intrinsic  # type: ignore[untyped-decorator]
def _add_rows(_: Any, out: Any, at: Any, base: Any, row: Any, table: Any, entries: Any) -> Any:
    """out[at] = base[row] + Σ table[entries], on rows of eight, as single vector operations.

    Numba does not vectorise a loop this short by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_value_type(out.dtype), _LANES)

        def address(position: int, index: Any) -> Any:
            array = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            )
            start = builder.gep(array.data, [builder.mul(index, index.type(_LANES))])
            return builder.bitcast(start, vector.as_pointer())

        total = builder.load(address(2, arguments[3]), align=4)
        for k in range(len(entries)):
            entry = address(4, builder.extract_value(arguments[5], k))
            total = builder.fadd(total, builder.load(entry, align=4))
        builder.store(total, address(0, arguments[1]), align=4)

    return types.void(out, at, base, row, table, entries), generate
