"""The wrapper that runs expectation propagation on any route, and tunes the probit's noise."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._likelihoods.probit_routes import GaussianRoute, propagated, with_constant
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.nystrom import covering_landmarks
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.solution import Route, Solution
from eigenfit._solvers.spectrum import Filter, exact_rows_within

NOISE = 0.1  # the probit's noise variance while a kernel is learned, whose own starts near 1

_STEP = 4.0  # the factor between the noises that are tried
_LOWEST, _HIGHEST = 1e-3, 100  # the range of those noises, over the kernel's variance
_LEAST = 2e-4  # the floor of a learned noise, which falls without end if classes are separable
_PLATEAU = 5e-3  # a smaller relative gain in the loss does not justify another step
_VARIANCE_ROWS = 96  # the landmarks of the coarse posterior variance


@dataclass(frozen=True)
class ProbitSolver:
    """A `Route` for class labels, which wraps a Gaussian one.

    The wrapped route supplies the rows, landmarks or cells. Its ridge is the probit's noise.
    """

    route: GaussianRoute
    is_long: bool  # the table has more rows than the sample

    @classmethod
    def of(cls, route: Route, *, is_long: bool) -> "ProbitSolver":
        assert isinstance(route, GaussianRoute)
        return cls(route, is_long)

    @property
    def name(self) -> str:
        return self.route.name

    @property
    def data(self) -> TrainingSet:
        return self.route.data

    @property
    def size(self) -> int:
        return self.route.size

    @property
    def takes_noise(self) -> bool:
        return self.route.takes_noise

    def shrunk(self, size: int) -> "ProbitSolver":
        return replace(self, route=self._on_first_rows(size))

    def fixed(self, filter: Filter, data: TrainingSet) -> "ProbitSolver":
        route = self.route.fixed(filter, data)
        return replace(
            self, route=replace(route, choice=replace(route.choice, setting=filter.setting))
        )

    def solve(self, kernel: Kernel, start: Filter | None = None) -> Solution:
        route = self.route
        if route.choice.setting is not None:
            return propagated(route, kernel, max(route.choice.setting, _LEAST))
        few = self._on_first_rows(self.data.resources.effort.screening_rows)
        is_whole = route.name == few.name and route.size == few.size
        if route.noise is not None and not is_whole:  # It was tuned on those rows already.
            return propagated(route, kernel, route.noise)
        tuned = self._tuned(few, kernel, route.noise or (start and start.setting) or None)
        return tuned if is_whole else propagated(route, kernel, tuned.alpha)

    def error_bars(self, kernel: Kernel, solution: Solution) -> tuple[KernelBars, None]:
        """Return the posterior given a few landmarks that cover the rows, each as one label."""
        kernel, sample = with_constant(kernel, self.route.trend), self.data.sample
        size = min(_VARIANCE_ROWS, len(sample))
        X = covering_landmarks(kernel, self.data, sample[size : 10 * size], size).X
        posterior = Posterior(kernel, X, np.full(len(X), solution.alpha))
        return KernelBars(posterior, solution.alpha, np.ones(1)), None

    def _on_first_rows(self, size: int) -> ExactSolver:
        data = self.data.head(min(size, exact_rows_within(self.data.resources)))
        return ExactSolver(data, self.route.choice, self.route.trend)

    def _tuned(self, rows: ExactSolver, kernel: Kernel, start: float | None) -> Solution:
        """Return the solution whose noise has the lowest held-out loss, by steps from `start`.

        A noise that was found on fewer rows may only fall, since sparser labels look noisier. With
        groups it may rise too, since it was learned within them.
        """
        solved = cache(lambda noise: propagated(rows, kernel, noise))

        def gains(noise: float, factor: float, margin: float) -> bool:
            if not _LOWEST <= noise * factor <= _HIGHEST:
                return False
            new, old = (solved(each).validation.score for each in (noise * factor, noise))
            return new < (1 - margin) * old

        noise, may_rise = max(start or NOISE, _LEAST), start is None or rows.data.groups is not None
        for factor in [1 / _STEP, _STEP][: 1 + may_rise]:
            first = noise
            while gains(noise, factor, _PLATEAU):
                noise *= factor
            if noise != first:
                break
        # A long table bears less noise than these few rows, so there a tie goes to the lower one.
        is_lower = self.is_long and gains(noise, 1 / _STEP, -_PLATEAU)
        return solved(noise / _STEP if is_lower else noise)
