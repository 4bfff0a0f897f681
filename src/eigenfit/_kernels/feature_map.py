"""Independent random functions φ with E[φ(x) φ(y)] = k(x, y)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from eigenfit._backend.basis import Basis
from eigenfit._backend.elementary import cosine_of_turns
from eigenfit._backend.jit import compiled
from eigenfit._backend.threads import thread_each, tiles
from eigenfit._kernels.transforms import Transform, transformed
from eigenfit._types import Array


@dataclass(frozen=True)
class FeatureMap(Basis):
    """A basis of random features, each multiplied by `scale`.

    "cosine": √2 cos 2π(w·x + b).  "relu": √2 max(w·x + b, 0).  "gated": 1{g·x ≥ 0} (w·x + b).
    """

    activation: Literal["cosine", "relu", "gated"]
    affine: Array  # rows (w, b)
    gates: Array  # rows g, with no columns unless gated
    scale: float
    transforms: tuple[Transform, ...] = ()  # of x, in order
    weights: Array | None = None  # a further factor for each, if drawn by importance sampling

    @classmethod
    def fourier(cls, frequencies: Array, rng: np.random.Generator) -> "FeatureMap":
        """Return random Fourier features, from draws of a kernel's spectral density."""
        count = len(frequencies)
        affine = np.column_stack([frequencies / (2 * math.pi), rng.random(count)])
        return cls("cosine", affine, np.empty((count, 0)), 1 / math.sqrt(count))

    @classmethod
    def joined(cls, draws: Sequence["FeatureMap"]) -> "FeatureMap":
        affine, gates = np.vstack([d.affine for d in draws]), np.vstack([d.gates for d in draws])
        weighted = [d.weights for d in draws if d.weights is not None]
        weights = np.concatenate(weighted) if weighted else None
        return replace(draws[0], affine=affine, gates=gates, weights=weights)

    @property
    def size(self) -> int:
        return len(self.affine)

    def __getitem__(self, features: slice | Array) -> "FeatureMap":
        weights = None if self.weights is None else self.weights[features]
        return replace(
            self, affine=self.affine[features], gates=self.gates[features], weights=weights
        )

    def fill(self, X: Array, out: Array) -> None:
        columns = np.vstack([transformed(X, self.transforms).T, np.ones(len(X))])

        def fill_tile(part: slice) -> None:
            tile = np.matmul(self.affine[part], columns, out=out[part])
            if self.activation == "gated":
                _gate(tile, (self.gates[part] @ columns[:-1]).reshape(tile.shape), self.scale)
            elif self.activation == "relu":
                _gate(tile, tile.copy(), math.sqrt(2) * self.scale)
            else:
                _cosine(tile.reshape(-1), math.sqrt(2) * self.scale)
            if self.weights is not None:
                tile *= self.weights[part, None]

        thread_each(fill_tile, tiles(self.size, len(X)))


@compiled
def _cosine(turns: Array, scale: float) -> None:
    for i in range(turns.size):
        turns[i] = scale * cosine_of_turns(turns[i])


@compiled
def _gate(values: Array, gates: Array, scale: float) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            values[i, j] = scale * values[i, j] if gates[i, j] >= 0 else 0.0
