"""Learning a kernel for a training set, and measuring how much that flatters its validation.

Leave-one-out removes a row from the solve, but the row has still shaped the kernel. So a pilot
kernel is trained without a fold of the rows, and the final one goes on from it with all of them.
Going from the pilot to the final kernel, errors shrink more on the fold than on the rows that both
saw. That excess is the optimism, by which the final kernel's held-out residuals are multiplied.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenfit._arguments import generator
from eigenfit._compute.progress import task
from eigenfit._compute.resources import FLOAT_BYTES
from eigenfit._compute.threads import thread_map
from eigenfit._data.training import TrainingSet
from eigenfit._kernels.sum import Sum
from eigenfit._learning.examples import Examples
from eigenfit._learning.family import Parameters, kernel_and_noise
from eigenfit._learning.likelihood import JITTER
from eigenfit._learning.material import family_and_examples
from eigenfit._learning.training import Schedule, train
from eigenfit._solve.cholesky import CholeskySolver
from eigenfit._solve.exact import ExactSolver
from eigenfit._solve.sizes import exact_rows_within
from eigenfit._solve.solution import Solution
from eigenfit._solve.tuning import FilterChoice
from eigenfit._solve.validation import Validation
from eigenfit._types import Array

_FOLDS = 4
_PILOT_RATE, _FINAL_RATE = 0.25, 0.15
# The final kernel has had twice a pilot's steps, and has overfitted further. This power of the
# measured ratio makes up for that on simulated tables of 300 rows and 100 columns.
_FURTHER_FITTING = 1.4


@dataclass(frozen=True)
class Learned:
    parameters: Parameters
    kernel: Sum
    alpha: float | None  # the ridge that the learned noise stands for, unless it must be tuned
    screened: Solution  # on the screening rows, and corrected for the optimism
    optimism: float = 1.0

    def cautious_score(self, solution: Solution) -> float:
        """A large optimism is also an uncertain one, so part of it counts again."""
        return float(solution.validation.score * self.optimism**0.5)


def corrected(solution: Solution, optimism: float) -> Solution:
    """With a learned kernel's optimism taken out of the validation."""
    old = solution.validation
    residuals = optimism * old.residuals
    growth = old.sample.mean_square(residuals) - old.sample.mean_square(old.residuals)
    new = replace(old, residuals=residuals, mean_square=old.mean_square + growth, is_exact=False)
    return replace(solution, validation=new)


def screening_rows(data: TrainingSet) -> TrainingSet:
    """Those on which kernels are compared."""
    return data.head(min(data.resources.effort.judging_rows, exact_rows_within(data.resources)))


class Learner:
    def __init__(self, data: TrainingSet, *, intercept: bool) -> None:
        self.data, self.intercept, self.effort = data, intercept, data.resources.effort
        self.screen = screening_rows(data)
        self.family, examples = family_and_examples(data)
        self.unit_weight = float(np.median(examples.weights))
        self.examples = replace(examples, weights=examples.weights / self.unit_weight)
        self.folds = _folds(self.examples, len(self.screen.sample), self.effort.judged_rows)

    @cached_property
    def pilot(self) -> Learned:
        """Trained without the first fold."""
        return self._pilot(0)

    @cached_property
    def pilots(self) -> list[Learned]:
        """One trained without each fold."""
        others = range(1, self.folds.max() + 1)
        return [self.pilot, *thread_map(self._pilot, others, workers=2)]

    def preview(self) -> Validation:
        """The pilot's errors on enough rows to compare targets, whose tails are long."""
        pilot = self.pilot
        rows = min(self.effort.preview_rows, exact_rows_within(self.data.resources))
        if pilot.alpha is None or len(self.screen.sample) == len(self.data.sample):
            return pilot.screened.validation
        return self._solve(self.data.head(rows), pilot.kernel, pilot.alpha).validation

    def judged(self, fold: int) -> Array:
        """Which of the screening rows are in this fold."""
        return np.asarray(self.folds[: len(self.screen.sample)] == fold)

    def finish(self) -> Learned:
        schedule = self._schedule(self.effort.learning_batch_rows, _FINAL_RATE)
        final = self._train(self.examples, schedule, "final", self.pilot.parameters)
        # Absolute errors, since a few rows would decide a ratio of squares.
        totals = np.zeros((2, 2))
        for fold, pilot in enumerate(self.pilots):
            errors = np.array([_absolute_errors(each.screened) for each in (pilot, final)])
            totals += errors @ np.column_stack([self.judged(fold), ~self.judged(fold)])
        (unseen, seen), (unseen_later, seen_later) = np.maximum(totals, 1e-100)
        optimism = max(1.0, float(unseen / unseen_later * seen_later / seen)) ** _FURTHER_FITTING
        return replace(final, screened=corrected(final.screened, optimism), optimism=optimism)

    def _pilot(self, fold: int) -> Learned:
        schedule = self._schedule(self.effort.pilot_batch_rows, _PILOT_RATE)
        return self._train(self.examples[self.folds != fold], schedule, f"pilot {fold}", None)

    def _schedule(self, batch_rows: int, rate: float) -> Schedule:
        """Few rows get few steps: more would only overfit them."""
        fewest, most = self.effort.learning_steps
        steps = min(max(len(self.examples) // self.effort.rows_per_step, fewest), most)
        # Two threads each hold about 7 square arrays, and 20 with an entry for each cell.
        floats_per_row = 2 * (7 * batch_rows + 20 * self.data.d)
        within_memory = self.data.resources.memory // (2 * FLOAT_BYTES * floats_per_row)
        return Schedule(steps, min(batch_rows, max(within_memory, 16)), rate)

    def _train(
        self, examples: Examples, schedule: Schedule, purpose: str, start: Parameters | None
    ) -> Learned:
        rng = generator(self.data.sampler.seed, purpose)
        with task("Learning the kernel", schedule.steps) as advance:
            parameters = train(self.family, examples, schedule, rng, start, advance)
        kernel, noise = kernel_and_noise(self.family, parameters)
        # The noise is that within a group, and it cannot be told from zero near the jitter.
        is_ridge = examples.groups is None and noise > 100 * JITTER
        alpha = float(f"{self.unit_weight * noise:.4g}") if is_ridge else None
        return Learned(parameters, kernel, alpha, self._solve(self.screen, kernel, alpha))

    def _solve(self, data: TrainingSet, kernel: Sum, alpha: float | None) -> Solution:
        if alpha is None:
            return ExactSolver(data, FilterChoice("ridge"), self.intercept).solve(kernel)
        return CholeskySolver(data, alpha, self.intercept).solve(kernel)


def _folds(examples: Examples, screened: int, wanted: int) -> Array:
    """Each row's fold, or −1: as few folds as hold `wanted` screening rows. Groups stay whole."""
    if examples.groups is None:
        size = min(-(-len(examples) // _FOLDS), -(-screened // 2))
        folds = np.arange(len(examples)) // size
    else:
        _, firsts, codes = np.unique(examples.groups, return_index=True, return_inverse=True)
        folds = np.argsort(np.argsort(firsts))[codes] % _FOLDS
    held = np.cumsum(np.bincount(folds[:screened]))
    return np.where(folds <= min(int(np.searchsorted(held, wanted)), len(held) - 1), folds, -1)


def _absolute_errors(solution: Solution) -> Array:
    validation = solution.validation
    return np.asarray(
        np.sqrt(validation.sample.weights) * np.abs(validation.residuals).mean(axis=1)
    )
