"""What every kernel offers, and the kernels that are made from other things."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._backend.basis import Basis
from eigenfit._backend.threads import spans
from eigenfit._backend.tolerances import NEGATIVE_EIGENVALUE
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.transforms import Transform
from eigenfit._types import Array

_TRANSFORMED_AT_ONCE = 2**18  # floats
STRIP = 256  # rows


class Kernel(ABC):
    @abstractmethod
    def fill(self, A: Array, B: Array, out: Array) -> None:
        """out[i, j] = k(A[i], B[j])."""

    @abstractmethod
    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        """Random features for rows of d columns, scaled by 1/√count."""

    @property
    def is_positive(self) -> bool:
        """Whether it is known to be positive semi-definite."""
        return True

    def against(self, A: Array) -> Callable[[Array, Array], None]:
        """`fill` for these rows, with any work that depends only on them done once."""
        return partial(self.fill, A)

    def embed(self, X: Array) -> Array:
        """Coordinates in which rows that the kernel finds alike lie close together."""
        return X

    def diagonal(self, X: Array) -> Array:
        """k(x, x), which for a function of distance is the same at every row."""
        return np.full(len(X), self(X[:1], X[:1]).item())

    def __call__(self, A: Array, B: Array) -> Array:
        out = np.empty((len(A), len(B)))
        self.fill(A, B, out)
        return out

    def fill_upper(self, X: Array, out: Array) -> None:
        """The upper triangle of the Gram matrix, into zeros."""
        for rows in spans(len(X), STRIP):
            out[rows, rows] = np.triu(self.gram(X[rows]))
            if rows.stop < len(X):
                out[rows, rows.stop :] = self(X[rows], X[rows.stop :])

    def gram(self, X: Array) -> Array:
        gram = self(X, X)
        if not self.is_positive:
            asymmetry = np.abs(gram - gram.T).max()
            if asymmetry > NEGATIVE_EIGENVALUE * np.abs(gram).max():
                raise ValueError("The kernel is not symmetric: k(X, X) must equal its transpose.")
        return gram


@dataclass(frozen=True)
class Transformed(Kernel):
    """k(t(x), t(y))"""

    kernel: Kernel
    transform: Transform

    def fill(self, A: Array, B: Array, out: Array) -> None:
        B = self.transform(B)
        # A is often every centre, which each thread would otherwise copy whole.
        for rows in spans(len(A), max(_TRANSFORMED_AT_ONCE // A.shape[1], 32)):
            self.kernel.fill(self.transform(A[rows]), B, out[rows])

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        features = self.kernel.features(self.transform(np.ones((1, d))).shape[1], count, rng)
        return replace(features, transforms=(self.transform, *features.transforms))

    @property
    def is_positive(self) -> bool:
        return self.kernel.is_positive

    def embed(self, X: Array) -> Array:
        return self.kernel.embed(self.transform(X))

    def diagonal(self, X: Array) -> Array:
        return self.kernel.diagonal(self.transform(X))


@dataclass(frozen=True)
class UserKernel(Kernel):
    """A function k(X, Y) that returns the matrix between two arrays of rows."""

    function: Callable[[Array, Array], ArrayLike]

    def fill(self, A: Array, B: Array, out: Array) -> None:
        values = np.asarray(self.function(A, B), dtype=np.float64)
        if values.shape != out.shape:
            raise ValueError(
                f"The kernel returned the shape {values.shape} where {out.shape} was expected. It "
                "must take two arrays of rows, and return the matrix between them."
            )
        if not np.isfinite(values).all():
            raise ValueError(
                "The kernel returned NaN or infinity. Check it on equal and on zero rows."
            )
        out[:] = values

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        raise ValueError("A kernel that is a function has no random features. Name a kernel.")

    @property
    def is_positive(self) -> bool:
        return False

    def diagonal(self, X: Array) -> Array:
        return np.concatenate([np.diag(self(X[rows], X[rows])) for rows in spans(len(X), 64)])


@dataclass(frozen=True)
class KernelColumns(Basis):
    """The basis k(c, ·), for each centre c."""

    kernel: Kernel
    centres: Array

    @property
    def size(self) -> int:
        return len(self.centres)

    def fill(self, X: Array, out: Array) -> None:
        self._against_centres(X, out)

    @cached_property
    def _against_centres(self) -> Callable[[Array, Array], None]:
        """The centres are mapped once, for every block and thread."""
        return self.kernel.against(self.centres)

    def __getstate__(self) -> dict[str, object]:
        return {"kernel": self.kernel, "centres": self.centres}
