"""Learning a kernel by marginal likelihood, and scoring it only on rows that did not teach it.

Leave-one-out removes a row from the solve, but the row has still shaped the kernel. So pilot
kernels are learned, each without one fold of the rows, and are judged on that fold (cross-fitting).
On a short table every row is in a fold, and those residuals are the model's validation. On a long
one, one fold is enough to measure the optimism by which the other residuals are too small.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._arguments import generator
from eigenfit._backend.progress import task
from eigenfit._backend.resources import FLOAT_BYTES
from eigenfit._backend.threads import serial_blas, thread_map
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, outlying_rows
from eigenfit._kernels.named import ARD, LearnedKernel
from eigenfit._kernels.sum import Sum
from eigenfit._kernels.transforms import Affine
from eigenfit._kernels.trend import Trend
from eigenfit._selection.anisotropy import anisotropy
from eigenfit._selection.ard import ArdFamily, interpolating, smoothnesses
from eigenfit._selection.categories import Categories, WithCategories
from eigenfit._selection.families import Examples, Family, Parameters, kernel_of
from eigenfit._selection.marginal_likelihood import JITTER, MarginalLikelihood
from eigenfit._selection.optimisers import adam, lbfgs, neighbourhoods
from eigenfit._selection.series import WithTime
from eigenfit._selection.sites import Mapped, is_large_map, map_family, patches
from eigenfit._selection.warped import WarpedFamily
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._solvers.likelihoods import Gaussian
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import WORKSPACE, exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

_FOLDS = 4
_PILOT_RATE, _FINAL_RATE = 0.25, 0.15
_MOST_TARGETS = 64


@dataclass(frozen=True)
class Learned:
    parameters: Parameters
    kernel: Sum
    trend: Trend
    noise: float | None  # as a ridge. With groups it is only that within them, and so no ridge
    screened: Solution  # on the screening rows


@dataclass(frozen=True)
class Learner:
    """One family of kernels, for one likelihood."""

    name: str
    family: Family
    likelihood: Gaussian
    has_constant: bool
    basis: Affine | None  # of the trend's slopes
    examples: Examples  # they start with the sample's rows
    unit_weight: float

    @classmethod
    def of(
        cls, name: str, likelihood: Gaussian, rows: Sample, has_constant: bool, basis: Affine | None
    ) -> "Learner":
        y = rows.y[:, :: math.ceil(rows.y.shape[1] / _MOST_TARGETS)]
        y = y - np.average(y, axis=0, weights=rows.weights)
        unit = float(np.median(rows.weights))
        slopes = None if basis is None else basis(rows.X)
        pure_error = float(rows.scatter.mean() / rows.copies.mean()) / unit
        examples = Examples(rows.X, y, rows.weights / unit, rows.groups, slopes, pure_error)
        data = likelihood.data
        categories = Categories.of(data, rows.X)
        numbers = replace(examples, X=categories.mask(rows.X))
        family = ArdFamily.of(data) if name == ARD else _flexible_family(data, numbers)
        if categories.count:
            family = WithCategories.of(family, categories, rows.X)
        family = WithTime.of(family, data)
        learner = cls(name, family, likelihood, has_constant, basis, examples, unit)
        size = learner._within_memory(data.resources.effort.ard_rows[1])
        stretch = anisotropy(numbers, data.scaling, size)
        return replace(learner, family=Mapped(family, stretch)) if stretch else learner

    @property
    def screen(self) -> TrainingSet:
        """The rows on which kernels are solved, to be compared."""
        data = self.likelihood.data
        effort = data.resources.effort
        rows = effort.screening_rows if data.groups is None else effort.screening_group_rows
        return data.head(min(rows, exact_rows_within(data.resources)))

    def learn(self, rows: Array | slice, purpose: str, pilot: Learned | None = None) -> Learned:
        """From these examples: a pilot, or the final kernel that goes on from one."""
        rng = generator(self.likelihood.data.sampler.seed, purpose)
        start = None if pilot is None else pilot.parameters
        with serial_blas():
            parameters = self._maximised(self.examples[rows], start, rng)
        return self._solved(parameters)

    def _maximised(
        self, examples: Examples, pilot: Parameters | None, rng: np.random.Generator
    ) -> Parameters:
        if pilot and self.name != ARD and is_large_map(data := self.likelihood.data):
            return lbfgs(self.family, patches(examples, data, rng), [pilot], [pilot.profiles])
        if self.name != ARD:
            return self._on_batches(examples, pilot, rng, MarginalLikelihood)
        family, effort = self.family, self.likelihood.data.resources.effort
        size = self._within_memory(effort.ard_rows[pilot is not None])
        blocks = [examples[:size]]
        if pilot and len(examples) > 2 * size:  # Only near rows show the fine scales.
            (near,) = neighbourhoods(family, pilot, examples.X, np.array([size]), size)
            blocks.append(examples[near])
        starts = [family.start, interpolating(family.start)]
        if pilot and len(examples) > effort.ard_rows[0]:
            starts = [pilot]
        return lbfgs(family, blocks, starts, smoothnesses(family.start))

    def _on_batches(
        self,
        examples: Examples,
        pilot: Parameters | None,
        rng: np.random.Generator,
        objective: type[MarginalLikelihood],
    ) -> Parameters:
        effort = self.likelihood.data.resources.effort
        fewest, most = effort.learning_steps  # More steps would only overfit few rows.
        size = effort.learning_batch_rows if pilot else effort.pilot_batch_rows
        return adam(
            *(self.family, examples, pilot or self.family.start, rng),
            steps=min(max(len(self.examples) // effort.rows_per_step, fewest), most),
            batch_rows=self._within_memory(size),
            rate=_FINAL_RATE if pilot else _PILOT_RATE,
            objective=objective,
        )

    def _within_memory(self, batch_rows: int) -> int:
        """Two threads each hold about 7 square arrays, and 20 with an entry for each cell."""
        data = self.likelihood.data
        floats_per_row = 2 * (7 * batch_rows + 20 * data.d)
        return min(batch_rows, max(data.resources.memory // (2 * FLOAT_BYTES * floats_per_row), 16))

    def _trend(self, parameters: Parameters) -> Trend:
        size = math.sqrt(parameters.slope_variance / parameters.amplitudes.sum())
        return Trend(self.has_constant, (self.basis.times(size),) if self.basis else ())

    def _solved(self, parameters: Parameters) -> Learned:
        kernel, trend = kernel_of(self.family, parameters), self._trend(parameters)
        total = float(parameters.amplitudes.sum())
        ridge = self.unit_weight * (
            (parameters.noise + self.examples.pure_error) / total
            + JITTER * (1 + parameters.slope_variance / total)
        )
        noise = float(f"{ridge:.4g}") if self.examples.groups is None else None
        solution = ExactSolver(self.screen, FilterChoice("ridge"), trend, noise).solve(kernel)
        return Learned(parameters, kernel, trend, noise, solution)


@dataclass(frozen=True)
class CrossFit:
    """A learner's pilots."""

    learner: Learner
    folds: Array  # of each screening row, or −1
    pilots: list[Learned]

    @property
    def validation(self) -> Validation:
        """Each screening row as its fold's pilot predicts it, or else the first."""
        each = [pilot.screened.validation for pilot in self.pilots]
        residuals = np.array([validation.residuals for validation in each])
        return each[0].with_residuals(residuals[self.folds.clip(0), np.arange(len(self.folds))])

    @property
    def losses(self) -> Losses:
        """Of the rows in folds, in the target's own units."""
        latent = self.validation
        losses = self.learner.likelihood.validated(latent).losses
        rows = np.isin(losses.positions, latent.sample.positions[self.folds >= 0])
        groups = None if losses.groups is None else losses.groups[rows]
        return Losses(losses.positions[rows], losses.values[rows], groups)

    def finish(self) -> "Finished":
        with task("Learning the kernel", None):
            final = self.learner.learn(slice(None), "final", self.pilots[0])
        # Absolute errors, since a few rows would decide a ratio of squares.
        totals = np.zeros((2, 2))
        for fold, pilot in enumerate(self.pilots):
            errors = np.array(
                [absolute_errors(each.screened.validation) for each in (pilot, final)]
            )
            totals += errors @ np.column_stack([self.folds == fold, self.folds != fold])
        # The final kernel gains more on rows that a pilot did not see than on those that it did.
        (unseen, seen), (unseen_later, seen_later) = np.maximum(totals, 1e-100)
        optimism = max(1.0, float(unseen / unseen_later * seen_later / seen))
        data, link = self.learner.likelihood.data, self.learner.likelihood.link
        name = LearnedKernel.of(
            self.learner.name,
            kernel=final.kernel,
            slopes=final.trend.slopes,
            scaling=data.scaling,
            width=data.width,
            target_transform=link.name,
            optimism=optimism,
            labels=data.labels,
        )
        is_whole = self.folds.min() >= 0 and len(self.folds) == data.distinct
        return Finished(name, final, self.validation if is_whole else None)


@dataclass(frozen=True)
class Finished:
    name: LearnedKernel
    learned: Learned
    of_pilots: Validation | None  # if every row was in a fold

    def cross_fitted(self, own: Validation) -> Validation | None:
        """A solver's validation with this kernel, less what the kernel learned from each row."""
        if self.of_pilots is None or len(own.sample) != len(self.of_pilots.sample):
            return None
        learned = self.of_pilots.residuals - self.learned.screened.validation.residuals
        return own.with_residuals(own.residuals + learned)


def cross_fit(learners: list[Learner]) -> list[CrossFit]:
    """All the pilots, side by side. The learners have the same rows, and so the same folds."""
    first = learners[0]
    data, screened = first.likelihood.data, len(first.screen.sample)
    folds = _folds(first.examples, screened, data.resources.effort.judged_rows)
    count = int(folds.max()) + 1
    work = [(learner, fold) for learner in learners for fold in range(count)]
    with task("Trying kernels", len(work)) as advance:

        def pilot(item: tuple[Learner, int]) -> Learned:
            learner, fold = item
            learned = learner.learn(folds != fold, f"pilot {fold}")
            advance(1)
            return learned

        workers = data.resources.workers(WORKSPACE * screened**2)
        pilots = thread_map(pilot, work, workers=workers)
        each = list(pilots)
    return [
        CrossFit(learner, folds[:screened], each[k * count : (k + 1) * count])
        for k, learner in enumerate(learners)
    ]


def learning_rows(data: TrainingSet) -> Sample:
    """The sample; or a larger one, whose neighbours show finer scales, and the rare rows."""
    if data.is_all_sampled:
        return data.sample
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


def _flexible_family(data: TrainingSet, examples: Examples) -> Family:
    def warped(X: Array) -> Family:
        return WarpedFamily.of(X, examples.weights, data.feature_index[data.scaling.columns])

    is_map = data.scaling.geometry.is_map
    return map_family(examples.X, data.scaling, warped) if is_map else warped(examples.X)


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


def absolute_errors(validation: Validation) -> Array:
    weights = np.sqrt(validation.sample.weights)
    return np.asarray(weights * np.abs(validation.residuals).mean(axis=1))
