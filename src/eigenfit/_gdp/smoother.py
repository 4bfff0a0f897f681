"""Held-out errors of a network, from the linear smoother that it follows at infinite width."""

from dataclasses import replace

import numpy as np

from eigenfit._backend.arrays import map_rows
from eigenfit._backend.threads import spans
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, sampled_records
from eigenfit._gdp.network import NetworkFunction
from eigenfit._gdp.projection import Subspace
from eigenfit._gdp.sphere_data import SphereData
from eigenfit._kernels.kernel import KernelColumns
from eigenfit._kernels.trend import NO_TREND
from eigenfit._messages import Remedy
from eigenfit._selection.routes import fits_exactly, landmark_solver
from eigenfit._solvers.exact import DualProblem
from eigenfit._solvers.held_out import HeldOut, Validation, group_members, scored_rows
from eigenfit._solvers.solution import Composed, Expansion, Function, Solution
from eigenfit._solvers.spectrum import CutOff, Filter
from eigenfit._solvers.tuning import FilterChoice, best_filter
from eigenfit._types import Array

# Nearer to 1 than this, dividing by 1 − leverage would magnify what training left unconverged.
_FULL_LEVERAGE = 1e-3
# A wide network is validated on as many rows as keep rows × width within this.
_SCORED_ACTIVATIONS, _LEAST_SCORED_ROWS = 5e8, 1000


def tune_limit(sphere: SphereData, choice: FilterChoice) -> Solution:
    """Tune a filter on the infinite-width limit, leaving replicates out one at a time."""
    data, kernel = sphere.source, sphere.ntk.kernel
    if not fits_exactly(data):
        return landmark_solver(data, choice, NO_TREND).solve(kernel)
    problem, records = sphere.decomposition, sampled_records(data)
    if data.groups is None and records.max() > 1:
        best, validation = _tune_by_reading(problem, choice, records)
    else:
        best, validation = choice.tune(problem)
    function = Expansion(KernelColumns(kernel, data.sample.X), *problem.solve(best))
    return Solution(function, validation, best, problem.spectrum.without_vectors())


def _tune_by_reading(
    problem: DualProblem, choice: FilterChoice, records: Array
) -> tuple[Filter, Validation]:
    """Return the filter that best predicts one reading at an input from all the other readings."""
    filters, spectrum = choice.shortlist(problem), problem.spectrum
    if choice.kind == "cutoff":  # replicates can validate even a fit to each input's mean
        most = int(min(spectrum.rank, 0.9 * records.sum(), choice.limit))
        ranks = np.unique(np.linspace(filters[-1].setting, most, 10).round())[1:]
        filters += [CutOff(int(rank)) for rank in ranks]
    held_out = problem.held_out(filters)
    best = best_filter(filters, _by_reading(held_out, records), spectrum)[0]
    return best, held_out.of_filter(filters.index(best), is_exact=False)


def _by_reading(held_out: HeldOut, records: Array) -> HeldOut:
    """Convert the residuals of leaving out a whole input to those of leaving out one reading.

    One of the k readings at an input has the leverage H_ii / k.
    """
    sample, leverage = held_out.sample, np.asarray(held_out.leverage)[:, :, None]
    is_repeated = (records > 1)[:, None, None]
    inflation = 1 / np.where(is_repeated, 1 - leverage / records[:, None, None], 1)
    residuals = held_out.residuals * np.where(is_repeated, inflation * (1 - leverage), 1)
    squares = sample.weights[:, None, None] * residuals**2 + inflation**2 * sample.scatter[:, None]
    # The scatter about each input's mean is now inside the residuals.
    merged = replace(sample, scatter=np.zeros_like(sample.scatter))
    return HeldOut(merged, np.sqrt(squares / sample.weights[:, None, None]))


def validate_projected(
    function: Composed, data: SphereData, subspace: Subspace, passed: Array
) -> Validation:
    """Return the held-out residuals of a network that was trained with a projection.

    They are its own training residuals, corrected by the hat matrix Q diag(passed) QᵀW.
    """
    source = data.source
    sample = scored_rows(source, subspace.basis.size)
    if sample.groups is None:
        sample = sample[: _affordable_rows(function)]
    training = sample.y - _outputs(function, sample, source)
    centred = sample.y - np.average(sample.y, axis=0, weights=sample.weights)
    root = np.sqrt(sample.weights / data.total_weight)[:, None]
    residuals, leverage = np.empty_like(training), np.empty_like(training)
    groups = np.arange(len(sample)) if sample.groups is None else sample.groups
    for members in group_members(groups):
        floats = 4 * members.shape[1] * subspace.basis.size
        purpose = f"Leaving out a group of {members.shape[1]:,} rows"
        source.resources.require(floats, purpose, Remedy("give smaller {}", "groups"))
        for part in spans(len(members), source.resources.block_rows(floats)):
            rows = members[part]
            Q = subspace.at(data.block_of(sample[rows.ravel()])).reshape(*rows.shape, -1)
            factor = root[rows] * Q * np.sqrt(passed)
            leverage[rows] = (factor**2).sum(axis=2, keepdims=True)
            scaled = _left_out(factor, root[rows] * training[rows], root[rows] * centred[rows])
            residuals[rows] = scaled / root[rows]
    single = leverage[:, 0] if sample.groups is None else None
    return Validation(sample, residuals, sample.mean_square(residuals), single, is_exact=False)


def _left_out(factor: Array, training: Array, centred: Array) -> Array:
    """Return (I − B Bᵀ)⁻¹ r for a batch of groups, with B = `factor` and r = `training`.

    Along a direction that only the group determines, the other rows predict the overall mean.
    """
    U, singular_values, _ = np.linalg.svd(factor, full_matrices=False)
    complement, along = 1 - singular_values[:, :, None] ** 2, U.swapaxes(1, 2)
    r = along @ training
    held_out = np.where(
        complement > _FULL_LEVERAGE, r / complement.clip(_FULL_LEVERAGE), along @ centred
    )
    return np.asarray(training + U @ (held_out - r))


def validate_against_fit(function: Composed, data: TrainingSet, model: Solution) -> Validation:
    """Return the held-out residuals of a network that was trained to equal the fit `model`.

    They are the fit's held-out residuals, plus the difference between the fit and the network.
    """
    rows = slice(_affordable_rows(function))
    sample, own = model.validation.sample[rows], model.validation.residuals[rows]
    residuals = own + _outputs(model.function, sample, data) - _outputs(function, sample, data)
    added = sample.mean_square(residuals) - sample.mean_square(own)
    leverage = model.validation.leverage
    return replace(
        model.validation,
        sample=sample,
        residuals=residuals,
        mean_square=np.maximum(model.validation.mean_square + added, 0),
        leverage=None if leverage is None else leverage[rows],
        is_exact=False,
    )


def _affordable_rows(function: Composed) -> int:
    """Return the number of rows on which to validate a function of this width."""
    inner = function.function
    width = inner.network.width if isinstance(inner, NetworkFunction) else inner.size
    return max(_LEAST_SCORED_ROWS, int(_SCORED_ACTIVATIONS / width))


def _outputs(function: Function, sample: Sample, data: TrainingSet) -> Array:
    block_rows = data.resources.block_rows(2 * function.size)
    outputs: Array = map_rows(
        lambda X, _: function(X), sample.X, columns=1, block_rows=block_rows, label="Validating"
    )
    return outputs
