"""A kernel at one scale, and the block operations on its matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import choice, matrix, number
from eigenfit._compute.distances import manhattan, squared_euclidean
from eigenfit._compute.threads import spans, thread_each
from eigenfit._compute.tolerances import UNIT_LENGTH
from eigenfit._data.geometry import lengths, normalised
from eigenfit._kernels.formulas import FORMULAS, NAMES
from eigenfit._messages import warn
from eigenfit._sphere.points import lifted
from eigenfit._types import Array

KernelName: TypeAlias = str | Callable[[Array, Array], ArrayLike]

_TILE_FLOATS = 2**15  # a tile stays in the L2 cache between its distance and its profile
_MIN_TILE_ROWS = 32  # fewer would waste a BLAS call


@dataclass(frozen=True)
class Kernel:
    name: KernelName
    length_scale: float = 1.0
    lifts: bool = False  # rows are a table, to be lifted onto the sphere for an angular kernel

    @property
    def is_angular(self) -> bool:
        return isinstance(self.name, str) and FORMULAS[self.name].angular

    @property
    def has_scale(self) -> bool:
        """Whether a length scale is there to be tuned. A user's kernel brings its own."""
        return isinstance(self.name, str) and (self.lifts or not self.is_angular)

    def embed(self, X: Array) -> Array:
        """The rows that the formula sees."""
        if self.is_angular and not self.lifts:
            return np.ascontiguousarray(X)
        scaled = np.ascontiguousarray(X / self.length_scale)
        return lifted(scaled) if self.is_angular else scaled

    def fill(self, A: Array, B: Array, out: Array) -> None:
        """out[i, j] = k(A[i], B[j])."""
        if A.shape[1] != B.shape[1]:
            raise ValueError(
                f"A kernel compares rows of one length; got {A.shape[1]} and {B.shape[1]} columns."
            )
        A, B = self.embed(A), self.embed(B)
        if callable(self.name):
            out[:] = _checked(self.name(A, B), out.shape)
            return
        formula, columns = FORMULAS[self.name], np.ascontiguousarray(B.T)
        distance = manhattan if formula.l1 else squared_euclidean

        def fill_tile(rows: slice) -> None:
            distance(A[rows], columns, out[rows])
            formula.profile(out[rows].reshape(-1))

        thread_each(fill_tile, spans(len(A), max(_MIN_TILE_ROWS, _TILE_FLOATS // max(len(B), 1))))

    def __call__(self, A: Array, B: Array) -> Array:
        out = np.empty((len(A), len(B)))
        self.fill(A, B, out)
        return out

    def gram(self, X: Array) -> Array:
        gram = self(X, X)
        if callable(self.name) and np.abs(gram - gram.T).max() > 1e-6 * np.abs(gram).max():
            raise ValueError("The kernel is not symmetric: k(X, X) must equal its transpose.")
        return gram

    def diagonal(self, X: Array) -> Array:
        if isinstance(self.name, str):  # every named kernel is constant along its diagonal
            return np.full(len(X), self(X[:1], X[:1]).item())
        return np.concatenate([np.diag(self(X[rows], X[rows])) for rows in spans(len(X), 64)])


@dataclass(frozen=True)
class KernelColumns:
    """The basis k(c, ·), for each centre c."""

    kernel: Kernel
    centres: Array

    @property
    def size(self) -> int:
        return len(self.centres)

    def fill(self, X: Array, out: Array) -> None:
        self.kernel.fill(self.centres, X, out)


def kernel_matrix(
    X: ArrayLike, Y: ArrayLike | None = None, *, kernel: KernelName, length_scale: float = 1.0
) -> Array:
    """The kernel between each row of X and each row of Y, which defaults to X.

    With r = distance / length_scale: "rbf" is exp(−r²/2), "matern52" is Matérn 5/2, "laplace" is
    exp(−r), and "laplace_l1" is the same with the L1 distance. "ntk" and "relu" depend only on the
    angle between unit rows, and have no scale. `kernel` may also be a function k(X, Y).
    """
    function = given_kernel(kernel, length_scale)
    X = given_rows(function, "X", X)
    return function(X, X if Y is None else given_rows(function, "Y", Y))


def given_kernel(name: KernelName, length_scale: float) -> Kernel:
    """A user's kernel, for rows that are taken as they are."""
    if not callable(name):
        choice("kernel", name, NAMES)
    return Kernel(name, number("length_scale", length_scale))


def given_rows(kernel: Kernel, name: str, X: ArrayLike) -> Array:
    """A user's rows, checked, and normalised if the kernel is angular."""
    X = matrix(name, X)
    if not kernel.is_angular:
        return X
    if not lengths(X).all():
        raise ValueError(
            f"Row {lengths(X).argmin()} of {name} is all zeros, so it has no direction, and the "
            f"{kernel.name!r} kernel needs one. Drop the row, or append a constant column."
        )
    if (np.abs(lengths(X) - 1) > UNIT_LENGTH).any():
        warn(
            f"The {kernel.name!r} kernel takes unit rows, so those of {name} were normalised. To "
            "keep their lengths in play, append a constant column and normalise them yourself."
        )
    return normalised(X)


def _checked(result: Any, shape: tuple[int, ...]) -> Array:
    values = np.asarray(result, dtype=np.float64)
    if values.shape != shape:
        raise ValueError(
            f"The kernel returned the shape {values.shape} where {shape} was expected. It must "
            "take two arrays of rows, and return the matrix between them."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel returned NaN or infinity. Check it on equal and on zero rows.")
    return values
