"""The probit likelihood: a process for each class, plus unit noise, is positive in that class.

Two classes need one process. The processes share a kernel and nothing else. Each is fitted by
expectation propagation, and a softmax that is fitted to their held-out means joins them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar, cast

import numpy as np
import scipy.optimize

from eigenfit._backend.linalg import mirror_lower, subtract_product
from eigenfit._backend.rows import Block, MappedRows
from eigenfit._backend.threads import thread_map
from eigenfit._choices import Choice
from eigenfit._data.sample import Sample
from eigenfit._data.scaling import Scaling
from eigenfit._data.training_set import TrainingSet, is_design
from eigenfit._likelihoods.likelihood import Approximation, Calibrated, Likelihood, Process
from eigenfit._likelihoods.links import Link
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._likelihoods.probit_routes import ProbitSolution
from eigenfit._likelihoods.probit_solver import NOISE, ProbitSolver
from eigenfit._likelihoods.propagation import Normal, in_precision, matched, propagate, tallied
from eigenfit._likelihoods.softmax import Moderated, Softmax
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.solution import Route
from eigenfit._types import Array
from eigenfit._validation.replicates import members
from eigenfit._validation.scores import ClassScores, log_losses

Labelled = TypeVar("Labelled", Block, Sample)

# If more than this share of the repeated inputs have mixed labels, repeats are separate records.
_DISAGREEING = 0.05
_BATCH_CLASSES = 2  # the classes whose processes take part in one step of kernel learning
_FEW_ROWS = 50  # Batches draw a smaller class as if it had this many.
_FOLDS = 5  # in which the softmax is fitted again, to score it
_LONGEST_MOVE = 20.0  # standard deviations, by which a held-out mean is moved at most
_USUAL = 0.98  # the quantile of the training rows' posterior variance that counts as usual
_PROBES = 1000  # the rows on which that quantile is measured


@dataclass(frozen=True)
class Probit(Likelihood):
    """The likelihood of class labels.

    In `data`, a row's targets are its shares of the classes, and its weight is the number of labels
    that it counts as.
    """

    original: TrainingSet
    data: TrainingSet
    class_weights: Array
    factors: Array  # for each class, the number of labels that a weight of 1 counts as
    are_replicates: bool  # rows with equal inputs are separate records, and not copies of one
    multiplicity: int | None  # the rows that make one record; None if the weights count records

    link = Link()  # Its solver already validates probabilities.

    @classmethod
    def of(cls, data: TrainingSet, class_weights: Array) -> "Probit":
        """Return the likelihood, with the weights scaled so that an average record is one label.

        Unlike squared error, a probit grows surer with the total weight. The scaling keeps the unit
        of the weights, or a file that was duplicated, from passing for more evidence. It is done
        class by class, so weights that only change the mix of classes are left to the softmax.
        """
        sample = data.sample
        shares = _shares(data.scaling, sample.y)
        weights, n_classes = sample.weights[:, None] * shares, (shares > 0).sum(axis=1)
        is_grid = is_design(sample) and _has_few_levels(sample.X)
        are_replicates = is_grid or (n_classes > 1).sum() > _DISAGREEING * (sample.copies > 1).sum()
        multiplicity: int | None = 1
        if are_replicates and not is_grid:
            rows_by_class = np.rint(sample.copies[:, None] * shares).astype(int)
            multiplicity = int(np.gcd.reduce(rows_by_class, axis=None)) or 1
        records = sample.copies / (multiplicity or 1) if are_replicates else np.ones(len(sample))
        typical = np.full(shares.shape[1], records.sum() / weights.sum())
        factors = np.divide(
            records @ shares, weights.sum(axis=0), out=typical, where=weights.any(axis=0)
        )
        is_whole = np.allclose(weights, weights.round(), rtol=1e-9, atol=0)
        if are_replicates and is_whole and (sample.copies == n_classes).all():  # a table of counts
            factors, multiplicity = np.ones(len(factors)), None
        return cls(data, data, class_weights, factors, bool(are_replicates), multiplicity).on(data)

    @property
    def name(self) -> str:
        return "probit"

    def on(self, original: TrainingSet) -> Self:
        counted = partial(_as_label_counts, original.scaling, self.factors)
        rows, sample = MappedRows(original.rows, counted, original.d), counted(original.sample)
        return replace(self, original=original, data=replace(original, rows=rows, sample=sample))

    def solver(self, route: Route) -> Route:
        return ProbitSolver.of(route, is_long=not self.data.is_all_sampled)

    def approximation(self, rows: Sample) -> Approximation:
        # Batches draw the classes evenly, or a rare one would teach little. As in a case-control
        # study, that changes mostly the constant.
        chances = rows.y @ (1 / np.maximum(rows.y.sum(axis=0), _FEW_ROWS))
        return Approximation(rows.weights[:, None] * rows.y, chances, NOISE, _differentiator)

    def validated(self, latent: Validation) -> Validation:
        return latent

    def scores(self, validation: Validation) -> ClassScores:
        return ClassScores.of(replace(self.original, scaling=self._scaling), validation)

    def calibrated(self, process: Process) -> Calibrated:
        """Fit the softmax to the held-out processes, and score it by cross-validation.

        The rows are first reweighted to the mix of classes that the user's weights ask for.
        """
        solution = cast(ProbitSolution, process.solution)
        rows, held_out = self._by_row(solution)
        own, corrected = solution.validation.absolute_errors, process.corrected.absolute_errors
        held_out = _with_larger_errors(held_out, rows, corrected.sum() / (own.sum() or 1))
        totals, wanted = rows.weights @ rows.y, self.class_weights * self.original.scaling.y_centre
        factors = np.divide(wanted, totals, out=np.zeros(len(totals)), where=totals > 0)
        weights = rows.weights * (rows.y @ factors)
        rows = replace(rows, weights=weights * totals.sum() / weights.sum())
        counts = rows.weights[:, None] * rows.y
        folds = (rows.keys[:, 0] if rows.groups is None else rows.groups) % _FOLDS
        held = [folds == fold for fold in np.unique(folds)]
        kept = [counts, *(counts * ~is_held[:, None] for is_held in held)]
        fitted = thread_map(partial(Softmax.of, held_out), kept)
        link, *others = (each.without(wanted == 0) for each in fitted)
        probabilities = np.empty(counts.shape)
        for is_held, other in zip(held, others, strict=True):
            probabilities[is_held] = other(held_out.means[is_held])
        validation = Validation.of(rows, probabilities, log_losses)
        posterior, noise = cast(Posterior, cast(KernelBars, process.bars).posterior), solution.alpha
        usual = float(np.quantile(replace(posterior).variance(rows.X[-_PROBES:]), _USUAL))
        extent = np.array([self.data.sample.X.min(axis=0), self.data.sample.X.max(axis=0)])
        is_coded = self.data.level_counts > 0  # An unknown level is no extrapolation.
        extent += np.outer([-1, 1], is_coded * (1 + np.ptp(extent, axis=0)))
        function = Moderated(solution.function, posterior, usual, 1 / noise, link.spread, extent)
        return Calibrated(
            Predictor(self._scaling, function, link=link),
            self.scores(replace(validation, folds=solution.validation.folds)),
            {"amplitude": Choice(1 / noise, "Lowest held-out loss. It is over the labels' noise")},
        )

    @property
    def _scaling(self) -> Scaling:
        """The scaling of the inputs alone, since the softmax gives probabilities as they are."""
        ones = np.ones(len(self.factors))
        return replace(self.original.scaling, y_centre=0 * ones, y_scale=ones)

    def _by_row(self, solution: ProbitSolution) -> tuple[Sample, Normal]:
        """Return the unmerged rows, and the held-out mean and variance of each one's processes.

        A replicate is left out alone, so the other labels at its input help to predict it.
        """
        inputs = solution.validation.sample
        if (inputs.copies == 1).all():
            return inputs, solution.held_out
        rows, index = members(self.data, inputs)
        means, variances = solution.held_out.at(index)
        if self.are_replicates and rows.groups is None:
            own = 1 if self.multiplicity is None else self.multiplicity * rows.weights[:, None]
            counts = (inputs.weights[:, None] * inputs.y)[index] - own * rows.y
            for process, others in enumerate(tallied(counts.clip(0))):
                cavities = Normal(means[:, process], variances[:, process])
                means[:, process] = cavities.times(matched(cavities, others)).means
        return rows, Normal(means, variances)


def _differentiator() -> Callable[[Array, Array], None]:
    """Return the function that turns a batch's K, by its upper triangle, into the gradient G.

    At the sites where propagation settles, the gradient is that of a Gaussian likelihood whose
    targets and noise are the sites' (Rasmussen and Williams, equation 5.27).
    """
    rng = np.random.default_rng(0)

    def differentiate(matrix: Array, labels: Array) -> None:
        counts = tallied(labels)
        gram = in_precision(mirror_lower(matrix.T).T / NOISE, counts)
        # A few classes, each as likely as it has labels on its rarer side.
        chances, most = counts.sum(axis=1).min(axis=1) + 1e-9, min(_BATCH_CLASSES, len(counts))
        matrix[:] = 0
        for own in rng.choice(counts, most, replace=False, p=chances / chances.sum()):
            last = propagate(gram, own)
            matrix += last.precision().T
            subtract_product(matrix, last.coefficients[:, None], last.coefficients[None])
        matrix /= NOISE

    return differentiate


def _with_larger_errors(held_out: Normal, rows: Sample, growth: float) -> Normal:
    """Move held-out means away from their labels, until the errors are `growth` times as large.

    The correction for having learned the kernel on the held-out rows is measured on probabilities.
    This carries it back to the processes, to which the softmax is fitted.
    """
    if growth <= 1:
        return held_out
    link = Softmax.of(held_out, rows.weights[:, None] * rows.y)
    step = link.spread * (link(held_out.means) - rows.y)[:, -held_out.means.shape[1] :]

    def error(size: float) -> float:
        return float(rows.weights @ np.abs(rows.y - link(held_out.means + size * step)).sum(axis=1))

    wanted, size = growth * error(0), _LONGEST_MOVE
    if error(size) > wanted:
        size = scipy.optimize.brentq(lambda size: error(size) - wanted, 0, size)
    return Normal(held_out.means + size * step, held_out.variances)


def _has_few_levels(X: Array) -> bool:
    """Return whether every column has as few distinct values as a designed experiment's."""
    return max(len(np.unique(column)) for column in X.T) <= max(math.sqrt(len(X)), 10)


def _shares(scaling: Scaling, y: Array) -> Array:
    """Return each row's shares of the classes, without the rounding error of their scaling."""
    return scaling.outputs(y).round(12) + 0.0


def _as_label_counts(scaling: Scaling, factors: Array, rows: Labelled) -> Labelled:
    """Return the rows with class shares as their targets, and counts of labels as their weights."""
    counts = _shares(scaling, rows.y) * factors
    totals = counts.sum(axis=1)
    changes = {"y": counts / totals[:, None], "weights": rows.weights * totals}
    return rows._replace(**changes) if isinstance(rows, Block) else replace(rows, **changes)
