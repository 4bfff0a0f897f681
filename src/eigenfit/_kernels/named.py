"""Kernels as users name them: by a name or a function, and a length scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import choice, matrix, number
from eigenfit._data.geometry import lengths, normalised, off_sphere
from eigenfit._kernels.kernel import Kernel, Transformed, UserKernel
from eigenfit._kernels.learned import LEARNED, LearnedKernel
from eigenfit._kernels.profiles import NAMES, PROFILES, Profile
from eigenfit._kernels.transforms import Lift, Scale
from eigenfit._messages import InputError, warn
from eigenfit._types import Array

KernelName: TypeAlias = str | Callable[[Array, Array], ArrayLike]


@dataclass(frozen=True, eq=False)
class KernelFamily:
    """One kernel at every scale. It compares by identity, since a function need not hash."""

    name: KernelName
    lifts: bool = False  # the rows are a table, which an angular kernel needs put on a sphere

    @property
    def profile(self) -> Profile | None:
        return PROFILES.get(self.name) if isinstance(self.name, str) else None

    @property
    def is_angular(self) -> bool:
        return self.profile is not None and self.profile.is_angular

    @property
    def has_scale(self) -> bool:
        """Whether a length scale is there to be tuned. A user's kernel brings its own."""
        return self.profile is not None and (self.lifts or not self.is_angular)

    def at(self, length_scale: float) -> Kernel:
        if isinstance(self.name, LearnedKernel):
            return self.name.at(length_scale)
        kernel = PROFILES[self.name] if isinstance(self.name, str) else UserKernel(self.name)
        if not self.is_angular:
            return Transformed(kernel, Scale(length_scale))
        if not self.lifts:
            return kernel
        return Transformed(Transformed(kernel, Lift()), Scale(length_scale))

    def checked_rows(self, name: str, X: ArrayLike) -> Array:
        """A user's rows as they are, or normalised if the kernel is angular."""
        X = matrix(name, X)
        if isinstance(self.name, LearnedKernel):
            return self.name.used_columns(name, X)
        if not self.is_angular:
            return X
        if not lengths(X).all():
            raise ValueError(
                f"Row {lengths(X).argmin()} of {name} is all zeros, so it has no direction, and "
                f"the {self.name!r} kernel needs one. Drop the row, or append a constant column."
            )
        if off_sphere(X).any():
            warn(
                f"The {self.name!r} kernel takes unit rows, so those of {name} were normalised. To "
                "keep their lengths in play, append a constant column and normalise them yourself."
            )
        return normalised(X)


def named_family(name: KernelName) -> KernelFamily:
    if isinstance(name, LearnedKernel):
        return KernelFamily(name)
    if name == LEARNED:
        raise InputError(
            "There are no targets here to learn a kernel from.",
            "fit SpectralRegressor(kernel='learned') and pass its kernel_",
        )
    if not callable(name):
        choice("kernel", name, NAMES)
    return KernelFamily(name)


def kernel_matrix(
    X: ArrayLike, Y: ArrayLike | None = None, *, kernel: KernelName, length_scale: float = 1.0
) -> Array:
    """The kernel between each row of X and each row of Y, which defaults to X.

    With r = distance / length_scale: "rbf" is exp(−r²/2), "matern52" is Matérn 5/2, "laplace" is
    exp(−r), and "laplace_l1" is the same with the L1 distance. "ntk" and "relu" depend only on the
    angle between unit rows, and have no scale. `kernel` may also be a function k(X, Y), or a
    fitted model's learned `kernel_`. As that model did, standardise the rows first.
    """
    family = named_family(kernel)
    function = family.at(number("length_scale", length_scale))
    X = family.checked_rows("X", X)
    Y = X if Y is None else family.checked_rows("Y", Y)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(
            f"A kernel compares rows of one length; got {X.shape[1]} and {Y.shape[1]} columns."
        )
    return np.asarray(function(X, Y))
