"""The subspace of residuals that training acts on: the range of P in equation 8."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.basis import Basis, evaluate, moments
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import Block, MappedRows, Rows
from eigenfit._compute.tolerances import ORTHONORMAL_FROM_GRAM
from eigenfit._gdp.rows import SphereData, sum_blocks
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.profiles import PROFILES, Profile
from eigenfit._messages import Remedy
from eigenfit._solve.landmarks import Landmarks
from eigenfit._solve.spectrum import Spectrum
from eigenfit._solve.top import top_spectrum
from eigenfit._sphere.degrees import column_degrees, degree_within
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

NTK = PROFILES["ntk"]


@dataclass(frozen=True)
class Tabulated(Basis):
    """Functions that are known only at the training rows, and take their positions for X."""

    values: Array  # (positions, size)

    @classmethod
    def at(cls, positions: Array, values: Array) -> "Tabulated":
        if len(positions) == positions[-1] + 1:
            return cls(values)
        table = np.zeros((positions[-1] + 1, values.shape[1]))
        table[positions] = values
        return cls(table)

    @property
    def size(self) -> int:
        return int(self.values.shape[1])

    def fill(self, X: Array, out: Array) -> None:
        out[:] = self.values[X].T

    def apply(self, coefficients: Array, X: Array) -> Array:
        return np.asarray(self.rows(X) @ coefficients)

    def adjoint(self, values: Array, X: Array) -> Array:
        return np.asarray(self.rows(X).T @ values)

    def rows(self, positions: Array) -> Array:
        is_run = (positions[1:] == positions[:-1] + 1).all()  # which needs no copy
        return self.values[slice(positions[0], positions[-1] + 1) if is_run else positions]


def _inputs(basis: Basis, block: Block) -> Array:
    return block.positions if isinstance(basis, Tabulated) else block.X


@dataclass(frozen=True)
class Subspace:
    """Q = (a basis at the rows) @ transform, with QᵀWQ = I for the rows' weights W."""

    basis: Basis
    transform: Array | None = None  # None is the identity
    eigenvalues: Array | None = None  # of QᵀWKWQ for the NTK, where Q makes that diagonal

    @property
    def rank(self) -> int:
        return self.basis.size if self.transform is None else int(self.transform.shape[1])

    def coefficients(self, coordinates: Array) -> Array:
        """Of the basis, for the function Qc."""
        return coordinates if self.transform is None else self.transform @ coordinates

    def at(self, block: Block) -> Array:
        """Some rows of Q."""
        if isinstance(self.basis, Tabulated):
            values = self.basis.rows(block.positions)
        else:
            values = evaluate(self.basis, block.X).T
        return values if self.transform is None else np.asarray(values @ self.transform)

    def apply(self, coordinates: Array, block: Block) -> Array:
        """Some rows of Qc."""
        return self.basis.apply(self.coefficients(coordinates), _inputs(self.basis, block))

    def adjoint(self, values: Array, block: Block) -> Array:
        """These rows' part of QᵀWu."""
        sums = self.basis.adjoint(block.weights * values, _inputs(self.basis, block))
        return sums if self.transform is None else np.asarray(sums @ self.transform)

    def diagonalising(self, compressed: Spectrum, most: int) -> "Subspace":
        """The same subspace along the eigenvectors of QᵀWKWQ, and cut to the `most` strongest."""
        rank = min(compressed.rank, most)
        transform = self.coefficients(compressed.eigenvectors[:, :rank])
        return Subspace(self.basis, transform, compressed.eigenvalues[:rank])

    def cached(self, data: SphereData) -> "Subspace":
        """With Q stored, if there is room."""
        resources, length = data.source.resources, data.source.rows.shape[0]
        if isinstance(self.basis, Tabulated) or not resources.may_cache(length * self.rank):
            return self
        table = np.zeros((length, self.rank))

        def store(block: Block) -> int:
            table[block.positions] = self.at(block)
            return len(block.X)

        sum_blocks(data.rows, store, resources.block_rows(self.basis.size))
        return Subspace(Tabulated(table), eigenvalues=self.eigenvalues)


def top_eigenpairs(
    kernel: Kernel,
    X: Array,
    weights: Array,
    rank: int,
    resources: Resources,
    tolerance: float,
    remedy: Remedy | str,
) -> Spectrum:
    """Those of √w K √w. For a kernel on the sphere, the search starts from the harmonics."""

    def guess() -> Array:
        d = X.shape[1]
        if isinstance(kernel, Profile) and kernel.is_angular and d > 1:
            return evaluate(Harmonics(d, degree_within(d, rank)), X).T
        return np.ones((len(X), 1))

    return top_spectrum(
        kernel, X, rank, resources, guess=guess, tolerance=tolerance, remedy=remedy, weights=weights
    )


def eigenvectors(data: SphereData, rank: int, tolerance: float) -> Subspace:
    """The paper's subspace: the top eigenvectors of the NTK at the rows."""
    X, _, weights, _, positions = data.gathered
    remedy = Remedy("use {} at a finite width", "projection='auto'")
    spectrum = top_eigenpairs(NTK, X, weights, rank, data.source.resources, tolerance, remedy)
    Q = spectrum.eigenvectors[:, : spectrum.rank] / np.sqrt(weights)[:, None]
    return Subspace(Tabulated.at(positions, Q), eigenvalues=spectrum.eigenvalues[: spectrum.rank])


def nystrom_eigenvectors(data: SphereData, rank: int, n_landmarks: int) -> Subspace:
    """The NTK's top eigenvectors as landmarks estimate them, at a cost linear in n."""
    landmarks = Landmarks.of(NTK, data.block_of(data.source.sample[:n_landmarks]).X)
    transform, eigenvalues = _whitening(landmarks, data.rows, data.source.resources)
    return Subspace(landmarks.columns, landmarks.unwhiten(transform[:, :rank]), eigenvalues[:rank])


def orthonormalised(basis: Basis, rows: Rows, resources: Resources) -> Subspace:
    """The span of a basis at the rows, which needs no n × n matrix."""
    inputs = MappedRows(rows, lambda block: block._replace(X=_inputs(basis, block)), rows.shape[1])
    return Subspace(basis, _whitening(basis, inputs, resources)[0])


def _whitening(basis: Basis, rows: Rows, resources: Resources) -> tuple[Array, Array]:
    """What makes a basis orthonormal, and the eigenvalues of its Gram matrix."""
    spectrum = Spectrum.of(moments(rows, basis, resources).matrix[: basis.size, : basis.size], 1)
    kept = spectrum.eigenvalues > ORTHONORMAL_FROM_GRAM * spectrum.norm
    e = spectrum.eigenvalues[kept]
    return spectrum.eigenvectors[:, kept] / np.sqrt(e), e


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
