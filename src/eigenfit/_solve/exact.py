"""Kernel regression on every distinct row, through the eigendecomposition of their Gram matrix."""

from dataclasses import dataclass, replace

from eigenfit._data.training import TrainingSet
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solve.dual import DualProblem
from eigenfit._solve.filters import Filter
from eigenfit._solve.solution import Expansion, Solution
from eigenfit._solve.tuning import FilterChoice


@dataclass(frozen=True)
class ExactSolver:
    data: TrainingSet
    choice: FilterChoice
    intercept: bool

    @property
    def size(self) -> int:
        return len(self.data.sample)

    def shrunk(self, size: int) -> "ExactSolver":
        return replace(self, data=self.data.head(size))

    def fixed(self, filter: Filter, data: TrainingSet) -> "ExactSolver":
        return replace(self, data=data, choice=replace(self.choice, setting=filter.setting))

    def decompose(self, kernel: Kernel) -> DualProblem:
        sample = self.data.sample
        return DualProblem.of(kernel.gram(sample.X), sample, intercept=self.intercept)

    def solve(self, kernel: Kernel, pilot: Filter | None = None) -> Solution:
        problem = self.decompose(kernel)
        filter, validation = self.choice.tune(problem)
        function = Expansion(KernelColumns(kernel, self.data.sample.X), *problem.solve(filter))
        return Solution(function, validation, filter, problem.spectrum.without_vectors())
