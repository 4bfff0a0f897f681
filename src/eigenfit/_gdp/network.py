"""The two-layer ReLU network of equation 1, and its passes over the training rows."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from eigenfit._compute.masks import WORD, activate, masked_sums
from eigenfit._compute.resources import Resources
from eigenfit._compute.threads import spans, thread_count, thread_each, thread_sum
from eigenfit._types import Array

_MIN_THREADED = 2**20  # row-neuron pairs; fewer are not worth waking a thread


class Sites(Protocol):
    """Unit rows that are read a block at a time. An array will do."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class Network:
    """√m f(x) = Σ signs · max(weights·x, 0) + Σ augmented_weights · 1{initial_weights·x ≥ 0}.

    Neurons 2k and 2k + 1 start with equal weights and opposite signs, so f starts at zero.
    """

    initial_weights: Array
    weights: Array
    signs: Array
    augmented_weights: Array

    @classmethod
    def symmetric(
        cls, width: int, d: int, scale: float, dtype: str, rng: np.random.Generator
    ) -> "Network":
        weights = np.repeat(scale * rng.standard_normal((width // 2, d)), 2, axis=0).astype(dtype)
        signs = np.outer(rng.choice([-1, 1], width // 2), [-1, 1]).ravel().astype(dtype)
        return cls(weights, weights.copy(), signs, np.zeros(width, dtype))

    @property
    def width(self) -> int:
        return len(self.signs)

    def __call__(self, X: Array) -> Array:
        passes = Passes(X, self, augmented=bool(self.augmented_weights.any()), resources=None)
        return passes.forward(self)

    def moved(self, gradient: "Gradient", step: float) -> "Network":
        return replace(
            self,
            weights=self.weights - step * gradient.weights,
            augmented_weights=self.augmented_weights - step * gradient.augmented_weights,
        )


@dataclass(frozen=True)
class NetworkFunction:
    """A network as a fitted function."""

    network: Network

    @property
    def size(self) -> int:
        return self.network.width // 16  # its activations are bits

    def __call__(self, X: Array) -> Array:
        return self.network(X)[:, None]


@dataclass(frozen=True)
class Gradient:
    weights: Array
    augmented_weights: Array

    def __add__(self, other: "Gradient") -> "Gradient":
        return Gradient(
            self.weights + other.weights, self.augmented_weights + other.augmented_weights
        )

    @property
    def squared_norm(self) -> float:
        return float(np.sum(self.weights**2) + np.sum(self.augmented_weights**2))


class Passes:
    """Forward and backward passes over fixed rows, with no n × m array of floats.

    Activation patterns are kept between passes if the budget has room for their bits, and are
    recomputed otherwise. The augmented feature is computed once for each pair of neurons.
    """

    def __init__(
        self, X: Sites, start: Network, *, augmented: bool, resources: Resources | None
    ) -> None:
        self.X, self.augmented, self.dtype = X, augmented, start.weights.dtype
        self.pairs = np.ascontiguousarray(start.initial_weights[::2])
        block_rows = len(X)
        if resources is not None:
            threads = thread_count() if len(X) * start.width >= _MIN_THREADED else 1
            floats_per_row = start.width // 32 + 2 * start.weights.shape[1]
            block_rows = min(-(-len(X) // threads), max(WORD, resources.block_rows(floats_per_row)))
        self.blocks = spans(len(X), block_rows)
        self.keeps = resources is not None and resources.may_cache(len(X) * start.width / 32)
        self._patterns: dict[tuple[str, int], Array] = {}

    def forward(self, network: Network) -> Array:
        outputs = np.empty(len(self.X))
        paired = (network.augmented_weights[::2] + network.augmented_weights[1::2])[:, None]

        def fill(rows: slice) -> None:
            X = self._rows(rows)
            outputs[rows], pattern = activate(X, network.weights, network.signs)
            if self.keeps:
                self._patterns["current", rows.start] = pattern
            if self.augmented:
                initial = self._pattern("by row", rows, self.pairs, X)
                outputs[rows] += masked_sums(initial, paired)[:, 0]

        thread_each(fill, self.blocks)
        return outputs / math.sqrt(network.width)

    def backward(self, network: Network, errors: Array) -> Gradient:
        """Σ_i errors_i ∇f(x_i), at the network that last went forward."""
        scaled = (errors / math.sqrt(network.width)).astype(self.dtype)[:, None]

        def of_block(rows: slice) -> Gradient:
            X, paired = self._rows(rows), np.zeros(len(self.pairs), self.dtype)
            sums = masked_sums(self._pattern("current", rows, X, network.weights), scaled[rows] * X)
            if self.augmented:
                paired = self.initial_sums(rows, scaled[rows])[:, 0]
            return Gradient(sums * network.signs[:, None], np.repeat(paired, 2))

        return thread_sum(of_block, self.blocks)

    def initial_sums(self, rows: slice, values: Array) -> Array:
        """For each pair of neurons, the sum of `values` over the rows that it first fired on."""
        return masked_sums(self._pattern("initial", rows, self._rows(rows), self.pairs), values)

    def _rows(self, rows: slice) -> Array:
        return np.ascontiguousarray(self.X[rows], dtype=self.dtype)

    def _pattern(self, kind: str, rows: slice, packed: Array, others: Array) -> Array:
        pattern = self._patterns.get((kind, rows.start))
        if pattern is None:
            _, pattern = activate(packed, others, np.zeros(len(others), self.dtype))
            if self.keeps:
                self._patterns[kind, rows.start] = pattern
        return pattern
