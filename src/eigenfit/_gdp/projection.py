"""The subspace of residuals that training may act on: the range of P = Q Qᵀ in equation 8."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._compute.basis import Basis, evaluate
from eigenfit._compute.resources import Resources
from eigenfit._compute.threads import spans, thread_map, thread_sum
from eigenfit._compute.tolerances import ORTHONORMAL_FROM_GRAM
from eigenfit._gdp.network import Passes, Sites
from eigenfit._kernels.kernel import KernelColumns
from eigenfit._kernels.profiles import PROFILES
from eigenfit._messages import Remedy
from eigenfit._solve.landmarks import Landmarks
from eigenfit._solve.spectrum import Spectrum
from eigenfit._solve.top import top_spectrum
from eigenfit._sphere.degrees import column_degrees, degree_within
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

NTK = PROFILES["ntk"]


@dataclass(frozen=True)
class Projection:
    """Q = (a basis at the rows) @ transform, with orthonormal columns. Q itself is not stored."""

    values: Callable[[slice], Array]  # the basis at some rows: (size, rows)
    blocks: list[slice]
    transform: Array
    # Those of QᵀKQ, where Q is made of the NTK's eigenvectors and so makes it diagonal.
    eigenvalues: Array | None = None
    # The columns that stand in for K, where the eigenvectors are those of its landmarks.
    landmarks: KernelColumns | None = None

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    def __getitem__(self, rows: slice) -> Array:
        """Some rows of Q."""
        return np.asarray(self.values(rows).T @ self.transform)

    def analyse(self, residuals: Array) -> Array:
        """Qᵀu."""
        sums = thread_sum(lambda rows: self.values(rows) @ residuals[rows], self.blocks)
        return np.asarray(sums @ self.transform)

    def synthesise(self, coordinates: Array) -> Array:
        """Qc."""
        weights = self.transform @ coordinates
        return np.concatenate(
            list(thread_map(lambda rows: weights @ self.values(rows), self.blocks))
        )

    def diagonalising(self, compressed: Spectrum, most: int) -> "Projection":
        """The same subspace, turned so that QᵀKQ is diagonal, and cut to its `most` strongest."""
        rank = min(compressed.rank, most)
        transform = self.transform @ compressed.eigenvectors[:, :rank]
        return replace(
            self, transform=transform, eigenvalues=compressed.eigenvalues[:rank], landmarks=None
        )


def eigenvector_projection(
    X: Array, rank: int, resources: Resources, tolerance: float
) -> Projection:
    """The paper's projection, onto the top eigenvectors of the NTK at the rows."""
    d = X.shape[1]
    spectrum = top_spectrum(
        NTK,
        X,
        rank,
        resources,
        guess=lambda: evaluate(Harmonics(d, degree_within(d, rank)), X).T,
        tolerance=tolerance,
        remedy=Remedy("use {} at a finite width", "projection='auto'"),
    )
    vectors = spectrum.eigenvectors[:, : spectrum.rank]
    eigenvalues = spectrum.eigenvalues[: spectrum.rank]
    return Projection(
        lambda rows: vectors[rows].T, [slice(0, len(X))], np.eye(spectrum.rank), eigenvalues
    )


def harmonic_projection(X: Sites, basis: Harmonics, resources: Resources) -> Projection:
    """Onto the harmonics at the rows, which needs no n × n matrix."""
    return _spanning(X, basis, resources)[0]


def landmark_projection(X: Sites, candidates: Array, rank: int, resources: Resources) -> Projection:
    """Onto the NTK's top eigenvectors as landmarks estimate them, at a cost linear in n."""
    landmarks = Landmarks.of(NTK, candidates)
    whitened, spectrum = _spanning(X, landmarks, resources, keep=False)
    rank = min(rank, whitened.rank)
    values, blocks = _values(X, landmarks.columns, resources, keep=True)
    transform = landmarks.unwhiten(whitened.transform[:, :rank])
    return Projection(values, blocks, transform, spectrum.eigenvalues[:rank], landmarks.columns)


def learnable_directions(d: int, rank: int, *, augmented: bool, to_convergence: bool) -> int:
    """The rank for a pseudo-inverse of QᵀKQ.

    Without the augmented feature, odd degrees from 3 have eigenvalues only by sampling error.
    A few steps leave them alone, but converging on them would ruin the fit.
    """
    if augmented or not to_convergence:
        return rank
    degree = degree_within(d, rank)
    degrees = np.append(column_degrees(d, degree), np.full(rank, degree + 1))[:rank]
    return int(np.count_nonzero((degrees < 3) | (degrees % 2 == 0)))


def network_kernel(projection: Projection, passes: Passes) -> Spectrum:
    """QᵀKQ for the network's own kernel at its start, which is the Gram matrix of its gradients."""
    d = passes.pairs.shape[1]

    def gradients(k: int, rows: slice) -> Array:
        """With respect to coordinate k of each pair's weights; k = d is the augmented weight."""
        return passes.initial_sums(
            rows, (passes.X[rows][:, k, None] if k < d else 1.0) * projection[rows]
        )

    compressed = np.zeros((projection.rank, projection.rank))
    for k in range(d + passes.augmented):
        sums = thread_sum(partial(gradients, k), passes.blocks)
        compressed += sums.T @ sums / len(passes.pairs)
    return Spectrum.of(compressed, len(passes.X))


def _spanning(
    X: Sites, basis: Basis, resources: Resources, *, keep: bool = True
) -> tuple[Projection, Spectrum]:
    values, blocks = _values(X, basis, resources, keep=keep)

    def gram(rows: slice) -> Array:
        block = values(rows)
        return np.asarray(block @ block.T)

    spectrum = Spectrum.of(
        thread_sum(gram, blocks, workers=resources.workers(4 * basis.size**2)), len(X)
    )
    kept = spectrum.eigenvalues > ORTHONORMAL_FROM_GRAM * spectrum.norm
    transform = spectrum.eigenvectors[:, kept] / np.sqrt(spectrum.eigenvalues[kept])
    return Projection(values, blocks, transform), spectrum


def _values(
    X: Sites, basis: Basis, resources: Resources, *, keep: bool
) -> tuple[Callable[[slice], Array], list[slice]]:
    blocks = spans(len(X), resources.block_rows(basis.size))
    if keep and resources.may_cache(len(X) * basis.size):
        values = evaluate(basis, X[: len(X)])
        return lambda rows: values[:, rows], blocks
    return lambda rows: evaluate(basis, X[rows]), blocks
