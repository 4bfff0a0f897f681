"""Kernels as users name them: by a name, a function or a fitted `kernel_`, and a length scale."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import choice, matrix
from eigenfit._data.geometry import lengths, normalised, off_sphere
from eigenfit._data.scaling import Scaling
from eigenfit._kernels.kernel import Kernel, Transformed, UserKernel
from eigenfit._kernels.profiles import NAMES, PROFILES, Profile
from eigenfit._kernels.sum import Sum
from eigenfit._kernels.transforms import Affine, Lift, Scale, Transform
from eigenfit._kernels.trend import Trend
from eigenfit._messages import InputError, Remedy, warn
from eigenfit._types import BLANK, Array, Label, Labels

LEARNED, ARD, ADDITIVE = "learned", "ard", "additive"
LEARNABLE = (LEARNED, ARD)


class LearnedKernel(str):
    """The name of a family of kernels, as a string that carries the kernel that was learned.

    The bare name, as a setting, asks for a new one to be learned.
    """

    kernel: Sum  # of scaled rows
    slopes: tuple[Transform, ...]  # the basis of its trend, if that is linear
    scaling: Scaling
    width: int  # of the rows before scaling, which drops constant columns
    target_transform: str | None
    power: float  # of the Tweedie likelihood that it was learned under, or else 0
    noise: float | None  # the ridge that was learned with it
    fingerprint: int | None  # the checksum of the targets and weights for which that ridge holds
    optimism: float  # the factor that corrects held-out residuals of the rows it was learned on
    labels: Labels | None  # of the rows before scaling, if they had names

    @classmethod
    def of(cls, name: str, **state: Any) -> "LearnedKernel":
        kernel = cls(name)
        vars(kernel).update(state)
        return kernel

    def __repr__(self) -> str:
        """Kernels that fit differently print differently."""
        digest = zlib.crc32(repr((self.kernel, self.slopes, self.power, self.noise)).encode())
        target = " for a log target" * (self.target_transform is not None)
        return f"<{str(self)!r} kernel {digest:08x}{target}>"

    @property
    def is_of_table(self) -> bool:
        """Whether it was learned on encoded columns, such as categories, dates or blanks."""
        return any(label != Label(label.name) for label in self.labels or ())

    @property
    def _blank_marks(self) -> int:
        """The number of last columns that only mark blanks, which an array may leave out."""
        parts = [label.part for label in self.labels or () if label.part is not None]
        return len(parts) if set(parts) == {BLANK} else 0

    def at(self, length_scale: float) -> Sum:
        return self.kernel if length_scale == 1 else self._between((), (Scale(length_scale),))

    def used_columns(self, name: str, X: Array) -> Array:
        """Return the kernel's columns of scaled rows, which may still hold constant ones."""
        scaling, width = self.scaling, X.shape[1]
        if width == len(scaling.columns):
            return X
        self._require_width(name, width)
        is_given = scaling.columns < width
        unmarked = (-scaling.x_centre / scaling.x_scale)[~is_given]
        return np.hstack([X[:, scaling.columns[is_given]], np.tile(unmarked, (len(X), 1))])

    def rescaled(self, new: Scaling, width: int, labels: Labels | None) -> "LearnedKernel":
        """Return the same kernel of the user's rows, for a fit with another encoding or scaling."""
        old, sources = self.scaling, self.sources(width, labels)[self.scaling.columns]
        places = np.searchsorted(new.columns, sources).clip(max=len(new.columns) - 1)
        varies = new.columns[places] == sources
        factors = varies * new.x_scale[places] / old.x_scale
        centres = np.where(varies, new.x_centre[places], np.where(sources < 0, 0, old.x_centre))
        shifts = (centres - old.x_centre) / old.x_scale
        is_in_place = np.array_equal(places, np.arange(len(new.columns)))
        is_same = is_in_place and (factors == 1).all() and not shifts.any()
        before = () if is_same else (Affine(places, factors, shifts),)
        changed = {
            "kernel": self._between(before, ()),
            "slopes": self.slopes and before + self.slopes,
        }
        return self.of(
            self, **vars(self) | changed | {"scaling": new, "width": width, "labels": labels}
        )

    def sources(self, width: int, labels: Labels | None) -> Array:
        """Return the position of each of its columns in the new rows, or −1 where they lack it."""
        if labels is None or self.labels is None:
            self._require_width("X", width)
            return np.append(np.arange(width), np.full(self.width - width, -1))
        own, given = (
            {(name, level is None, part, bool(levels)) for name, level, part, levels, _ in each}
            for each in (self.labels, labels)
        )
        if own != given:
            raise InputError(
                f"The kernel was learned on other columns: {min(n for n, *_ in own ^ given)!r} is "
                "missing, new or of another type.",
                "give the same columns",
                Remedy("learn a new one with {}", "kernel='learned'"),
            )
        places = {label[:3]: place for place, label in enumerate(labels)}
        return np.array([places.get(label[:3], -1) for label in self.labels])

    def _between(self, before: tuple[Transform, ...], after: tuple[Transform, ...]) -> Sum:
        """Return the kernel with these transforms before and after those of each term."""
        terms = self.kernel.terms
        return Sum(tuple(replace(t, transforms=(*before, *t.transforms, *after)) for t in terms))

    def _require_width(self, name: str, width: int) -> None:
        if width not in (self.width, self.width - self._blank_marks):
            raise InputError(
                f"The kernel was learned on {self.width:,} columns, once its categories and blanks "
                f"were encoded, but {name} has {width:,}.",
                "give the same columns",
                Remedy("learn a new one with {}", "kernel='learned'"),
            )


KernelName: TypeAlias = str | Callable[[Array, Array], ArrayLike]


@dataclass(frozen=True, eq=False)
class KernelFamily:
    """A kernel whose length scale is left open.

    It compares by identity, since a user's function need not be hashable.
    """

    name: KernelName
    lifts: bool = False  # the rows are a table, so an angular kernel first lifts them to a sphere
    to_numbers: tuple[Transform, ...] = ()  # replaces the codes of categories by vectors

    @property
    def profile(self) -> Profile | None:
        return PROFILES.get(self.name) if isinstance(self.name, str) else None

    @property
    def is_angular(self) -> bool:
        return self.profile is not None and self.profile.is_angular

    @property
    def has_scale(self) -> bool:
        """Whether it has a length scale to tune. A learned kernel or a function has its own."""
        return self.profile is not None and (self.lifts or not self.is_angular)

    def at(self, length_scale: float) -> Kernel:
        if isinstance(self.name, LearnedKernel):
            return self.name.at(length_scale)
        kernel: Kernel = (
            PROFILES[self.name] if isinstance(self.name, str) else UserKernel(self.name)
        )
        return reduce(Transformed, reversed(self.transforms(length_scale)), kernel)

    def transforms(self, length_scale: float) -> tuple[Transform, ...]:
        """Return the maps from scaled rows to those that a named kernel or a function takes."""
        if not self.is_angular:
            return (*self.to_numbers, Scale(length_scale))
        return (*self.to_numbers, Scale(length_scale), Lift()) if self.lifts else ()

    def with_trend(self, length_scale: float) -> Kernel:
        """Return the whole covariance, with the linear trend that a learned kernel may have."""
        slopes = self.name.slopes if isinstance(self.name, LearnedKernel) else ()
        return Trend(has_constant=False, slopes=slopes).added_to(self.at(length_scale))

    def checked_width(self, width: int) -> int:
        """Return the number of columns that `checked_rows` gives for rows of this width."""
        if isinstance(self.name, LearnedKernel):
            return int(self.name.used_columns("X", np.empty((0, width))).shape[1])
        return width

    def checked_rows(self, name: str, X: ArrayLike) -> Array:
        """Check a user's rows and return them, normalised if the kernel is angular."""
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


def is_to_learn(kernel: KernelName, *families: str) -> bool:
    """Return whether a kernel is the plain name of one of these families, and not one learned."""
    return kernel in families and not isinstance(kernel, LearnedKernel)


def named_family(name: KernelName) -> KernelFamily:
    """Return the family of a kernel that needs no learning. Any other name is an error."""
    if isinstance(name, LearnedKernel):
        return KernelFamily(name)
    if name in LEARNABLE:
        raise InputError(
            "There are no targets here to learn a kernel from.",
            f"fit SpectralRegressor(kernel={name!r}) and pass its kernel_",
        )
    if not callable(name):
        choice("kernel", name, NAMES)
    return KernelFamily(name)
