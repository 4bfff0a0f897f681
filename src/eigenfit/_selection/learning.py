"""Learning a kernel by marginal likelihood, and scoring it on rows that it was not learned on.

Leave-one-out removes a row from the solve, but the row has still shaped the kernel. So pilot
kernels are learned quickly, each without one fold of the rows, and are judged on that fold. That is
cross-fitting. The pilots are solved on the screening rows, which are the first of the sample.

On a short table every row is in a fold, and those residuals are the model's validation. On a long
one, one fold is enough to measure the optimism: the factor by which other residuals are too small.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from eigenfit._arguments import generator
from eigenfit._backend.progress import task
from eigenfit._backend.resources import FLOAT_BYTES
from eigenfit._backend.threads import serial_blas, spans, thread_map
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, outlying_rows
from eigenfit._kernels.named import ARD, LearnedKernel
from eigenfit._kernels.sum import Sum
from eigenfit._kernels.transforms import Affine
from eigenfit._kernels.trend import Trend
from eigenfit._likelihoods.likelihood import Approximation, Likelihood, settled
from eigenfit._selection.anisotropy import anisotropy
from eigenfit._selection.ard import ArdFamily, interpolating, smoothnesses
from eigenfit._selection.categories import Categories, WithCategories
from eigenfit._selection.comparison import preferred
from eigenfit._selection.families import Examples, Family, Parameters, kernel_of
from eigenfit._selection.marginal_likelihood import JITTER, MarginalLikelihood
from eigenfit._selection.optimisers import adam, lbfgs, neighbourhoods
from eigenfit._selection.patches import (
    PATCH_ROWS,
    WithDetail,
    dimension,
    patches,
    patches_at_every_scale,
)
from eigenfit._selection.series import WithTime, time_basis
from eigenfit._selection.sites import Mapped, map_family
from eigenfit._selection.warped import WarpedFamily
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import WORKSPACE, Ridge, exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

_FOLDS = 4
_PILOT_RATE, _FINAL_RATE = 0.25, 0.15
_MOST_TARGETS = 64  # from which a shared kernel is learned
_COMPARED_PATCHES = 48
_SURFACE, _VOLUME = 2.5, 3.5  # the most dimensions, as measured, of rows that fill two and three


@dataclass(frozen=True)
class TrainedKernel:
    """A kernel with its trend and its noise, and their fit to the screening rows."""

    kernel: Sum
    trend: Trend
    noise: float | None  # as a ridge. With groups it is unknown, since it was learned within them
    screened: Solution

    @classmethod
    def of(
        cls, likelihood: Likelihood, kernel: Sum, trend: Trend, noise: float, *, is_final: bool
    ) -> "TrainedKernel":
        """Solve on the screening rows. A likelihood may refine the noise of a final kernel."""
        likelihood, ridge = screening(likelihood), Ridge(float(f"{noise:.4g}"))
        data = likelihood.data
        known = ridge.alpha if data.groups is None else None
        solver = likelihood.solver(ExactSolver(data, FilterChoice("ridge"), trend, known))
        if known and not is_final:
            solver = solver.fixed(ridge, data)
        solution = settled(likelihood, solver, kernel, solver.solve(kernel, ridge))[2]
        return cls(kernel, trend, known and solution.alpha, replace(solution, leave_out=None))

    def named(self, name: str, likelihood: Likelihood, optimism: float = 1.0) -> LearnedKernel:
        """Return the kernel as the attribute `kernel_` holds it."""
        data = likelihood.data
        return LearnedKernel.of(
            name,
            kernel=self.kernel,
            slopes=self.trend.slopes,
            scaling=data.scaling,
            width=data.width,
            target_transform=target_transform(likelihood),
            power=likelihood.power,
            noise=self.noise,
            fingerprint=likelihood.original.fingerprint,
            optimism=optimism,
            labels=data.labels,
        )

    def losses_on_sample(self, likelihood: Likelihood) -> Losses:
        """Return the loss of every row of the sample: held out if it is a screening row."""
        sample, screened = likelihood.data.sample, self.screened
        others, function = sample.X[len(screened.validation.sample) :], screened.function
        blocks = spans(len(others), likelihood.data.resources.block_rows(function.size))
        predictions = [
            screened.validation.predictions,
            *(function(others[rows]) for rows in blocks),
        ]
        return likelihood.validated(Validation.of(sample, np.vstack(predictions))).losses


def screening(likelihood: Likelihood) -> Likelihood:
    """Return the likelihood on the screening rows, on which kernels are solved to be compared."""
    data = likelihood.data
    effort = data.resources.effort
    rows = effort.screening_rows if data.groups is None else effort.screening_group_rows
    return likelihood.head(min(rows, exact_rows_within(data.resources)))


def target_transform(likelihood: Likelihood) -> str | None:
    """Return "log" if the targets themselves are transformed, which is not so under Tweedie."""
    return None if likelihood.power else likelihood.link.name


class _ApproximateLikelihood(MarginalLikelihood):
    """The gradient of an approximate marginal likelihood. Adam needs no value, so there is none."""

    def __init__(
        self, approximation: Approximation, family: Family, size: int, may_round: bool = False
    ) -> None:
        super().__init__(family, size, may_round)
        self._gradient, self.own_noise = approximation.differentiator(), approximation.noise

    def _differentiate(self, matrix: Array, batch: Examples) -> float:
        self._gradient(matrix, batch.y)
        return math.nan


@dataclass(frozen=True)
class Learner:
    """Learns the parameters of one family of kernels, under one likelihood."""

    name: str
    family: Family
    likelihood: Likelihood
    has_constant: bool
    basis: Affine | None  # of the trend's slopes
    examples: Examples  # they start with the sample's rows
    unit_weight: float  # the weight that is 1 among the examples
    approximation: Approximation | None

    @classmethod
    def of(
        cls, name: str, likelihood: Likelihood, has_constant: bool, basis: Affine | None
    ) -> "Learner":
        rows = _learning_rows(likelihood.data)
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
        size = _within_memory(data, data.resources.effort.ard_rows[1])
        if stretch := anisotropy(numbers, data.scaling, size):
            family = Mapped(family, stretch)
        if approximation := likelihood.approximation(rows):
            y, chances, unit = approximation.y, approximation.chances, 1.0
            examples = replace(
                examples, y=y, weights=np.ones(len(y)), pure_error=0, chances=chances
            )
        return cls(name, family, likelihood, has_constant, basis, examples, unit, approximation)

    def learn(
        self, rows: Array | slice, purpose: str, pilot: Parameters | None = None
    ) -> Parameters:
        """Learn from these examples: a pilot, or the final kernel that goes on from one."""
        rng = generator(self.likelihood.data.sampler.seed, purpose)
        with serial_blas():
            return self._maximised(self.examples[rows], pilot, rng)

    def learn_on_patches(self, pilot: Parameters) -> tuple["Learner", Parameters]:
        """Learn the final kernel of dense rows. A table's family gains terms for fine detail."""
        data, family = self.likelihood.data, self.family
        rng = generator(data.sampler.seed, "final")
        with serial_blas():
            blocks = patches_at_every_scale(family, pilot, self.examples, data.resources, rng)
            if data.scaling.geometry.is_map:  # Its family has such terms already.
                return self, lbfgs(family, blocks, [pilot], [pilot.profiles])
            family = WithDetail.of(family, pilot, blocks)
            start = family.extended(pilot)
            # With the warps' many parameters, steps gain little long before the optimum.
            found = lbfgs(family, blocks, [start], [start.profiles], least_gain=1e-4)
        return replace(self, family=family), found

    def trained(self, parameters: Parameters, *, is_final: bool) -> TrainedKernel:
        total, slopes = float(parameters.amplitudes.sum()), parameters.slope_variance
        basis = (self.basis.times(math.sqrt(slopes / total)),) if self.basis else ()
        noise = parameters.noise + self.examples.pure_error + JITTER * (total + slopes)
        noise += self.approximation.noise if self.approximation else 0
        kernel, trend = kernel_of(self.family, parameters), Trend(self.has_constant, basis)
        ridge = self.unit_weight * noise / total
        return TrainedKernel.of(self.likelihood, kernel, trend, ridge, is_final=is_final)

    def patches_for(self, trained: TrainedKernel) -> Array:
        """Return the (patches, rows) examples on which to score kernels at the full density."""
        rng = generator(self.likelihood.data.sampler.seed, "comparison")
        points = trained.kernel.embed(self.examples.X)
        return patches(points, _COMPARED_PATCHES, 2 * PATCH_ROWS, rng)

    def losses_on_patches(self, trained: TrainedKernel, patches: Array) -> Losses:
        """Return each row's squared error when it is predicted from the rest of its patch."""
        kernel, ridge = trained.trend.added_to(trained.kernel), trained.screened.alpha

        def squares(rows: Array) -> Array:
            patch = self.examples[rows]
            posterior = Posterior(kernel, patch.X, ridge / (self.unit_weight * patch.weights))
            left_out = posterior.condition(patch.y, patch.groups, has_constant=False).left_out
            return np.asarray(patch.weights * np.mean(left_out.residuals**2, axis=1))

        values = np.concatenate([*thread_map(squares, patches)])
        owners = np.arange(len(patches)).repeat(patches.shape[1])
        return Losses(np.arange(len(values)), values / self.examples.weights.mean(), owners)

    def _maximised(
        self, examples: Examples, pilot: Parameters | None, rng: np.random.Generator
    ) -> Parameters:
        data = self.likelihood.data
        if self.approximation:
            objective = partial(_ApproximateLikelihood, self.approximation)
            return self._on_batches(examples, pilot, rng, objective)
        if self.name != ARD:
            return self._on_batches(examples, pilot, rng, MarginalLikelihood)
        family, effort = self.family, data.resources.effort
        size = _within_memory(data, effort.ard_rows[pilot is not None])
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
        objective: Callable[[Family, int, bool], MarginalLikelihood],
    ) -> Parameters:
        effort = self.likelihood.data.resources.effort
        fewest, most = effort.learning_steps  # More steps would only overfit few rows.
        size = effort.learning_batch_rows if pilot else effort.pilot_batch_rows
        return adam(
            *(self.family, examples, pilot or self.family.start, rng),
            steps=min(max(len(self.examples) // effort.rows_per_step, fewest), most),
            batch_rows=_within_memory(self.likelihood.data, size),
            rate=_FINAL_RATE if pilot else _PILOT_RATE,
            objective=objective,
        )


def _within_memory(data: TrainingSet, batch_rows: int) -> int:
    """Return the rows of a batch that fits. Two threads each hold about 7 square arrays of them."""
    floats_per_row = 2 * (7 * batch_rows + 20 * data.d)
    return min(batch_rows, max(data.resources.memory // (2 * FLOAT_BYTES * floats_per_row), 16))


@dataclass(frozen=True)
class CrossFit:
    """A learner's pilots, one for each fold."""

    learner: Learner
    folds: Array  # of each screening row, or −1 if it is in none
    start: Parameters  # the first pilot's, from which the final kernel is learned
    pilots: list[TrainedKernel]

    @property
    def likelihood(self) -> Likelihood:
        return self.learner.likelihood

    @property
    def validation(self) -> Validation:
        """Each screening row as its fold's pilot predicts it, or else as the first one does."""
        each = [pilot.screened.validation for pilot in self.pilots]
        predictions = np.array([validation.predictions for validation in each])
        chosen = predictions[self.folds.clip(0), np.arange(len(self.folds))]
        return each[0].with_residuals(each[0].sample.y - chosen)

    @cached_property
    def losses(self) -> Losses:
        """The losses of the rows that are in a fold, in terms of the target."""
        return self._losses_in_folds(self.likelihood.validated(self.validation))

    @cached_property
    def squared_errors(self) -> Losses:
        return self._losses_in_folds(replace(self.likelihood.validated(self.validation), loss=None))

    @cached_property
    def needs_patches(self) -> bool:
        """Whether the rows are so dense that the final kernel must be learned on patches.

        On a line or a surface they always are. In a volume they are if near rows halve the pilot's
        squared error. But "ard" has one term, which cannot span the scales. Under heavy noise a
        patch says too little. And with dates, forecasts rest on the long scales.
        """
        learner, start, data = self.learner, self.start, self.likelihood.data
        if data.is_all_sampled or learner.name == ARD or learner.approximation or time_basis(data):
            return False
        if start.noise > start.amplitudes.sum() or len(learner.examples) <= 4 * PATCH_ROWS:
            return False
        filled = dimension(learner.family, start, learner.examples.X)
        if not _SURFACE < filled < _VOLUME:
            return filled <= _SURFACE
        pilot = self.pilots[0]
        near = learner.losses_on_patches(pilot, learner.patches_for(pilot)).values.mean()
        sparse = pilot.screened.validation
        far = np.average(np.mean(sparse.residuals**2, axis=1), weights=sparse.sample.weights)
        return bool(near < far / 2)

    def finish(self) -> "FinalKernel":
        """Return the kernel that is learned from all the rows, with its optimism."""
        return self._final

    @cached_property
    def _final(self) -> "FinalKernel":
        with task("Learning the kernel", None):
            if self.needs_patches:
                learner, parameters = self.learner.learn_on_patches(self.start)
            else:
                learner = self.learner
                parameters = learner.learn(slice(None), "final", self.start)
            final = learner.trained(parameters, is_final=True)
        # Absolute errors, since a few rows would decide a ratio of squares.
        totals = np.zeros((2, 2))
        for fold, pilot in enumerate(self.pilots):
            errors = np.array([each.screened.validation.absolute_errors for each in (pilot, final)])
            totals += errors @ np.column_stack([self.folds == fold, self.folds != fold])
        # The final kernel gains more on rows that a pilot did not see than on those that it did.
        (unseen, seen), (unseen_later, seen_later) = np.maximum(totals, 1e-100)
        optimism = max(1.0, float(unseen / unseen_later * seen_later / seen))
        name, correction = final.named(self.learner.name, self.likelihood, optimism), None
        if self.folds.min() >= 0 and len(self.folds) == self.likelihood.data.distinct:
            correction = final.screened.validation.predictions - self.validation.predictions
        return FinalKernel(name, final, correction)

    def _losses_in_folds(self, validation: Validation) -> Losses:
        rows = self.pilots[0].screened.validation.sample
        return validation.losses.among(rows.positions[self.folds >= 0])


class FinalKernel(NamedTuple):
    name: LearnedKernel
    trained: TrainedKernel
    # If every row was in a fold: what its own target, through the kernel, adds to its prediction.
    correction: Array | None = None


def best_fit(fits: Mapping[str, CrossFit]) -> tuple[str, str]:
    """Return the name of the best cross-fit, or in a tie of the first, and the reason.

    The screening rows decide. But on dense rows they cannot show what a kernel with several scales
    would gain. So if one lost to "ard", both are finished, and compared again on patches.
    """
    name, reason = preferred({name: fit.losses for name, fit in fits.items()})
    finalists = {key: fit for key, fit in fits.items() if fit.likelihood is fits[name].likelihood}
    dense = [fit for key, fit in finalists.items() if key != name and fit.needs_patches]
    if not dense:
        return name, reason
    rows = dense[0].learner.patches_for(dense[0].finish().trained)
    name, reason = preferred(
        {key: f.learner.losses_on_patches(f.finish().trained, rows) for key, f in finalists.items()}
    )
    return name, f"{reason}, on patches of neighbouring rows"


def cross_fit(learners: list[Learner]) -> list[CrossFit]:
    """Learn all the pilots side by side. The learners have the same rows, and so the same folds."""
    first = learners[0]
    data, screened = first.likelihood.data, len(screening(first.likelihood).data.sample)
    folds = _folds(first.examples, screened, data.resources.effort.judged_rows)
    count = int(folds.max()) + 1
    work = [(learner, fold) for learner in learners for fold in range(count)]
    with task("Trying kernels", len(work)) as advance:

        def pilot(item: tuple[Learner, int]) -> tuple[Parameters, TrainedKernel]:
            learner, fold = item
            parameters = learner.learn(folds != fold, f"pilot {fold}")
            trained = learner.trained(parameters, is_final=False)
            advance(1)
            return parameters, trained

        workers = data.resources.workers(WORKSPACE * screened**2)
        starts, pilots = zip(*thread_map(pilot, work, workers=workers), strict=True)
    return [
        CrossFit(learner, folds[:screened], starts[own.start], list(pilots[own]))
        for learner, own in zip(learners, spans(len(work), count), strict=True)
    ]


def _learning_rows(data: TrainingSet) -> Sample:
    """Return the sample, or of a long table a larger one that shows finer scales and rare rows."""
    if data.is_all_sampled:
        return data.sample
    effort, width = data.resources.effort, data.d + 2 * len(data.scaling.y_scale) + 5
    within_memory = data.resources.memory // (8 * FLOAT_BYTES * width)
    size = min(effort.learning_cells // data.d, within_memory)
    drawn = data.sample
    if size >= data.count:
        return data.sampler.everything(data.rows.in_memory())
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
    """Return each row's fold or −1, in as few folds as hold `wanted` of the screening rows.

    Groups stay whole.
    """
    if examples.groups is None:
        size = min(-(-len(examples) // _FOLDS), -(-screened // 2))
        folds = np.arange(len(examples)) // size
    else:
        _, firsts, codes = np.unique(examples.groups, return_index=True, return_inverse=True)
        folds = np.argsort(np.argsort(firsts))[codes] % _FOLDS
    held = np.cumsum(np.bincount(folds[:screened]))
    return np.where(folds <= min(int(np.searchsorted(held, wanted)), len(held) - 1), folds, -1)
