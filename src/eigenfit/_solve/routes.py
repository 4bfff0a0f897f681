"""Ways to fit a kernel: exactly, or through landmarks. Random features are a third."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

from eigenfit._compute.basis import evaluate, moments
from eigenfit._compute.resources import FLOAT_BYTES, Resources
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solve.landmarks import Landmarks
from eigenfit._solve.problems import DualProblem, PrimalProblem
from eigenfit._solve.spectrum import WORKSPACE
from eigenfit._solve.tuning import Expansion, FilterChoice, Fit, Tuned

QUICK_EXACT_ROWS = 5000
_LANDMARK_FLOPS = 3e11  # what a pass over the rows may cost by default
_SHORT_WAY_FLOPS = 5e10  # a lighter pass would give up digits to save under a second
_LANDMARK_RANGE = (1000, 4000)
_PRIMAL_WORKSPACE = WORKSPACE + 2  # the sums, and a factor or a second thread's share


class Route(Protocol):
    @property
    def data(self) -> TrainingSet: ...

    @property
    def size(self) -> int:
        """The order of the matrix that a fit decomposes."""

    def shrunk(self, size: int) -> "Route":
        """A cheaper fit of the same kind, on fewer rows, for screening."""

    def fit(self, kernel: Kernel, pilot: Fit | None) -> Fit:
        """`pilot` is the same kernel's fit on fewer rows, if there was one."""


@dataclass(frozen=True)
class ExactRoute:
    data: TrainingSet
    choice: FilterChoice
    intercept: bool

    @property
    def size(self) -> int:
        return len(self.data.sample)

    def shrunk(self, size: int) -> "ExactRoute":
        return replace(self, data=self.data.head(size))

    def decompose(self, kernel: Kernel) -> DualProblem:
        sample = self.data.sample
        return DualProblem.of(kernel.gram(sample.X), sample, intercept=self.intercept)

    def fit(self, kernel: Kernel, pilot: Fit | None) -> Fit:
        problem = self.decompose(kernel)
        filters = self.choice.candidates(problem.spectrum)
        tuned = Tuned.best(filters, problem.held_out(filters), problem.spectrum)
        basis = KernelColumns(kernel, self.data.sample.X)
        expansion = Expansion(basis, *problem.solve(tuned.filter))
        return Fit(kernel, expansion, tuned, problem.spectrum.without_vectors())


@dataclass(frozen=True)
class LandmarkRoute:
    data: TrainingSet
    choice: FilterChoice
    intercept: bool
    size: int

    def shrunk(self, size: int) -> "LandmarkRoute":
        return replace(self, data=self.data.head(self.data.distinct * size // self.size), size=size)

    def decompose(self, landmarks: Landmarks) -> PrimalProblem:
        sums = moments(self.data.rows, landmarks, self.data.resources)
        return PrimalProblem.of(landmarks.finish(sums), intercept=self.intercept)

    def fit(self, kernel: Kernel, pilot: Fit | None) -> Fit:
        whitened = Landmarks.of(kernel, self.data.sample.X[: self.size])
        if self.choice.kind != "ridge" or self.data.count * self.size**2 <= _SHORT_WAY_FLOPS:
            return self._fit(whitened, whitened)
        weight = self.data.sample.weights.sum() * self.data.distinct / len(self.data.sample)
        # Only a ridge says how much rounding a fit can bear, and it is not known before the pass.
        guess = self.choice.setting
        if guess is None:
            guess = pilot.tuned.setting / 3 if pilot else 1e-3 * weight / self.data.count
        landmarks = whitened.cheapest(weight, guess)
        fit = self._fit(landmarks, whitened)
        if not landmarks.is_accurate(weight, fit.tuned.setting + fit.spectrum.eigenvalues[-1]):
            fit = self._fit(whitened, whitened)
        return fit

    def _fit(self, landmarks: Landmarks, whitened: Landmarks) -> Fit:
        problem, sample = self.decompose(landmarks), scored_rows(self.data, self.size)
        filters = self.choice.candidates(problem.spectrum)
        is_all = len(sample) == self.data.distinct
        held_out = problem.held_out(filters, sample, evaluate(whitened, sample.X), is_all=is_all)
        tuned = Tuned.best(filters, held_out, problem.spectrum)
        coefficients, intercept = problem.solve(tuned.filter)
        expansion = Expansion(whitened.columns, whitened.unwhiten(coefficients), intercept)
        return Fit(whitened.columns.kernel, expansion, tuned, problem.spectrum.without_vectors())


def scored_rows(data: TrainingSet, size: int) -> Sample:
    """The rows that a fit on `size` functions leaves out in turn: all, or as many as is quick."""
    wanted = QUICK_EXACT_ROWS if data.distinct <= max(QUICK_EXACT_ROWS, 10 * size) else 2000
    return data.sample[: max(2, min(wanted, data.resources.memory // (FLOAT_BYTES * 6 * size)))]


def exact_rows_within(resources: Resources) -> int:
    """The most rows that an exact solve takes unasked."""
    return max(2, min(QUICK_EXACT_ROWS, math.isqrt(resources.memory // (FLOAT_BYTES * WORKSPACE))))


def basis_size_within(resources: Resources) -> int:
    return math.isqrt(resources.memory // (FLOAT_BYTES * _PRIMAL_WORKSPACE))


def require_exact(resources: Resources, rows: int, remedy: str) -> None:
    resources.require(WORKSPACE * rows**2, f"An exact solve on {rows:,} rows", remedy)


def require_basis(resources: Resources, size: int, functions: str, remedy: str) -> None:
    resources.require(_PRIMAL_WORKSPACE * size**2, f"A fit on {size:,} {functions}", remedy)


def default_route(
    data: TrainingSet, choice: FilterChoice, *, intercept: bool
) -> ExactRoute | LandmarkRoute:
    """Exact while that is quick and fits; then as many landmarks as a quick pass allows."""
    if data.is_all_sampled and data.distinct <= exact_rows_within(data.resources):
        return ExactRoute(data, choice, intercept)
    fewest, most = _LANDMARK_RANGE
    quick = min(max(math.isqrt(int(_LANDMARK_FLOPS / data.count)), fewest), most)
    size = min(quick, len(data.sample), max(basis_size_within(data.resources), 10))
    require_basis(data.resources, size, "landmarks", "Use fewer rows")
    return LandmarkRoute(data, choice, intercept, size)
