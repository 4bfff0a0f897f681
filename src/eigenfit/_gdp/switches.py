"""The few activations that have switched since the start, found without evaluating the rest.

A wide network's neurons barely move. On a unit row x, a neuron that has moved by δ can have
switched on or off only if its margin at the start, |w(0)·x|, is at most δ. So each pair of neurons
lists its rows of least margin once, and a pass checks only the head of that list. The result is
exact. Molecular dynamics uses neighbour lists in the same way.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from eigenfit._backend.jit import compiled_sum
from eigenfit._backend.threads import tiles
from eigenfit._gdp.bitmasks import WORD
from eigenfit._gdp.network import Network
from eigenfit._types import Array

_LISTED_SHARE = 1 / 8  # of the rows, for each pair
_MOST_DRIFT = 0.08  # past it, checking the lists is slower than evaluating every activation
_ROW_BITS = 0xFFFF  # a block has at most 2¹⁶ rows


def has_few_switches(network: Network) -> bool:
    """Return whether the neurons have moved, but little beside a typical margin."""
    start = network.initial_weights
    margin = np.linalg.norm(start) / math.sqrt(start.shape[1])
    return bool(0 < np.linalg.norm(network.weights - start) < _MOST_DRIFT * margin)


def least_margins(pair_weights: Array, X: Array) -> Array:
    """Return each pair's rows of least margin, in rising order, as 32-bit keys.

    A key is the margin as a float32, with the row's number in place of its 16 lowest bits. Such
    keys sort as the margins do, and understate them.
    """
    count, rows = math.ceil(_LISTED_SHARE * len(X)), np.arange(len(X), dtype=np.uint32)
    listed = np.empty((len(pair_weights), count), np.uint32)
    for pairs in tiles(len(pair_weights), len(X)):
        keys = np.abs(pair_weights[pairs] @ X.T, dtype=np.float32).view(np.uint32)
        keys &= ~np.uint32(_ROW_BITS)
        keys |= rows
        keys.partition(count - 1)
        listed[pairs] = np.sort(keys[:, :count])
    return listed


def find_switches(
    network: Network, X: Array, margins: Array, initial: Array
) -> tuple[Array, csr_array] | None:
    """Return what the switches add to √m f at each row, and the change in the activation pattern.

    The change is a sparse (neurons, rows) matrix of 1 and −1. `initial` is the pattern at the
    start, with a bit for each pair. The result is None if the switches are too many to hold.
    """
    moves = network.weights - network.initial_weights
    distances = np.sqrt(np.einsum("ij,ij->i", moves, moves), dtype=np.float32)
    limits = distances.view(np.uint32) | np.uint32(_ROW_BITS)
    room, outputs = margins.size + len(X), np.zeros(len(X))
    change = np.empty(room, X.dtype), np.empty(room, np.int32), np.zeros(len(limits) + 1, np.int32)
    if not _find(X, network.weights, network.signs, margins, limits, initial, outputs, *change):
        return None
    return outputs, csr_array(change, shape=(network.width, len(X)))


@compiled_sum
def _find(
    X: Array,
    weights: Array,
    signs: Array,
    margins: Array,
    limits: Array,
    initial: Array,
    outputs: Array,
    changes: Array,
    rows: Array,
    ends: Array,
) -> bool:
    (n, d), count = X.shape, 0
    for r in range(len(weights)):
        if count + n > len(rows):
            return False
        pair = r // 2
        is_listed = margins[pair, -1] > limits[r]  # if not, every row is checked
        for j in range(n):
            if is_listed and margins[pair, j] > limits[r]:
                break
            i = np.uint64(margins[pair, j] & _ROW_BITS if is_listed else j)
            z = 0.0
            for k in range(d):
                z += weights[r, k] * X[i, k]
            change = int(z >= 0) - (initial[pair // WORD, i] >> pair % WORD & 1)
            outputs[i] += signs[r] * change * z
            changes[count], rows[count] = change, i
            count += change != 0
        ends[r + 1] = count
    return True
