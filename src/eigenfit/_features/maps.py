"""Independent random functions φ with E[φ(x) φ(y)] = k(x, y), one kind for each named kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._compute.elementary import cosine_of_turns
from eigenfit._compute.jit import compiled
from eigenfit._compute.threads import spans, thread_each
from eigenfit._kernels.kernel import Kernel
from eigenfit._types import Array

_TILE_FLOATS = 2**15


def _student(freedom: int) -> Callable[[np.random.Generator, tuple[int, int]], Array]:
    """Multivariate t: the spectral density of the Matérn kernel of order freedom / 2."""
    return lambda rng, shape: (
        rng.standard_normal(shape) * np.sqrt(freedom / rng.chisquare(freedom, (shape[0], 1)))
    )


_FREQUENCIES: dict[str, Callable[[np.random.Generator, tuple[int, int]], Array]] = {
    "rbf": lambda rng, shape: rng.standard_normal(shape),
    "matern52": _student(5),
    "laplace": _student(1),
    "laplace_l1": lambda rng, shape: rng.standard_cauchy(shape),
}


@dataclass(frozen=True)
class RandomFeatures:
    """A basis of random features, each multiplied by `scale`.

    Fourier: √2 cos(w·x + b). ReLU: √2 max(w·x, 0). NTK: 1{w·x ≥ 0} (v·x + b).
    """

    kernel: Kernel
    affine: Array  # rows (w, b) in turns for Fourier features, (w, 0) for ReLU, (v, b) for the NTK
    gates: Array  # rows w, for the NTK alone
    scale: float

    @classmethod
    def draw(cls, kernel: Kernel, d: int, count: int, rng: np.random.Generator) -> "RandomFeatures":
        """`count` features for rows of d columns, scaled by 1/√count."""
        d = kernel.embed(np.ones((1, d))).shape[1]
        gates = rng.standard_normal((count, d if kernel.name == "ntk" else 0))
        if kernel.is_angular:
            affine = rng.standard_normal((count, d + 1))
            affine[:, d] *= kernel.name == "ntk"
        else:
            frequencies = _FREQUENCIES[str(kernel.name)](rng, (count, d))
            affine = np.column_stack([frequencies / (2 * math.pi), rng.random(count)])
        return cls(kernel, affine, gates, 1 / math.sqrt(count))

    @classmethod
    def joined(cls, draws: Sequence["RandomFeatures"]) -> "RandomFeatures":
        affine, gates = np.vstack([d.affine for d in draws]), np.vstack([d.gates for d in draws])
        return replace(draws[0], affine=affine, gates=gates)

    @property
    def size(self) -> int:
        return len(self.affine)

    def __getitem__(self, features: slice | Array) -> "RandomFeatures":
        return replace(self, affine=self.affine[features], gates=self.gates[features])

    def fill(self, X: Array, out: Array) -> None:
        columns = np.vstack([self.kernel.embed(X).T, np.ones(len(X))])

        def fill_tile(part: slice) -> None:
            tile = np.matmul(self.affine[part], columns, out=out[part])
            if self.kernel.name == "ntk":
                _gate(tile, (self.gates[part] @ columns[:-1]).reshape(tile.shape), self.scale)
            elif self.kernel.name == "relu":
                _gate(tile, tile.copy(), math.sqrt(2) * self.scale)
            else:
                _cosine(tile.reshape(-1), math.sqrt(2) * self.scale)

        thread_each(fill_tile, spans(self.size, max(32, _TILE_FLOATS // max(len(X), 1))))


@compiled
def _cosine(turns: Array, scale: float) -> None:
    for i in range(turns.size):
        turns[i] = scale * cosine_of_turns(turns[i])


@compiled
def _gate(values: Array, gates: Array, scale: float) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            values[i, j] = scale * values[i, j] if gates[i, j] >= 0 else 0.0
