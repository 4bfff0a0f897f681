"""The two-layer ReLU network of equation 1."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import integer, matrix
from eigenfit._backend.resources import Resources
from eigenfit._backend.threads import spans
from eigenfit._gdp.bitmasks import activate, pair_sums
from eigenfit._types import Array

_NEURON_BLOCK = 8192  # even, so that no pair is split


def paired_width(width: Any, *, also: str = "") -> int:
    """Return a user's width, after checking that it is an even integer."""
    if integer("width", width, 2, also=also) % 2:
        raise ValueError(
            f"width must be even, since the neurons start in pairs; {width} is odd. "
            f"Use {width + 1}."
        )
    return int(width)


@dataclass(frozen=True)
class Network:
    """√m f(x) = Σ signs · max(weights·x, 0) + Σ augmented_weights · 1{initial_weights·x ≥ 0}.

    Neurons 2k and 2k + 1 start with equal weights and opposite signs, so f starts at zero.
    """

    initial_weights: Array
    weights: Array
    signs: Array
    augmented_weights: Array
    augmented: bool = True  # if not, `augmented_weights` is no parameter, and stays zero

    @classmethod
    def symmetric(
        cls, pair_weights: Array, rng: np.random.Generator, *, augmented: bool = True
    ) -> "Network":
        """Return an untrained network, with two neurons of opposite signs for each given row."""
        weights, dtype = np.repeat(pair_weights, 2, axis=0), pair_weights.dtype
        signs = np.outer(rng.choice([-1, 1], len(pair_weights)), [-1, 1]).ravel().astype(dtype)
        return cls(weights, weights.copy(), signs, np.zeros(len(weights), dtype), augmented)

    @property
    def width(self) -> int:
        return len(self.signs)

    def __call__(self, X: ArrayLike) -> Array:
        """Return f at each row."""
        X = self._rows("X", X)
        sums = np.zeros(len(X))
        for neurons in spans(self.width, _NEURON_BLOCK):
            augmented = self.pair_weights(neurons), self.pair_outputs(neurons)
            sums += pair_sums(X, self.weights[neurons], self.signs[neurons], *augmented)
        return sums / math.sqrt(self.width)

    def kernel(self, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
        """Return the empirical NTK at the current weights: ∇f(x)·∇f(y), over what is trained."""
        X = self._rows("X", X)
        Y, resources = X if Y is None else self._rows("Y", Y), Resources.of(None)
        purpose = f"The kernel of {len(X):,} by {len(Y):,} rows"
        resources.require(3 * len(X) * len(Y), purpose, "Pass fewer rows at a time")
        kernel = _share_active(self.weights, X, Y) * (X @ Y.T)
        if self.augmented:
            kernel += _share_active(self.pair_weights(), X, Y)
        return np.asarray(kernel)

    def pair_weights(self, neurons: slice = slice(None)) -> Array:
        """Return the initial weights once for each pair, which has one augmented feature."""
        return np.ascontiguousarray(self.initial_weights[neurons][::2])

    def pair_outputs(self, neurons: slice = slice(None)) -> Array:
        """Return the total weight on each pair's augmented feature."""
        return np.asarray(
            self.augmented_weights[neurons][::2] + self.augmented_weights[neurons][1::2]
        )

    def moved(self, gradient: "Gradient", step: float) -> "Network":
        """Return the network after a step of this size against the gradient."""
        weights = -step * gradient.weights
        weights += self.weights
        augmented_weights = self.augmented_weights - step * np.repeat(gradient.pairs, 2)
        return replace(self, weights=weights, augmented_weights=augmented_weights)

    def _rows(self, name: str, X: ArrayLike) -> Array:
        X, d = matrix(name, X), self.weights.shape[1]
        if X.shape[1] != d:
            raise ValueError(
                f"The network takes {d} coordinates, but {name} has {X.shape[1]}. If the model was "
                f"fitted to a table, pass model.to_sphere({name})."
            )
        return np.ascontiguousarray(X, dtype=self.weights.dtype)


@dataclass(frozen=True)
class NetworkFunction:
    """A network as a fitted function, whose outputs are in units of the standardised target."""

    network: Network
    target_spread: float = 1.0  # of the target that the network was trained on

    @property
    def size(self) -> int:
        return min(self.network.width, _NEURON_BLOCK) // 16  # its activations are bits

    def __call__(self, X: Array) -> Array:
        return self.network(X)[:, None] / self.target_spread


@dataclass(frozen=True)
class Gradient:
    weights: Array
    pairs: Array  # with respect to either augmented weight of each pair

    def __add__(self, other: "Gradient") -> "Gradient":
        return Gradient(self.weights + other.weights, self.pairs + other.pairs)

    @property
    def squared_norm(self) -> float:
        return float(np.vdot(self.weights, self.weights) + 2 * np.vdot(self.pairs, self.pairs))


def activation_pattern(packed: Array, others: Array) -> Array:
    """Return the bits 1{packed[i]·others[j] ≥ 0}, packed along i for `masked_sums` to sum over."""
    return activate(packed, others, np.zeros(len(others), others.dtype))[1]


def _share_active(weights: Array, X: Array, Y: Array) -> Array:
    """Return the share of the neurons that are active at both x and y, for every pair of rows."""
    counts = np.zeros((len(X), len(Y)))
    for neurons in spans(len(weights), 512):
        left = (X @ weights[neurons].T >= 0).astype(np.float32)  # holds such counts exactly
        right = left if Y is X else (Y @ weights[neurons].T >= 0).astype(np.float32)
        counts += left @ right.T
    return counts / len(weights)
