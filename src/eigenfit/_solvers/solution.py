"""What a solver returns: a function, its validation and, where there is one, a spectrum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigenfit._backend.basis import Basis
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.transforms import Transform, transformed
from eigenfit._solvers.error_bars import Expected, KernelBars
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.spectrum import Filter, GradientDescent, Ridge, Spectrum
from eigenfit._types import Array


class Function(Protocol):
    """A fitted function, in the model's scaled units."""

    @property
    def size(self) -> int:
        """The number of floats that it needs for each row that it predicts."""

    def __call__(self, X: Array) -> Array:
        """Return its values at scaled rows, as (rows, targets)."""


@dataclass(frozen=True)
class Expansion:
    """A weighted sum of basis functions: f(x) = intercept + Σ_j coefficients[j] φ_j(x)."""

    basis: Basis
    coefficients: Array
    intercept: Array

    @property
    def size(self) -> int:
        return self.basis.size

    def __call__(self, X: Array) -> Array:
        return np.asarray(self.basis.apply(self.coefficients, X) + self.intercept)


@dataclass(frozen=True)
class Composed:
    """A function of transformed rows."""

    function: Function
    transforms: tuple[Transform, ...]

    @property
    def size(self) -> int:
        return self.function.size

    def __call__(self, X: Array) -> Array:
        return self.function(transformed(X, self.transforms))


@dataclass(frozen=True)
class Tilted:
    """A function plus a trend: f(x) + (φ(x) − centre) · slopes."""

    function: Function
    basis: tuple[Transform, ...]  # φ
    centre: Array
    slopes: Array  # (functions of the basis, targets)

    @property
    def size(self) -> int:
        return self.function.size + len(self.centre)

    def __call__(self, X: Array) -> Array:
        trend = (transformed(X, self.basis) - self.centre) @ self.slopes
        return np.asarray(self.function(X) + trend)


@dataclass(frozen=True)
class Solution:
    """A fitted function, with its held-out residuals and the filter that gave it."""

    function: Function
    validation: Validation
    filter: Filter
    spectrum: Spectrum | None = None  # without its eigenvectors
    every_row: Validation | None = None  # a rougher validation of all the rows, if one cost nothing
    # Validates the fit again from its factor, given a group for each row of the sample, or None.
    leave_out: Callable[[Array | None], Validation] | None = None

    @property
    def alpha(self) -> float:
        """The ridge that smooths about as much as the filter."""
        filter, spectrum = self.filter, self.spectrum
        if isinstance(filter, Ridge) or spectrum is None:
            return filter.setting
        if isinstance(filter, GradientDescent):
            return spectrum.n / (filter.learning_rate * filter.n_steps)
        return float(spectrum.eigenvalues[: filter.rank][-1])


class Solver(Protocol):
    """A way to fit any kernel to one training set, and to tune the filter if that is left open."""

    @property
    def data(self) -> TrainingSet: ...

    @property
    def size(self) -> int:
        """The order of the matrix that it factorises."""

    def shrunk(self, size: int) -> "Solver":
        """Return a cheaper solver of the same kind, on fewer rows, for screening kernels."""

    def solve(self, kernel: Kernel, start: Filter | None = None) -> Solution:
        """Fit and validate. `start` is this kernel's best filter on fewer rows, if known."""

    def fixed(self, filter: Filter, data: TrainingSet) -> "Solver":
        """Return the solver with its filter fixed, and the rows' weights or groups replaced."""


class Route(Solver, Protocol):
    """A solver that also gives error bars: the exact, the landmark or the local one."""

    @property
    def name(self) -> str: ...

    @property
    def takes_noise(self) -> bool:
        """Whether its ridge is the noise that was learned with the kernel, and is not tuned."""

    def fixed(self, filter: Filter, data: TrainingSet) -> "Route": ...

    def error_bars(self, kernel: Kernel, solution: Solution) -> tuple[KernelBars, Expected | None]:
        """Return error bars scaled to the validation, and the variances they give its residuals."""
