"""Values of `kernel_` that are strings, and yet carry what a fit found."""

from dataclasses import replace

import numpy as np

from eigenfit._data.scaling import Scaling
from eigenfit._kernels.sum import Sum
from eigenfit._kernels.transforms import Affine, Scale, Transform
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array

LEARNED = "learned"


class LearnedKernel(str):
    """The string "learned", carrying what was learned. The bare string asks for a new one."""

    kernel: Sum  # of scaled rows
    scaling: Scaling
    width: int  # of the rows before scaling, which drops constant columns
    target_transform: str | None
    optimism: float  # how much it shrinks the held-out residuals of the rows that taught it

    @classmethod
    def of(
        cls, kernel: Sum, scaling: Scaling, width: int, transform: str | None, optimism: float
    ) -> "LearnedKernel":
        name = cls(LEARNED)
        name.kernel, name.scaling, name.width = kernel, scaling, width
        name.target_transform, name.optimism = transform, optimism
        return name

    def at(self, length_scale: float) -> Sum:
        return self.kernel if length_scale == 1 else self._between((), (Scale(length_scale),))

    def used_columns(self, name: str, X: Array) -> Array:
        """From scaled rows, with or without the columns that were constant."""
        if X.shape[1] == len(self.scaling.columns):
            return X
        self._require_width(name, X.shape[1])
        return X[:, self.scaling.columns]

    def rescaled(self, new: Scaling, width: int) -> "LearnedKernel":
        """The same function of the user's rows, for a fit that scales them in another way."""
        self._require_width("X", width)
        old = self.scaling
        places = np.searchsorted(new.columns, old.columns).clip(max=len(new.columns) - 1)
        varies = new.columns[places] == old.columns
        factors = varies * new.x_scale[places] / old.x_scale
        shifts = varies * (new.x_centre[places] - old.x_centre) / old.x_scale
        is_same = len(new.columns) == len(places) and (factors == 1).all() and not shifts.any()
        kernel = self.kernel if is_same else self._between((Affine(places, factors, shifts),), ())
        return self.of(kernel, new, width, self.target_transform, self.optimism)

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
