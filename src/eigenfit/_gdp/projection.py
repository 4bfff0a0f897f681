"""P in equation 8: the subspace of residuals that training acts on, and the ways to find it.

A `Subspace` is evaluated a block of rows at a time. A `Projection`, which users see, is stored.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import choice, finite, integer, matrix
from eigenfit._backend.basis import Basis, evaluate, moments
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import ArrayRows, Block, MappedRows, Rows
from eigenfit._backend.tolerances import ORTHONORMAL_FROM_GRAM
from eigenfit._gdp.eigenvectors import is_dense, kernel_product, top_spectrum
from eigenfit._gdp.sphere_data import SphereData, sum_blocks
from eigenfit._kernels.named import LEARNABLE, KernelName, named_family
from eigenfit._kernels.profiles import NAMES, PROFILES
from eigenfit._messages import Remedy, warn
from eigenfit._selection.routes import fits_exactly
from eigenfit._solvers.nystrom import Landmarks
from eigenfit._solvers.spectrum import Spectrum
from eigenfit._sphere.degrees import column_degrees, degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

NTK = PROFILES["ntk"]
EXACT = 1e-9  # radians between the eigenvectors found and the true ones


@dataclass(frozen=True)
class Tabulated(Basis):
    """A basis that is stored as its values at the training rows.

    Its methods take the rows' positions in place of X.
    """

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
    """The span of the columns of Q = (a basis at the rows) @ transform.

    Q is orthonormal under the rows' weights W, so that QᵀWQ = I.
    """

    basis: Basis
    transform: Array | None = None  # None is the identity
    eigenvalues: Array | None = None  # of QᵀWKWQ for the NTK, where Q makes that diagonal

    @property
    def rank(self) -> int:
        return self.basis.size if self.transform is None else int(self.transform.shape[1])

    def coefficients(self, coordinates: Array) -> Array:
        """Return the basis's coefficients for the function Qc."""
        return coordinates if self.transform is None else self.transform @ coordinates

    def at(self, block: Block) -> Array:
        """Return the block's rows of Q."""
        if isinstance(self.basis, Tabulated):
            values = self.basis.rows(block.positions)
        else:
            values = evaluate(self.basis, block.X).T
        return values if self.transform is None else np.asarray(values @ self.transform)

    def apply(self, coordinates: Array, block: Block) -> Array:
        """Return the block's rows of Qc."""
        return self.basis.apply(self.coefficients(coordinates), _inputs(self.basis, block))

    def adjoint(self, values: Array, block: Block) -> Array:
        """Return the block's part of the sum QᵀWu."""
        sums = self.basis.adjoint(block.weights * values, _inputs(self.basis, block))
        return sums if self.transform is None else np.asarray(sums @ self.transform)

    def diagonalising(self, compressed: Spectrum, most: int) -> "Subspace":
        """Return the subspace along the top eigenvectors of QᵀWKWQ, keeping at most `most`."""
        rank = min(compressed.rank, most)
        transform = self.coefficients(compressed.eigenvectors[:, :rank])
        return Subspace(self.basis, transform, compressed.eigenvalues[:rank])

    def cached(self, data: SphereData) -> "Subspace":
        """Return the same subspace with Q stored, if there is room for it."""
        resources, length = data.source.resources, data.source.rows.shape[0]
        if isinstance(self.basis, Tabulated) or not resources.may_cache(length * self.rank):
            return self
        table = np.zeros((length, self.rank))

        def store(block: Block) -> int:
            table[block.positions] = self.at(block)
            return len(block.X)

        sum_blocks(data.rows, store, resources.block_rows(self.basis.size))
        return Subspace(Tabulated(table), eigenvalues=self.eigenvalues)


def eigenvectors(data: SphereData, rank: int, tolerance: float) -> Subspace:
    """Return the paper's subspace: the span of the NTK's top eigenvectors at the rows."""
    source, (X, _, weights, _, positions) = data.source, data.all_rows
    if is_dense(len(X), rank) and len(X) == source.distinct and fits_exactly(source):
        spectrum = data.decomposition.spectrum.top(rank)
        vectors = spectrum.eigenvectors[np.argsort(source.sample.positions)]
    else:
        remedy = Remedy("use {} at a finite width", "projection='auto'")
        spectrum = top_spectrum(NTK, X, weights, rank, source.resources, tolerance, remedy)
        vectors = spectrum.eigenvectors
    Q = vectors[:, : spectrum.rank] / np.sqrt(weights)[:, None]
    return Subspace(Tabulated.at(positions, Q), eigenvalues=spectrum.rates[: spectrum.rank])


def nystrom_eigenvectors(data: SphereData, rank: int, n_landmarks: int) -> Subspace:
    """Return the NTK's top eigenvectors as estimated from landmarks, at a cost linear in n."""
    landmarks = Landmarks.of(NTK, data.block_of(data.source.sample[:n_landmarks]).X)
    transform, eigenvalues = _whitening(landmarks, data.rows, data.source.resources)
    return Subspace(landmarks.columns, landmarks.unwhiten(transform[:, :rank]), eigenvalues[:rank])


def orthonormalised(basis: Basis, rows: Rows, resources: Resources) -> Subspace:
    """Return the span of a basis at the rows. This needs no n × n matrix."""
    inputs = MappedRows(rows, lambda block: block._replace(X=_inputs(basis, block)), rows.shape[1])
    return Subspace(basis, _whitening(basis, inputs, resources)[0])


def _whitening(basis: Basis, rows: Rows, resources: Resources) -> tuple[Array, Array]:
    """Return the transform that makes a basis orthonormal, and its Gram matrix's eigenvalues."""
    spectrum = Spectrum.of(moments(rows, basis, resources).matrix[: basis.size, : basis.size], 1)
    kept = spectrum.eigenvalues > ORTHONORMAL_FROM_GRAM * spectrum.norm
    e = spectrum.eigenvalues[kept]
    return spectrum.eigenvectors[:, kept] / np.sqrt(e), e


def learnable_directions(d: int, rank: int, *, augmented: bool, to_convergence: bool) -> int:
    """Return how many of the directions to train, which is the rank of the preconditioner.

    Without the augmented feature, odd degrees from 3 have eigenvalues only by sampling error.
    A few steps leave them alone, but converging on them would ruin the fit.
    """
    if augmented or not to_convergence:
        return rank
    degree = degree_within(d, rank)
    degrees = np.append(column_degrees(d, degree), np.full(rank, degree + 1))[:rank]
    return int(np.count_nonzero((degrees < 3) | (degrees % 2 == 0)))


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """P = Q Qᵀ, an orthogonal projection of values at n rows. `spectral_projection` makes one.

    Attributes
    ----------
    basis : Q, of shape (n, r), with orthonormal columns
    eigenvalues : those of K/n on it, so that QᵀKQ/n = diag(eigenvalues)
    is_of_ntk : whether K is the NTK, whose eigenvalues precondition the paper's network
    """

    basis: Array
    eigenvalues: Array
    is_of_ntk: bool = False

    def __post_init__(self) -> None:
        Q = matrix("basis", self.basis)
        e = finite("eigenvalues", np.asarray(self.eigenvalues, dtype=np.float64))
        if e.shape != Q.shape[1:] or e.min() <= 0:
            raise ValueError(
                f"eigenvalues must hold a positive number for each of the basis's {Q.shape[1]:,} "
                "columns."
            )
        if len(Q) < len(e) or np.abs(Q.T @ Q - np.eye(len(e))).max() > 1e-4:
            raise ValueError("The basis must have orthonormal columns. Take its numpy.linalg.qr.")
        vars(self).update(basis=Q, eigenvalues=e)

    def __repr__(self) -> str:
        return "<Projection of rank {1:,} on {0:,} rows>".format(*self.basis.shape)

    def apply(self, u: ArrayLike) -> Array:
        """Return Pu, for one value a row, or for each column of (n, k) values."""
        u = np.asarray(u, dtype=np.float64)
        if u.ndim not in (1, 2) or len(u) != len(self.basis):
            raise ValueError(
                f"The projection acts on values at its {len(self.basis):,} rows; got the shape "
                f"{u.shape}."
            )
        return np.asarray(self.basis @ (self.basis.T @ finite("u", u)))


def spectral_projection(
    X: ArrayLike, *, degree: int | None = None, rank: int | None = None, kernel: KernelName = "ntk"
) -> Projection:
    """Return the projection onto a kernel's top eigenvectors at the rows: P in equation 8.

    Give the `rank`, or a `degree`, which stands for the number of harmonics up to it. `kernel` is
    a name that `kernel_matrix` takes, at length scale 1, or a function k(X, Y). "harmonic" spans
    the harmonics at the rows instead, with the NTK's eigenvalues on that span.
    """
    if isinstance(kernel, str) and kernel not in LEARNABLE:
        choice("kernel", kernel, (*NAMES, "harmonic"))
    family = named_family("ntk" if kernel == "harmonic" else kernel)
    X, resources = family.checked_rows("X", X), Resources.of(None)
    rank = _checked_rank(X, degree, rank)
    if kernel == "harmonic":
        Q, spectrum = _harmonic_span(X, whole_degree(X.shape[1], rank), resources)
        vectors = Q @ spectrum.eigenvectors
    else:
        whole, remedy = family.with_trend(1), "use fewer rows"
        spectrum = top_spectrum(whole, X, np.ones(len(X)), rank, resources, EXACT, remedy)
        vectors = spectrum.eigenvectors
    found = spectrum.rank
    if not found:
        raise ValueError("The kernel is zero on these rows. Check it, or its length scale.")
    if found < rank:
        warn(
            f"These rows span only {found:,} of the {rank:,} directions asked for, so the "
            "projection has that rank.",
            "lower the degree or the rank",
            "add different rows",
        )
    return Projection(vectors[:, :found], spectrum.rates[:found], family.name == "ntk")


def whole_degree(d: int, rank: int) -> int:
    """Return the degree up to which there are exactly `rank` harmonics, or raise an error."""
    degree = degree_within(d, rank)
    if projection_rank(d, degree) != rank:
        raise ValueError(
            f"A projection onto harmonics takes whole degrees, and rank={rank} is none: use "
            f"{projection_rank(d, degree)} or {projection_rank(d, degree + 1)}, or project onto "
            "the eigenvectors of 'ntk'."
        )
    return degree


def _checked_rank(X: Array, degree: int | None, rank: int | None) -> int:
    if (degree is None) == (rank is None):
        raise ValueError("Give one of degree and rank. select_degree(X, y) estimates the degree.")
    needed = integer("rank", rank, 1) if degree is None else projection_rank(X.shape[1], degree)
    if needed > len(X):
        setting = f"rank={rank}" if degree is None else f"degree={degree}"
        raise ValueError(
            f"There are too few rows for {setting}: it needs at least {needed:,}, and there are "
            f"{len(X):,}. Lower it, or add rows."
        )
    return needed


def _harmonic_span(X: Array, degree: int, resources: Resources) -> tuple[Array, Spectrum]:
    """Return an orthonormal basis Q for the harmonics at the rows, and the spectrum of QᵀKQ."""
    basis = Harmonics(X.shape[1], degree)
    resources.require(8 * len(X) * basis.size, "The projection's basis", "use fewer rows")
    span = orthonormalised(basis, ArrayRows(X, np.empty((len(X), 0))), resources)
    # Made orthonormal from a Gram matrix, nearly dependent harmonics are so only roughly.
    Q = np.linalg.qr(evaluate(basis, X).T @ span.transform)[0]
    return Q, Spectrum.of(Q.T @ kernel_product(NTK, X, Q, resources), len(X))
