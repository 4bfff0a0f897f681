"""Values of `kernel_` that are strings, and yet carry what a fit found."""

from dataclasses import replace

import numpy as np

from eigenfit._data.scaling import Scaling
from eigenfit._kernels.sum import Sum
from eigenfit._kernels.transforms import Affine, Scale, Transform
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array, Labels

LEARNED = "learned"


class LearnedKernel(str):
    """The string "learned", carrying what was learned. The bare string asks for a new one."""

    kernel: Sum  # of scaled rows
    scaling: Scaling
    width: int  # of the rows before scaling, which drops constant columns
    target_transform: str | None
    optimism: float  # how much it shrinks the held-out residuals of the rows that taught it
    labels: Labels | None  # of the rows before scaling, if they had names

    @classmethod
    def of(
        cls,
        kernel: Sum,
        scaling: Scaling,
        width: int,
        transform: str | None,
        optimism: float,
        labels: Labels | None,
    ) -> "LearnedKernel":
        name = cls(LEARNED)
        name.kernel, name.scaling, name.width = kernel, scaling, width
        name.target_transform, name.optimism, name.labels = transform, optimism, labels
        return name

    def at(self, length_scale: float) -> Sum:
        return self.kernel if length_scale == 1 else self._between((), (Scale(length_scale),))

    def used_columns(self, name: str, X: Array) -> Array:
        """From scaled rows, with or without the columns that were constant."""
        if X.shape[1] == len(self.scaling.columns):
            return X
        self._require_width(name, X.shape[1])
        return X[:, self.scaling.columns]

    def rescaled(self, new: Scaling, width: int, labels: Labels | None) -> "LearnedKernel":
        """The same function of the user's rows, for a fit that encodes or scales them otherwise."""
        old, sources = self.scaling, self._sources(width, labels)[self.scaling.columns]
        places = np.searchsorted(new.columns, sources).clip(max=len(new.columns) - 1)
        varies = new.columns[places] == sources
        factors = varies * new.x_scale[places] / old.x_scale
        centres = np.where(varies, new.x_centre[places], np.where(sources < 0, 0, old.x_centre))
        shifts = (centres - old.x_centre) / old.x_scale
        is_in_place = np.array_equal(places, np.arange(len(new.columns)))
        is_same = is_in_place and (factors == 1).all() and not shifts.any()
        kernel = self.kernel if is_same else self._between((Affine(places, factors, shifts),), ())
        return self.of(kernel, new, width, self.target_transform, self.optimism, labels)

    def _sources(self, width: int, labels: Labels | None) -> Array:
        """Where each of its columns stands in the new rows, or −1 for a level that they lack."""
        if labels is None or self.labels is None:
            self._require_width("X", width)
            return np.arange(width)
        own, given = (
            {(name, level is None) for name, level in each} for each in (self.labels, labels)
        )
        if own != given:
            raise InputError(
                f"The kernel was learned on other columns: {min(own ^ given)[0]!r} is missing, new "
                "or of another type.",
                "give the same columns",
                Remedy("learn a new one with {}", "kernel='learned'"),
            )
        places = {label: place for place, label in enumerate(labels)}
        return np.array([places.get(label, -1) for label in self.labels])

    def _between(self, before: tuple[Transform, ...], after: tuple[Transform, ...]) -> Sum:
        terms = self.kernel.terms
        return Sum(tuple(replace(t, transforms=(*before, *t.transforms, *after)) for t in terms))

    def _require_width(self, name: str, width: int) -> None:
        if width != self.width:
            raise InputError(
                f"The kernel was learned on {self.width:,} columns, counting one for each level "
                f"of a category, but {name} has {width:,}.",
                "give the same columns",
                Remedy("learn a new one with {}", "kernel='learned'"),
            )


class ChosenForLog(str):
    """The name of a fixed kernel that "auto" chose for a log target, which it brings along."""
