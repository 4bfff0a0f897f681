"""Learning a kernel for a training set, and measuring how much that flatters its validation.

Leave-one-out removes a row from the solve, but the row has still shaped the kernel. So a pilot
kernel is trained without a fold of the rows, and the final one goes on from it with all of them.
Going from the pilot to the final kernel, errors shrink more on the fold than on the rows that both
saw. That excess is the optimism, by which the final kernel's held-out residuals are multiplied.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenfit._arguments import generator
from eigenfit._backend.progress import task
from eigenfit._backend.resources import FLOAT_BYTES
from eigenfit._backend.threads import thread_map
from eigenfit._data.geometry import SITE_COLUMNS
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, outlying_rows
from eigenfit._kernels.sum import Sum
from eigenfit._messages import holding_warnings
from eigenfit._selection.families import (
    Combined,
    Examples,
    Family,
    OffsetFamily,
    Parameters,
    kernel_and_noise,
)
from eigenfit._selection.marginal_likelihood import JITTER
from eigenfit._selection.optimisers import Schedule, train
from eigenfit._selection.search import Search, Trial, Tried, candidates
from eigenfit._selection.sites import GlobeFamily
from eigenfit._selection.warped import TableFamily
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import CholeskySolver
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

_MOST_TARGETS = 64
_NARROW = 0.05  # in standard deviations
_FEW_OTHERS = 2  # columns beside a site, such as time and depth, that need no warps


def family_and_examples(data: TrainingSet) -> tuple[Family, Examples]:
    """The examples start with the sample's rows."""
    rows = data.sample if data.is_all_sampled else _beyond_the_sample(data)
    y = rows.y[:, :: math.ceil(rows.y.shape[1] / _MOST_TARGETS)]
    y = y - np.average(y, axis=0, weights=rows.weights)
    return _family(data, rows, y), Examples(rows.X, y, rows.weights, rows.groups)


def _family(data: TrainingSet, rows: Sample, y: Array) -> Family:
    if data.scaling.has_sites and data.d <= SITE_COLUMNS + _FEW_OTHERS:
        return GlobeFamily.of(rows.X)
    table = TableFamily.of(rows.X, rows.weights, data.owners[data.scaling.columns])
    family: Family = table
    if not data.is_all_sampled and (offsets := OffsetFamily.of(rows.X, y)):
        family = Combined(_narrowed(table, offsets.levels.columns), offsets)
    return Combined(GlobeFamily.of(rows.X), family) if data.scaling.has_sites else family


def _narrowed(table: TableFamily, columns: Array) -> TableFamily:
    """With these columns starting as all but irrelevant."""
    ramps = table.ramps
    is_narrowed = np.isin(ramps.columns, columns) & (ramps.widths > 0)
    return replace(table, ramps=replace(ramps, widths=np.where(is_narrowed, _NARROW, ramps.widths)))


def _beyond_the_sample(data: TrainingSet) -> Sample:
    """A larger sample, whose neighbours show finer scales; and the rare rows that it misses."""
    effort, width = data.resources.effort, data.d + 2 * len(data.scaling.y_scale) + 5
    within_memory = data.resources.memory // (8 * FLOAT_BYTES * width)
    size = min(effort.learning_cells // data.d, within_memory)
    drawn = data.sample
    if size > len(drawn):
        drawn = replace(data.sampler, size=size).draw(data.rows)
    if drawn.copies.sum() == data.count:
        return drawn
    rare = outlying_rows(data, len(data.sample) // 5)
    return Sample.joined([drawn, rare[~np.isin(rare.keys[:, 1], drawn.keys[:, 1])]])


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


_KERNELS = ("rbf", "laplace", "laplace_l1")  # the others lie between these in smoothness
# The learned kernel's squared error over the rival's. A tie on few rows is settled by the full
# search of fixed kernels. On many, where that is slow and learning gains more, learning takes it.
_CLEAR_WIN, _NO_LOSS, _HOPELESS = 0.85, 1.08, 2.0
_OVERFITTING = 1.05  # an optimism
# Without noise, a smooth kernel gains so fast from rows that a few cannot rank it. The signs are
# a tiny squared error, or one that falls faster than this power of the rows.
_TINY, _STEEP = 1e-4, 1.2


@dataclass(frozen=True)
class Rival:
    best: Trial  # on the screening rows
    tried: list[Tried]
    is_noise_free: bool = False

    @classmethod
    def of(cls, screen: TrainingSet, *, intercept: bool) -> "Rival":
        solver = ExactSolver(screen, FilterChoice("ridge"), intercept)
        few = solver.shrunk(screen.resources.effort.rival_rows)
        first, second = Search(few), Search(solver)
        with holding_warnings():
            finalists = first.choose(candidates(_KERNELS, None, screen))
            earlier = first.solve(finalists)
            best = second.solve([earlier.candidate])
        is_steep = best.score < earlier.score * (few.size / solver.size) ** _STEEP
        return cls(best, first.tried + second.tried, is_steep or best.score < _TINY)

    def is_far_ahead(self, learner: Learner) -> bool:
        """Whether the pilot does so badly, on the rows it never saw, that training should stop."""
        return self._leads(learner, [learner.pilot], _HOPELESS)

    def is_safer(self, learner: Learner, learned: Learned) -> bool:
        """Whether learning overfits, and shows no gain on unseen rows.

        The corrected score is then too uncertain to go by: on pure noise it sometimes wins.
        """
        return learned.optimism > _OVERFITTING and self._leads(learner, learner.pilots, 1.0)

    def is_beaten(self, learned: Learned, data: TrainingSet) -> bool:
        is_many = data.distinct > data.resources.effort.contested_rows
        bar = (_NO_LOSS if is_many else _CLEAR_WIN) * self.best.score
        return learned.cautious_score(learned.screened) < bar and not self.is_noise_free

    def _leads(self, learner: Learner, pilots: list[Learned], factor: float) -> bool:
        """Whether the pilots' squared error, each on its own fold, is over `factor` times ours."""
        own = theirs = 0.0
        for fold, pilot in enumerate(pilots):
            own += _mean_square(self.best.solution.validation, learner.judged(fold))
            theirs += _mean_square(pilot.screened.validation, learner.judged(fold))
        return theirs > factor * own


def _mean_square(validation: Validation, rows: Array) -> float:
    return float(validation.sample[rows].mean_square(validation.residuals[rows]).mean())
