"""The probit posterior, by expectation propagation (EP), on the exact, landmark and local routes.

The Gaussian solver of a route supplies its rows, its landmarks or its cells.
"""

import math
import operator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.linalg

from eigenfit._backend.basis import evaluate
from eigenfit._backend.linalg import add_gram, factorise, invert_factor, multiply_lower
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Block, Rows
from eigenfit._backend.threads import spans, thread_map
from eigenfit._data.sample import Sample
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._kernels.transforms import Affine
from eigenfit._kernels.trend import Trend, Trended
from eigenfit._likelihoods.propagation import (
    Normal,
    for_and_against,
    in_precision,
    matched,
    propagate,
    within,
)
from eigenfit._likelihoods.softmax import Softmax
from eigenfit._solvers.cells import Blending, Cells, Share
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.local import LocalFunction, LocalSolver, Neighbourhoods
from eigenfit._solvers.nystrom import Landmarks, NystromSolver, covering_landmarks
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.solution import Expansion, Function, Solution
from eigenfit._solvers.spectrum import Ridge
from eigenfit._types import Array
from eigenfit._validation.scores import log_losses

GaussianRoute: TypeAlias = ExactSolver | NystromSolver | LocalSolver

_MOST_PASSES = 8
_SETTLED = 0.1  # EP ends at this mean square step of the coefficients, in posterior deviations
_FAINT = 1e-4  # a label with less precision is skipped. It is about 4 deviations from the boundary
_FOLDS = 5
_IGNORED = 0.01  # `propagate`'s tolerance for one process. It is looser for many, to save time
# The basis of a constant. Under a flat prior, that would run away in a cell with one class.
_CONSTANT = Affine(np.zeros(1, int), np.zeros(1), np.full(1, 1.5))


@dataclass(frozen=True)
class ProbitSolution(Solution):
    """Its function gives the processes' means, and its validation is of their probabilities."""

    held_out: Normal = field(kw_only=True)  # (rows, processes): each row's cavity distribution


class _Processes(NamedTuple):
    function: Function
    sample: Sample  # the rows that were held out, alone or with their groups
    held_out: Normal
    folds: int | None = None  # if many groups were left out at once


def with_constant(kernel: Kernel, trend: Trend) -> Kernel:
    """Return the whole covariance of a process: the kernel, its slopes and a constant."""
    return Trended(trend.added_to(kernel), (_CONSTANT,))


def propagated(route: GaussianRoute, kernel: Kernel, noise: float) -> ProbitSolution:
    """Return the posterior given a route's rows. `noise` is the probit's, over the kernel's."""
    kernel, amplitude = with_constant(kernel, route.trend), 1 / noise
    match route:
        case ExactSolver():
            function, rows, held_out, folds = _exact(route, kernel, amplitude)
        case NystromSolver():
            function, rows, held_out, folds = _landmarks(route, kernel, amplitude)
        case LocalSolver():
            function, rows, held_out, folds = _local(route, kernel, amplitude)
    link = Softmax.of(held_out, rows.weights[:, None] * rows.y)
    validation = replace(Validation.of(rows, link(held_out.means), log_losses), folds=folds)
    return ProbitSolution(function, validation, Ridge(noise), held_out=held_out)


def _exact(solver: ExactSolver, kernel: Kernel, amplitude: float) -> _Processes:
    sample = solver.data.sample
    coefficients, *cavities = _on_rows(sample, kernel, amplitude, solver.data.resources)
    columns, zeros = KernelColumns(kernel, sample.X), np.zeros(coefficients.shape[1])
    return _Processes(Expansion(columns, coefficients, zeros), sample, Normal(*cavities))


def _on_rows(rows: Sample, kernel: Kernel, amplitude: float, resources: Resources) -> Array:
    """Return the coefficients, and the cavities' means and variances: (3, rows, processes)."""
    gram, counts = kernel.gram(rows.X), for_and_against(rows)
    gram *= amplitude
    gram = in_precision(gram, counts)

    def solve(own: Array) -> Array:
        last = propagate(gram, own, rows.groups, ignored=_IGNORED * math.sqrt(len(counts)))
        return np.array([amplitude * last.coefficients, *last.cavities])

    workers = resources.holding(gram.size).workers(3 * gram.size)
    return np.stack(list(thread_map(solve, counts, workers=workers)), axis=2)


class _CellJob(NamedTuple):
    rows: Sample  # a cell's members, and with zero weight the other rows that it is to score
    positions: Array  # of those among all the rows
    scored: Array  # indices into `rows`


def _solve_cell(
    kernel: Kernel, amplitude: float, resources: Resources, job: _CellJob
) -> tuple[Array, Array, Array]:
    """Return a cell's members, their coefficients, and the cavities of its scored rows."""
    solved, is_member = _on_rows(job.rows, kernel, amplitude, resources), job.rows.weights > 0
    return job.positions[is_member], solved[0, is_member], solved[1:, job.scored]


def _local(solver: LocalSolver, kernel: Kernel, amplitude: float) -> _Processes:
    rows, resources = solver.rows, solver.spare
    size = min(solver.size, resources.effort.ample_rows)
    cells = Cells.of(kernel.embed(rows.X), size)
    blending, scored = Blending(cells.centres), rows[: resources.effort.exact_rows]
    shares = blending.every_share(kernel.embed(scored.X))

    def job(share: Share) -> _CellJob:
        members = cells.neighbourhood(share.cell)
        joined = np.union1d(members, share.rows)
        cell, is_member = rows[joined], np.isin(joined, members)
        cell.weights[~is_member] = 0  # They are there only to be predicted.
        return _CellJob(cell, joined, np.searchsorted(joined, share.rows))

    solve = partial(_solve_cell, kernel, amplitude, resources)
    held_out, members, coefficients = np.zeros((2, *for_and_against(scored).T.shape[1:])), [], []
    with task("Solving cells", len(cells)) as advance:
        fits = solver.data.rows.map_jobs(job, solve, shares, resources.workers(6 * size**2))
        for share, (own, fitted, cavities) in zip(shares, fits, strict=True):
            held_out[:, share.rows] += share.weights[:, None] * cavities
            members.append(own.astype(np.int32))
            coefficients.append(fitted)
            advance(1)
    sites = Posterior(kernel, rows.X, 1 / (amplitude * rows.weights))
    starts = np.cumsum([0, *map(len, members)])
    neighbourhoods = Neighbourhoods(sites, blending, np.concatenate(members), starts)
    function = LocalFunction(neighbourhoods, np.vstack(coefficients))
    return _Processes(function, scored, Normal(*held_out))


def _landmarks(solver: NystromSolver, kernel: Kernel, amplitude: float) -> _Processes:
    """Run EP with one pass over the rows for each sweep. No row's site is stored between passes."""
    data, sample = solver.data, solver.data.sample
    size = _affordable(solver, len(for_and_against(sample[:1])))
    basis = Landmarks.of(kernel, covering_landmarks(kernel, data, solver.outlying, size).X)
    passes, current = _Passes(basis, amplitude, data.resources), None
    for rows in [sample.rows] + [data.rows] * (not data.is_all_sampled):
        for _ in range(_MOST_PASSES):
            previous, sums = current, passes.sums(rows, current)
            current = _Coefficients.of(sums)
            if previous and current.step_from(previous) < _SETTLED:
                break
    assert current is not None
    function = Expansion(
        basis.columns,
        math.sqrt(amplitude) * basis.unwhiten(current.means.T),
        np.zeros(len(current.means)),
    )
    if sample.groups is None:
        return _Processes(function, sample, passes.held_out(sample, current, previous))
    held_out, folds = np.empty((2, len(sample), len(current.means))), sample.groups % _FOLDS
    for fold in np.unique(folds):
        without = _Coefficients.of(sums - passes.sums(rows, previous, fold))
        held_out[:, folds == fold] = passes.held_out(sample[folds == fold], without, None)
    return _Processes(function, sample, Normal(*held_out), len(np.unique(folds)))


def _affordable(solver: NystromSolver, processes: int) -> int:
    """Return how many landmarks to use: fewer than in regression, which needs only one pass."""
    resources = solver.data.resources
    ample = resources.effort.fewest_landmarks * min(1, math.sqrt(8 / processes))
    quick = max(int(ample), math.isqrt(solver.size**2 // (4 * processes)))
    return max(min(solver.size, quick, math.isqrt(resources.room_for(6 * processes))), 2)


@dataclass(frozen=True)
class _Coefficients:
    """The posterior of each process's coefficients on the landmarks."""

    means: Array  # (processes, landmarks)
    roots: Array  # L⁻¹ for each, where L Lᵀ is its precision

    @classmethod
    def of(cls, sums: Array) -> "_Coefficients":
        roots = np.tril(sums[:, :-1])
        for root in roots:
            root += np.eye(len(root))
            upper = np.ascontiguousarray(root.T)
            factorise(upper.T)
            invert_factor(upper.T)
            root[:] = upper.T
        return cls(
            np.einsum("pij,pi->pj", roots, np.einsum("pij,pj->pi", roots, sums[:, -1])), roots
        )

    def step_from(self, other: "_Coefficients") -> float:
        pairs = zip(self.roots, self.means - other.means, strict=True)
        steps = (
            scipy.linalg.solve_triangular(root, step, trans=1, lower=True) for root, step in pairs
        )
        return max(float(np.mean(step**2)) for step in steps)

    def at(self, process: int, features: Array) -> Normal:
        whitened = features.astype(np.float32)
        multiply_lower(self.roots[process].astype(np.float32), whitened)
        return Normal(self.means[process] @ features, np.einsum("ij,ij->j", whitened, whitened))


@dataclass(frozen=True)
class _Passes:
    """The sums over rows that EP needs, in the whitened basis of the landmarks."""

    basis: Landmarks
    amplitude: float
    resources: Resources

    def features(self, X: Array) -> tuple[Array, Array]:
        """Return the basis divided by each row's noise, and that noise as a standard deviation.

        The noise includes the variance that the landmarks miss.
        """
        values = evaluate(self.basis, X)
        missed = self.basis.columns.kernel.diagonal(X) - np.einsum("ij,ij->j", values, values)
        noise = np.sqrt(1 + self.amplitude * np.maximum(missed, 0))
        values *= math.sqrt(self.amplitude) / noise
        return values, noise

    def sums(self, rows: Rows, posterior: _Coefficients | None, fold: int | None = None) -> Array:
        """Return for each process Σ τ φ φᵀ in a lower triangle, and Σ ν φ in a last row."""
        size, processes = self.basis.size, rows.n_targets - (rows.n_targets == 2)

        def add_block(total: Array | None, block: Block) -> Array:
            total = np.zeros((processes, size + 1, size)) if total is None else total
            if fold is not None:
                block = block.where(np.asarray(block.groups) % _FOLDS == fold)
            if not len(block.X):
                return total
            features = self.features(block.X)[0]
            for process, counts in enumerate(for_and_against(block)):
                if posterior is None:
                    sites = matched(Normal(np.zeros(len(counts)), np.ones(len(counts))), counts)
                else:
                    sites = within(posterior.at(process, features), counts)
                is_informative = sites.precisions > _FAINT * counts.sum(axis=1)
                informative = features.compress(is_informative, axis=1)
                total[process, -1] += informative @ sites.shifts[is_informative]
                informative *= np.sqrt(sites.precisions[is_informative])
                add_gram(total[process, :-1], informative)
            return total

        sums: Array = rows.fold(
            add_block,
            operator.add,
            label="Summing over rows",
            block_rows=self.resources.block_rows(size),
            workers=self.resources.holding(4 * processes * size**2).workers(
                2 * processes * size**2
            ),
        )
        return sums

    def held_out(
        self, rows: Sample, posterior: _Coefficients, before: _Coefficients | None
    ) -> Normal:
        """Return the rows' cavities: the posterior without the sites that `before` gave them."""
        held_out = np.empty((2, len(rows), len(posterior.means)))
        for part in spans(len(rows), self.resources.block_rows(self.basis.size)):
            features, noise = self.features(rows.X[part])
            for process, counts in enumerate(for_and_against(rows[part])):
                at = posterior.at(process, features)
                if before is not None:
                    at = at.over(within(before.at(process, features), counts))
                held_out[:, part, process] = noise * at.means, noise**2 * (1 + at.variances) - 1
        return Normal(*held_out)
