"""A projection as an object of its own, for any network to be trained with."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import choice, finite, integer, matrix
from eigenfit._compute.basis import evaluate
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import ArrayRows
from eigenfit._gdp.subspace import NTK, orthonormalised, top_eigenpairs
from eigenfit._kernels.learned import LEARNED
from eigenfit._kernels.named import KernelName, named_family
from eigenfit._kernels.profiles import NAMES
from eigenfit._messages import warn
from eigenfit._solve.spectrum import Spectrum
from eigenfit._solve.top import kernel_product
from eigenfit._sphere.degrees import degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

EXACT = 1e-9  # radians between the eigenvectors found and the true ones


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
        """Pu, for one value a row, or for each column of (n, k) values."""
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
    """The projection onto a kernel's top eigenvectors at the rows: P in equation 8.

    Give the `rank`, or a `degree`, which stands for the number of harmonics up to it. `kernel` is
    a name that `kernel_matrix` takes, at length scale 1, or a function k(X, Y). "harmonic" spans
    the harmonics at the rows instead, with the NTK's eigenvalues on that span.
    """
    if isinstance(kernel, str) and kernel != LEARNED:
        choice("kernel", kernel, (*NAMES, "harmonic"))
    family = named_family("ntk" if kernel == "harmonic" else kernel)
    X, resources = family.checked_rows("X", X), Resources.of(None)
    rank = _checked_rank(X, degree, rank)
    if kernel == "harmonic":
        Q, spectrum = _harmonic_span(X, whole_degree(X.shape[1], rank), resources)
        vectors = Q @ spectrum.eigenvectors
    else:
        remedy = "use fewer rows"
        spectrum = top_eigenpairs(family.at(1), X, np.ones(len(X)), rank, resources, EXACT, remedy)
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
    """The degree whose harmonics number `rank`."""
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
    """An orthonormal basis Q for the harmonics at the rows, and the spectrum of QᵀKQ."""
    basis = Harmonics(X.shape[1], degree)
    resources.require(8 * len(X) * basis.size, "The projection's basis", "use fewer rows")
    span = orthonormalised(basis, ArrayRows(X, np.empty((len(X), 0))), resources)
    # Made orthonormal from a Gram matrix, nearly dependent harmonics are so only roughly.
    Q = np.linalg.qr(evaluate(basis, X).T @ span.transform)[0]
    return Q, Spectrum.of(Q.T @ kernel_product(NTK, X, Q, resources), len(X))
