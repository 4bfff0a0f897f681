"""Learning a kernel from labels, by the marginal likelihood that propagation approximates.

At the sites where it settles, the gradient is that of a Gaussian likelihood whose targets and noise
are the sites' (Rasmussen and Williams, equation 5.27).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._backend.linalg import mirror_lower, subtract_product
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.transforms import Affine
from eigenfit._kernels.trend import Trend
from eigenfit._selection.families import Examples, Family, Parameters, kernel_of
from eigenfit._selection.learning import Learned, Learner
from eigenfit._selection.marginal_likelihood import MarginalLikelihood
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.likelihoods import Gaussian
from eigenfit._solvers.probit import tallied
from eigenfit._solvers.probit_routes import conditioned
from eigenfit._solvers.propagation import in_precision, propagate
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import Ridge
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

NOISE = 0.1  # the probit's, in the units of a family, whose amplitudes start at about 1
_BATCH_CLASSES = 2
_FEW_ROWS = 50  # A smaller class is drawn as if it had this many.
_LEAST_NOISE = 2e-4  # over the amplitude, which grows without end where the classes are separable


class ProbitMarginalLikelihood(MarginalLikelihood):
    """A batch's targets are its counts of each class. Adam needs no loss, so there is none."""

    def __init__(self, family: Family, size: int) -> None:
        super().__init__(family, size)
        self._rng = np.random.default_rng(0)

    def _differentiate(self, matrix: Array, batch: Examples) -> float:
        counts = tallied(batch.y)
        gram = in_precision(mirror_lower(matrix.T).T / NOISE, counts)
        # A few classes, each as likely as it has labels on its rarer side.
        chances, most = counts.sum(axis=1).min(axis=1) + 1e-9, min(_BATCH_CLASSES, len(counts))
        matrix[:] = 0
        for own in self._rng.choice(counts, most, replace=False, p=chances / chances.sum()):
            last = propagate(gram, own)
            matrix += last.precision().T
            subtract_product(matrix, last.coefficients[:, None], last.coefficients[None])
        matrix /= NOISE
        return math.nan


@dataclass(frozen=True)
class ProbitLearner(Learner):
    @classmethod
    def of(
        cls, name: str, likelihood: Gaussian, rows: Sample, has_constant: bool, basis: Affine | None
    ) -> Learner:
        learner = super().of(name, likelihood, rows, has_constant, basis)
        counts, ones = rows.weights[:, None] * rows.y, np.ones(len(rows))
        # Batches draw the classes evenly, or a rare one would teach little. As in a case-control
        # study, that changes mostly the constant.
        chances = rows.y @ (1 / np.maximum(rows.y.sum(axis=0), _FEW_ROWS))
        examples = replace(learner.examples, y=counts, weights=ones, pure_error=0, chances=chances)
        return replace(learner, examples=examples)

    def _maximised(
        self, examples: Examples, pilot: Parameters | None, rng: np.random.Generator
    ) -> Parameters:
        return self._on_batches(examples, pilot, rng, ProbitMarginalLikelihood)

    def _solved(self, parameters: Parameters) -> Learned:
        kernel, trend = kernel_of(self.family, parameters), self._trend(parameters)
        noise = (NOISE + parameters.noise) / parameters.amplitudes.sum()
        noise = max(float(f"{noise:.4g}"), _LEAST_NOISE)
        return Learned(parameters, kernel, trend, noise, solved(self.screen, kernel, trend, noise))


def solved(rows: TrainingSet, kernel: Kernel, trend: Trend, noise: float) -> Solution:
    """Exactly, on a few rows."""
    fit = conditioned(ExactSolver(rows, FilterChoice("ridge", noise), trend), kernel)
    return Solution(fit.function, fit.validation, Ridge(noise))
