"""The interface of a kernel, kernels that wrap a transform or a function, and a kernel's basis."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._backend.basis import Basis
from eigenfit._backend.linalg import mirror_lower
from eigenfit._backend.threads import spans
from eigenfit._backend.tolerances import NEGATIVE_EIGENVALUE
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.transforms import Transform
from eigenfit._types import Array

Precision: TypeAlias = Literal["float32", "float64"]

_TRANSFORMED_AT_ONCE = 2**18  # floats
_STRIP_ROWS = 256


class Kernel(ABC):
    @abstractmethod
    def fill(self, A: Array, B: Array, out: Array) -> None:
        """Set out[i, j] to k(A[i], B[j])."""

    @abstractmethod
    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        """Return random features for rows of d columns, scaled by 1/√count."""

    @property
    def is_positive(self) -> bool:
        """Whether it is known to be positive semi-definite."""
        return True

    @property
    def n_terms(self) -> int:
        """The number of functions of distance that it adds up, which sets the cost of a pair."""
        return 1

    def against(self, centres: Array, precision: Precision = "float64") -> "Centred":
        """Return the functions k(c, ·) for these centres. A kernel may ignore `precision`."""
        return Centred(self, centres)

    def embed(self, X: Array) -> Array:
        """Return coordinates in which rows that the kernel finds alike lie close together."""
        return X

    def diagonal(self, X: Array) -> Array:
        """Return k(x, x), which for a function of distance is the same at every row."""
        return np.full(len(X), self(X[:1], X[:1]).item())

    def __call__(self, A: Array, B: Array) -> Array:
        out = np.empty((len(A), len(B)))
        self.fill(A, B, out)
        return out

    def fill_upper(self, X: Array, out: Array) -> None:
        """Write the upper triangle of the Gram matrix into `out`, which holds zeros."""
        self.against(X).fill_upper(out)

    def gram(self, X: Array) -> Array:
        """Return the matrix k(X, X)."""
        if self.n_terms > 1 and len(X) > _STRIP_ROWS:  # Mirroring is quicker than several terms.
            self.fill_upper(X, gram := np.zeros((len(X), len(X))))
            return mirror_lower(gram.T).T
        gram = self(X, X)
        if not self.is_positive:
            asymmetry = np.abs(gram - gram.T).max()
            if asymmetry > NEGATIVE_EIGENVALUE * np.abs(gram).max():
                raise ValueError("The kernel is not symmetric: k(X, X) must equal its transpose.")
        return gram


@dataclass(frozen=True)
class Transformed(Kernel):
    """The kernel k(t(x), t(y)), where t transforms the rows."""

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
class Centred(Basis):
    """The functions k(c, ·) for some centres. A subclass does the work on the centres only once."""

    kernel: Kernel
    centres: Array  # as the subclass has mapped them

    @property
    def size(self) -> int:
        return len(self.centres)

    def fill(self, X: Array, out: Array) -> None:
        self.kernel.fill(self.centres, X, out)

    def fill_upper(self, out: Array) -> None:
        """Write the upper triangle of the centres' Gram matrix into `out`, which holds zeros."""
        X = self.centres
        for rows in spans(len(X), _STRIP_ROWS):
            out[rows, rows] = np.triu(self.kernel.gram(X[rows]))
            if rows.stop < len(X):
                out[rows, rows.stop :] = self.kernel(X[rows], X[rows.stop :])

    def mapped(self, X: Array) -> Array:
        """Return new rows in the form that `apply_chosen` takes."""
        return X

    def apply_chosen(self, chosen: Array, coefficients: Array, mapped: Array) -> Array:
        """Return what `apply` would give with only the centres at the positions `chosen`."""
        some = Centred(self.kernel, self.centres[chosen])
        strips = spans(len(mapped), _STRIP_ROWS)
        return np.vstack([some.apply(coefficients, mapped[rows]) for rows in strips])


@dataclass(frozen=True)
class KernelColumns(Basis):
    """The basis k(c, ·), for each centre c, in the form that is saved and sent to workers."""

    kernel: Kernel
    centres: Array
    precision: Precision = "float64"  # of the kernel's values in `apply`, which sums in float64

    @property
    def size(self) -> int:
        return len(self.centres)

    def fill(self, X: Array, out: Array) -> None:
        self.prepared.fill(X, out)

    def apply(self, coefficients: Array, X: Array) -> Array:
        return self.prepared.apply(coefficients, X)

    @cached_property
    def prepared(self) -> Centred:
        """The centres are mapped once, for every block and thread."""
        return self.kernel.against(self.centres, self.precision)

    def __getstate__(self) -> dict[str, object]:
        return {"kernel": self.kernel, "centres": self.centres, "precision": self.precision}
