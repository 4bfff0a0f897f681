"""The additive kernel for counts and amounts, learned from all the rows at once.

    log rate = Σ_inputs (a line + a curve in its ranks) + level offsets + one Matérn 3/2 term

A batch of a few hundred policies holds only a few claims, which is too few to learn a kernel from.
So each part is written in a small basis, with landmarks for the Matérn term, and the whole is
fitted as a generalised additive model. Each part's variance maximises the marginal likelihood, by
MacKay's fixed-point updates, under a weak prior that draws like parts together.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from eigenfit._backend.basis import evaluate
from eigenfit._backend.threads import serial_blas, spans, thread_map
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, is_replicated
from eigenfit._kernels.profiles import PROFILES, named_profile
from eigenfit._kernels.sum import Sum, Term
from eigenfit._kernels.transforms import Affine, Rounded, SideBySide, Transform, Warp, transformed
from eigenfit._likelihoods.tweedie import LEAST_RATE, LONGEST_STEP, Rates, deviances, working
from eigenfit._selection.comparison import preferred
from eigenfit._solvers.held_out import Losses
from eigenfit._solvers.nystrom import Landmarks
from eigenfit._types import Array

_LINE, _CURVE, _LEVELS, _JOINT = range(4)  # the kinds of part
_KNOTS = 24  # the most knots of one input's curve
_CURVE_SIZE = 8  # the most basis functions of a curve
_CURVE_LENGTH = 0.4  # the length scale of a curve, in ranks that run from 0 to 1
_MOST_FUNCTIONS = 300  # the cap on each kind of basis function: curves, lines and levels
_MOST_ROWS = 30_000  # on which the model is fitted
_LANDMARKS = 160  # of the Matérn term
_LENGTHS = (3.0, 1.3, 0.55)  # of the Matérn term, where a typical pair of rows is √2 apart
_VARIANCE = 0.03  # the prior variance of each part, in the log rate
_PRIOR_WEIGHT = 0.5  # the number of coefficients that this prior counts as
_MOST_STEPS = 12  # of reweighting
_UPDATES = 3  # of the variances, in each of those steps
_SETTLED = 0.02  # the root mean square change in the log rate at which the steps end
_OVERDISPERSED = 2.0  # the variance of a count over its mean, past which Poisson's loses a tie
_SURPRISE = 20.0  # times its held-out prediction, past which an amount is no part of a pattern
_FAR_APART = 30.0  # the distance between two levels at which the kernel treats them as unrelated
_BLOCK_ROWS = 512  # at which the basis is evaluated at once, since a pass may bring many more


class _Function(NamedTuple):
    """A piecewise linear function of one column."""

    column: int
    knots: Array
    values: Array
    part: tuple[int, int]  # its kind, and the input that it belongs to


class _Fit(NamedTuple):
    """The posterior of the coefficients, with the variances under which it was found."""

    coefficients: Array  # the constant's is first
    variances: Array  # of each part
    dispersion: float  # φ
    covariance: Array  # of the coefficients
    evidence: float  # the log marginal likelihood of the working responses


@dataclass(frozen=True)
class _Basis:
    """The constant, the functions of single columns, indicators of levels, and any landmarks."""

    functions: list[_Function]
    codes: dict[int, tuple[Affine, Array]]  # by column: the map to codes, and its commonest levels
    joint: Landmarks | None = None

    @property
    def parts(self) -> Array:
        """The kind and the input of each function but the constant, as (functions, 2)."""
        levels = [(_LEVELS, -1 - c) for c, (_, usual) in self.codes.items() for _ in usual]
        joint = [(_JOINT, 0)] * (0 if self.joint is None else self.joint.size)
        return np.reshape([*(each.part for each in self.functions), *levels, *joint], (-1, 2))

    def __call__(self, X: Array) -> Array:
        blocks = [np.ones((len(X), 1)), transformed(X, _side_by_side(self.functions))]
        blocks += [np.rint(code(X)) == usual for code, usual in self.codes.values()]
        return np.hstack(blocks if self.joint is None else [*blocks, evaluate(self.joint, X).T])


@dataclass(frozen=True)
class AdditiveModel:
    """The fitted additive model. Called on scaled rows, it returns their log rates."""

    basis: _Basis
    fit: _Fit
    power: float
    rests_on_one_row: bool = False  # Its variances are then the prior's.

    @classmethod
    def of(cls, data: TrainingSet, rates: Rates, powers: tuple[float, ...]) -> "AdditiveModel":
        """Fit the model. The power is chosen on the additive parts, before the joint term."""
        rows = _rows_to_fit(data)
        ranks, basis = _basis_for(data, rows)
        problem = _Problem(rows, rates, basis(rows.X), basis.parts)
        with serial_blas():
            fits = dict(zip(powers, thread_map(problem.fitted, powers), strict=True))
            # Poisson's is kept in a tie, unless the counts scatter far more than it allows.
            unit = rates.unit * data.scaling.y_scale.item()
            if 1 in fits and unit * fits[1].dispersion > _OVERDISPERSED:
                fits[1] = fits.pop(1)
            losses = {str(power): problem.losses(fit, power) for power, fit in fits.items()}
            power = float(preferred(losses)[0])
            if not ranks:
                return cls(basis, fits[power], power)
            first, logs = fits[power], problem.design @ fits[power].coefficients[:, None]
            scaled = _by_relevance(ranks, basis.parts, first)

            def joined(length: float) -> tuple[_Basis, _Problem, _Fit]:
                """Add the Matérn term at this length, and take one step with it."""
                stretched = [each._replace(values=each.values / length) for each in scaled]
                kernel = Sum((Term(1.0, PROFILES["matern32"], _side_by_side(stretched)),))
                joint = Landmarks.of(kernel, rows.X[:_LANDMARKS])
                whole = replace(basis, joint=joint)
                design = np.hstack([problem.design, evaluate(joint, rows.X).T])
                larger = _Problem(rows, rates, design, whole.parts)
                variances = np.append(first.variances, _VARIANCE)
                fit = larger.step(power, logs, variances, first.dispersion, 3 * _UPDATES)
                return whole, larger, fit

            options = thread_map(joined, _LENGTHS)
            basis, problem, fit = max(options, key=lambda option: option[2].evidence)
        fit = problem.fitted(power, fit, logs)
        if power > 1 and problem.rests_on_one_row(fit, power):
            prior = np.full(len(fit.variances), _VARIANCE)
            fit = problem.step(power, 0 * logs, prior, None, 0)
            return cls(basis, fit, power, rests_on_one_row=True)
        return cls(basis, fit, power)

    def __call__(self, X: Array) -> Array:
        logs = np.empty((len(X), 1))
        for rows in spans(len(X), _BLOCK_ROWS):
            logs[rows, 0] = self.basis(X[rows]) @ self.fit.coefficients
        return logs

    def as_kernel(self) -> tuple[Sum, tuple[Transform, ...], float]:
        """Return the model's prior as a kernel, the basis of a trend, and a ridge.

        The kernel holds the Matérn term and the level offsets, and has a diagonal of 1. The trend
        holds the lines and the curves, each scaled by its prior standard deviation.
        """
        basis = self.basis
        parts, index = np.unique(basis.parts, axis=0, return_inverse=True)
        of_part = dict(zip(map(tuple, parts.tolist()), self.fit.variances.tolist(), strict=True))
        gap = Affine(np.zeros(1, int), np.zeros(1), np.full(1, _FAR_APART))
        terms = [
            Term(
                of_part[_LEVELS, -1 - column],
                named_profile("laplace_l1", 1),
                (SideBySide(((code, Rounded()), (gap,))),),
            )
            for column, (code, _) in basis.codes.items()
        ]
        if basis.joint is not None and isinstance(joint := basis.joint.columns.kernel, Sum):
            terms.insert(0, replace(joint.terms[0], amplitude=of_part[_JOINT, 0]))
        total = sum(term.amplitude for term in terms)
        sizes = np.sqrt(self.fit.variances[index.ravel()] / total)
        functions = [
            f._replace(values=s * f.values) for f, s in zip(basis.functions, sizes, strict=False)
        ]
        kernel = Sum(tuple(replace(term, amplitude=term.amplitude / total) for term in terms))
        return kernel, _side_by_side(functions) if functions else (), self.fit.dispersion / total


@dataclass(frozen=True)
class _Problem:
    """A penalised Tweedie regression on the columns of a design matrix."""

    rows: Sample
    rates: Rates
    design: Array
    parts: Array

    def fitted(self, power: float, fit: _Fit | None = None, logs: Array | None = None) -> _Fit:
        """Reweight and update the variances in turn, from the mean rate or from an earlier fit."""
        logs = np.zeros((len(self.rows), 1)) if logs is None else logs
        if fit is None:
            variances = np.full(len(np.unique(self.parts, axis=0)), _VARIANCE)
            fit = self.step(power, logs, variances, None, _UPDATES)
        for _ in range(_MOST_STEPS):
            steps = self.design @ fit.coefficients[:, None] - logs
            if np.average(steps[:, 0] ** 2, weights=self.rows.weights) < _SETTLED**2:
                break
            logs = logs + steps.clip(-LONGEST_STEP, LONGEST_STEP)
            fit = self.step(power, logs, fit.variances, fit.dispersion, _UPDATES)
        return fit

    def step(
        self, power: float, logs: Array, variances: Array, dispersion: float | None, updates: int
    ) -> _Fit:
        """Solve for the working responses around these log rates, and update the variances."""
        rows, (parts, index) = self.rows, np.unique(self.parts, axis=0, return_inverse=True)
        responses, precisions = working(self.rates(rows.y), rows.weights, logs, power)
        weighted = np.sqrt(precisions)[:, None] * np.hstack([self.design, responses])
        sums, index = weighted.T @ weighted, index.ravel()
        gram, moments = sums[:-1, :-1], sums[:-1, -1]
        # Pearson's statistic counts replicates, and not the copies of a record.
        scatter = float(np.sum(rows.scatter * np.exp(-power * logs.clip(-20, 20))))
        scatter /= self.rates.unit**2
        count = int(rows.copies.sum()) if is_replicated(rows).any() else len(rows)
        least = 1e-8 * (sums[-1, -1] + precisions.sum()) / count
        dispersion = dispersion or max((sums[-1, -1] + scatter) / count, least)
        for update in range(updates + 1):
            prior = variances[index]
            penalties = np.append(1e-6, 1 / prior)  # The constant is all but free.
            factor = scipy.linalg.cho_factor(gram / dispersion + np.diag(penalties))
            inverse = np.triu(scipy.linalg.lapack.dpotri(factor[0])[0])
            beta = scipy.linalg.cho_solve(factor, moments / dispersion)
            squares = max(sums[-1, -1] - beta @ (2 * moments - gram @ beta), 0) + scatter
            if update == updates:
                break
            # MacKay's γ: how many of each part's coefficients the data determine.
            determined = np.bincount(index, 1 - inverse.diagonal()[1:] / prior).clip(0)
            dispersion = max(squares / max(count - 1 - determined.sum(), 1), least)
            # Each variance is drawn towards the geometric mean of those of its kind.
            logs_of_kind = np.bincount(parts[:, 0], np.log(variances)) + math.log(_VARIANCE)
            typical = np.exp(logs_of_kind / (np.bincount(parts[:, 0]) + 1))[parts[:, 0]]
            norms = np.bincount(index, beta[1:] ** 2)
            variances = (norms + _PRIOR_WEIGHT * typical) / (determined + _PRIOR_WEIGHT)
        misfit = count * math.log(dispersion) + squares / dispersion + np.sum(beta[1:] ** 2 / prior)
        evidence = -(misfit + np.log(prior).sum()) / 2 - np.log(factor[0].diagonal()).sum()
        return _Fit(beta, variances, dispersion, inverse + np.triu(inverse, 1).T, float(evidence))

    def losses(self, fit: _Fit, power: float) -> Losses:
        """Return each row's deviance under approximate leave-one-out."""
        rows, means = self.rows, self._held_out_rates(fit, power).clip(LEAST_RATE)
        values = deviances(self.rates(rows.y), means, self.rates.scoring_power)[:, 0]
        return Losses(rows.positions, rows.weights / rows.weights.mean() * values, rows.groups)

    def rests_on_one_row(self, fit: _Fit, power: float) -> bool:
        """Return whether one row holds most of the total, and is far above its held-out prediction.

        The marginal likelihood then explains that row by a spike, which leave-one-out cannot see.
        So nothing can be learned about the variances, and they should stay at their prior.
        """
        rows, y = self.rows, self.rates(self.rows.y)[:, 0]
        is_most = (2 * rows.weights * y > rows.weights @ y) & ~is_replicated(rows)
        return bool(
            is_most.any() and y[is_most] > _SURPRISE * self._held_out_rates(fit, power)[is_most, 0]
        )

    def _held_out_rates(self, fit: _Fit, power: float) -> Array:
        """Return each row's predicted rate under approximate leave-one-out, as a column."""
        logs = self.design @ fit.coefficients[:, None]
        responses, precisions = working(self.rates(self.rows.y), self.rows.weights, logs, power)
        leverage = np.einsum("ij,ij->i", self.design @ fit.covariance, self.design)
        leverage = np.minimum(leverage * precisions / fit.dispersion, 0.99)[:, None]
        held_out = logs - leverage / (1 - leverage) * (responses - logs)
        return np.asarray(np.exp(np.minimum(held_out, 20)))


def _rows_to_fit(data: TrainingSet) -> Sample:
    """Return the rows to fit on: as many as memory allows, which may be more than the sample."""
    size = min(_MOST_ROWS, data.resources.room_for(16 * (_LANDMARKS + min(9 * data.d, 900))))
    if data.is_all_sampled or size <= len(data.sample):
        return data.sample[: max(size, 100)]
    return replace(data.sampler, size=size).draw(data.rows)


def _basis_for(data: TrainingSet, rows: Sample) -> tuple[list[_Function], _Basis]:
    """Return each numeric column's standardised ranks, and the basis of the additive parts.

    Of very many columns, only those most correlated with the target are kept.
    """
    counts, scaling = data.level_counts, data.scaling
    inputs = data.feature_index[scaling.columns]
    numbers = np.flatnonzero((counts == 0) & (np.ptp(rows.X, axis=0) > 0))
    centred = rows.y[:, 0] - np.average(rows.y[:, 0], weights=rows.weights)
    strengths = np.abs(rows.weights * centred @ rows.X)[numbers]
    numbers = np.sort(numbers[np.argsort(-strengths)[:_MOST_FUNCTIONS]])
    size = min(_CURVE_SIZE, _MOST_FUNCTIONS // max(len(numbers), 1))
    found = [_functions_of(rows, int(c), int(inputs[c]), size) for c in numbers]
    codes, coded = {}, np.flatnonzero(counts)
    for column in coded[:, None]:
        code = Affine(column, scaling.x_scale[column], scaling.x_centre[column])
        levels, which = np.unique(np.rint(code(rows.X)[:, 0]), return_inverse=True)
        order = np.argsort(-np.bincount(which, rows.weights), kind="stable")
        codes[column.item()] = code, levels[order[: max(_MOST_FUNCTIONS // len(coded), 2)]]
    return [ranks for ranks, *_ in found], _Basis([f for _, *own in found for f in own], codes)


def _functions_of(rows: Sample, column: int, input_: int, size: int) -> list[_Function]:
    """Return a column's standardised ranks, its line, and the leading functions of its curve."""
    levels, which = np.unique(rows.X[:, column], return_inverse=True)
    shares = np.bincount(which, rows.weights) / rows.weights.sum()
    if len(levels) == 2:  # A rare level gets no larger an effect than a common one.
        step = _Function(column, levels, np.array([0, 1.5]) - 1.5 * shares[1], (_LINE, input_))
        return [step, step]
    ranks, mean = np.cumsum(shares) - shares / 2, shares @ levels
    spread, reach = math.sqrt(shares @ (levels - mean) ** 2), np.ptp(levels) / 2
    ends = np.clip([levels[0] - reach, levels[-1] + reach], mean - 8 * spread, mean + 8 * spread)
    kept = np.arange(len(levels))
    if len(levels) > _KNOTS:
        kept = np.unique([0, *np.searchsorted(ranks[:-1], np.arange(1, _KNOTS + 1) / _KNOTS)])
    knots, at = levels[kept], ranks[kept]
    masses = np.diff([0, *(at[1:] + at[:-1]) / 2, 1]).clip(1e-9)
    centring = np.eye(len(at)) - masses
    covariance = centring @ PROFILES["matern32"].gram(at[:, None] / _CURVE_LENGTH) @ centring.T
    values, vectors = np.linalg.eigh(np.sqrt(np.outer(masses, masses)) * covariance)
    leading = slice(-min(size, len(at) - 1), None)
    curves = covariance @ (np.sqrt(masses)[:, None] * vectors[:, leading])
    curves /= np.sqrt(values[leading].clip(1e-12) * max(values.sum(), 1e-12))
    return [
        _Function(column, knots, (at - 0.5) * math.sqrt(12), (_JOINT, input_)),
        _Function(column, ends, (ends - mean) / spread, (_LINE, input_)),
        *(_Function(column, knots, curve, (_CURVE, input_)) for curve in curves.T),
    ]


def _by_relevance(ranks: list[_Function], parts: Array, fit: _Fit) -> list[_Function]:
    """Scale the ranks for the joint term, in which inputs with larger effects count for more."""
    inputs = np.array([each.part[1] for each in ranks])
    effects = np.array([fit.variances[np.unique(parts, axis=0)[:, 1] == i].sum() for i in inputs])
    shares = np.sqrt(effects) + np.sqrt(effects).mean() / 2  # An input may act only with others.
    factors = np.sqrt(shares / shares[np.unique(inputs, return_index=True)[1]].sum())
    return [f._replace(values=factor * f.values) for f, factor in zip(ranks, factors, strict=True)]


def _side_by_side(functions: list[_Function]) -> tuple[Transform, ...]:
    """Return the map from rows to the value of each function."""
    columns = np.array([each.column for each in functions], int)
    picked = Affine(columns, np.ones(len(columns)), np.zeros(len(columns)))
    if not functions:
        return (picked,)
    starts = np.cumsum([0, *(len(each.knots) for each in functions)])
    knots, values = (np.concatenate([each[field] for each in functions]) for field in (1, 2))
    return picked, Warp(knots, values, starts)
