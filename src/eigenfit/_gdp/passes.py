"""Equation 8: forward and backward passes over the rows, with no n × m array of floats."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from eigenfit._backend.rows import Block
from eigenfit._backend.threads import thread_count
from eigenfit._gdp.bitmasks import WORD, activate, masked_sums
from eigenfit._gdp.descent import Objective, State
from eigenfit._gdp.network import Gradient, Network, activation_pattern
from eigenfit._gdp.projection import Subspace
from eigenfit._gdp.sphere_data import SphereData, Total, sum_blocks
from eigenfit._gdp.switches import find_switches, has_few_switches, least_margins
from eigenfit._solvers.spectrum import Spectrum
from eigenfit._types import Array

_MIN_THREADED = 2**20  # row-neuron pairs; fewer are not worth waking a thread
_AMPLE_BLOCK = 1024  # rows; enough that a block's fixed cost for each neuron is negligible


class Passes:
    """The forward and backward passes of one network over blocks of the training rows.

    Activation patterns are kept between passes if there is room for their bits. While the neurons
    stay near their start, a pass uses the initial pattern and the few activations that switched.
    """

    def __init__(self, data: SphereData, start: Network, basis_size: int) -> None:
        resources, n = data.source.resources, data.rows.shape[0]
        self.rows, self.dtype, self.pairs = data.rows, start.weights.dtype, start.pair_weights()
        floats_per_row = start.width // 32 + 2 * data.d + basis_size
        ample = min(_AMPLE_BLOCK, resources.workers(16 * floats_per_row))
        threads = thread_count() if n * start.width >= _MIN_THREADED else 1
        self.block_rows = min(
            -(-n // threads), max(WORD, ample, resources.block_rows(floats_per_row))
        )
        self._keeps = resources.may_cache(n * start.width / 32)
        self._lists_margins = resources.may_cache(n * start.width / 16)
        self._patterns: dict[tuple[str, int], Array] = {}
        self._margins: dict[int, Array] = {}
        self._switches: dict[int, csr_array] = {}  # of the blocks whose last pass found them

    def sum(self, function: Callable[[Block], Total]) -> Total:
        """Return the sum of `function` over the blocks of rows."""
        return sum_blocks(self.rows, function, self.block_rows)

    def forward(self, network: Network, block: Block) -> Array:
        """Return f at each row of the block."""
        X = self._inputs(block)
        self._switches.pop(block.first_row, None)
        sums = self._sums_by_switches(network, block, X)
        if sums is None:
            sums = self._sums_by_neuron(network, block, X)
        return sums / math.sqrt(network.width)

    def backward(self, network: Network, block: Block, errors: Array) -> Gradient:
        """Return Σ_i errors_i ∇f(x_i), for the network of the last forward pass."""
        X, scaled = self._inputs(block), (errors / math.sqrt(network.width)).astype(self.dtype)
        for_weights, for_pairs = scaled[:, None] * X, scaled[:, None] * network.augmented
        if (switches := self._switches.get(block.first_row)) is None:
            sums = masked_sums(self._pattern("current", block, X, network.weights), for_weights)
            pairs = self.initial_sums(block, for_pairs)[:, 0]
        else:
            initial = self.initial_sums(block, np.hstack([for_weights, for_pairs]))
            sums, pairs = switches @ for_weights, initial[:, -1]
            sums += np.repeat(initial[:, :-1], 2, axis=0)
        return Gradient(sums * network.signs[:, None], pairs)

    def _sums_by_neuron(self, network: Network, block: Block, X: Array) -> Array:
        """Return √m f, by evaluating every neuron at every row."""
        sums, pattern = activate(X, network.weights, network.signs)
        if self._keeps:
            self._patterns["current", block.first_row] = pattern
        if not network.augmented:
            return sums.astype(np.float64)
        initial = self._pattern("initial, by row", block, self.pairs, X)
        steps = masked_sums(initial, network.pair_outputs()[:, None])[:, 0]
        return np.asarray(np.add(sums, steps, dtype=np.float64))

    def _sums_by_switches(self, network: Network, block: Block, X: Array) -> Array | None:
        """Return √m f as its linear part plus the switches, or None if the switches are many."""
        if not (self._lists_margins and has_few_switches(network)):
            return None
        if block.first_row not in self._margins:
            self._margins[block.first_row] = least_margins(self.pairs, X)
        initial = self._pattern("initial, by row", block, self.pairs, X)
        if (found := find_switches(network, X, self._margins[block.first_row], initial)) is None:
            return None
        sums, self._switches[block.first_row] = found
        slopes = network.signs[::2, None] * (network.weights[::2] - network.weights[1::2])
        linear = masked_sums(initial, np.column_stack([slopes, network.pair_outputs()]))
        return np.asarray(sums + np.einsum("ij,ij->i", linear[:, :-1], X) + linear[:, -1])

    def initial_sums(self, block: Block, values: Array) -> Array:
        """Return each pair's sum of `values` over the rows on which it was active at the start."""
        return masked_sums(self._pattern("initial", block, self._inputs(block), self.pairs), values)

    def _inputs(self, block: Block) -> Array:
        return np.ascontiguousarray(block.X, dtype=self.dtype)

    def _pattern(self, kind: str, block: Block, packed: Array, others: Array) -> Array:
        pattern = self._patterns.get((kind, block.first_row))
        if pattern is None:
            pattern = activation_pattern(packed, others)
            if self._keeps:
                self._patterns[kind, block.first_row] = pattern
        return pattern


def projected_objective(passes: Passes, subspace: Subspace, *, precondition: bool) -> Objective:
    """Return the objective ½ uᵀPu / n, where u is the residual."""
    metric = 1 / np.asarray(subspace.eigenvalues) if precondition else 1.0

    def evaluate(network: Network) -> State:
        def forward(block: Block) -> Array:
            u = passes.forward(network, block) - block.y[:, 0]
            return np.append(subspace.adjoint(u, block), block.weights @ u**2 / 2)

        def backward(block: Block) -> Gradient:
            return passes.backward(network, block, block.weights * subspace.apply(errors, block))

        sums = passes.sum(forward)
        c, errors = sums[:-1], metric * sums[:-1]
        gradient = partial(passes.sum, backward)
        return State(network, sums[-1], math.sqrt(c @ c), float(c @ errors) / 2, gradient)

    return evaluate


def plain_objective(passes: Passes) -> Objective:
    """Return the objective of equation 7, which is half the mean squared error."""

    def evaluate(network: Network) -> State:
        errors: dict[int, Array] = {}

        def forward(block: Block) -> float:
            u = passes.forward(network, block) - block.y[:, 0]
            errors[block.first_row] = block.weights * u
            return float(block.weights @ u**2 / 2)

        def backward(block: Block) -> Gradient:
            return passes.backward(network, block, errors[block.first_row])

        loss = passes.sum(forward)
        return State(network, loss, math.sqrt(2 * loss), loss, partial(passes.sum, backward))

    return evaluate


def compressed_kernel(passes: Passes, subspace: Subspace, *, augmented: bool) -> Spectrum:
    """Return the spectrum of QᵀWKWQ, where K is the network's own kernel at its start.

    That matrix is the Gram matrix of the gradients of the outputs along Q.
    """
    d = passes.pairs.shape[1]

    def gradients(k: int, block: Block) -> Array:
        """Return the gradients in each pair's k-th weight; k = d is the augmented weight."""
        factors = block.weights * (block.X[:, k] if k < d else 1.0)
        return passes.initial_sums(block, factors[:, None] * subspace.at(block))

    compressed = np.zeros((subspace.rank, subspace.rank))
    for k in range(d + augmented):
        sums = passes.sum(partial(gradients, k))
        compressed += sums.T @ sums / len(passes.pairs)
    return Spectrum.of(compressed, 1)
