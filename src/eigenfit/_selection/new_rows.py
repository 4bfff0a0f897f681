"""A score for each kind of new row, which is the attribute `cv_scores_`.

| Key        | The rows that are left out                                                 |
|------------|----------------------------------------------------------------------------|
| "baseline" | None: it is the error of predicting the mean, or the shares of the classes |
| "rows"     | One at a time                                                              |
| "groups"   | The given groups; or the stations, tracks or clusters that the rows show   |
| "blocks"   | Eighths of the file, in order                                              |
| "forecast" | Those after each of many cut-offs in time, up to the horizon               |

An exact solve leaves any rows out with the factor that it has. Any other kernel fit is stood in for
by an exact one on some of its rows, whose ratio of losses carries over to the fit's own score.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from eigenfit._data.locations import Locations
from eigenfit._data.neighbours import nearest_rows
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, is_replicated
from eigenfit._likelihoods.likelihood import Likelihood, Process
from eigenfit._messages import InputError, holding_warnings
from eigenfit._selection.fit import KernelFit
from eigenfit._selection.forecasting import Backtest
from eigenfit._solvers.exact import ExactSolver
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import Ridge, exact_rows_within
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array
from eigenfit._validation.dependence import (
    Structure,
    file_blocks,
    is_in_random_order,
    is_much_worse,
    structures,
    warn_of_structure,
)
from eigenfit._validation.scores import Scores
from eigenfit._validation.widening import Widening

_SHUFFLED_ROWS = 500  # stand in for independent rows, whose blocks differ little from single rows
_NEIGHBOURS = 8  # in each patch of a stand-in
_TRACK_GAP = 2.5  # the spacing of a map of tracks, over the step along one. That of a grid is 1.6


@dataclass(frozen=True)
class Validator:
    """Validates one fit again, at the same settings, under other groups."""

    likelihood: Likelihood
    solution: Solution
    refit: Callable[[TrainingSet], Solution]
    origins: Array | None = None  # of a stand-in: the user's position of each of its own
    scored: Array | None = None  # its positions that count, if not all do

    def left_out(self, groups: Array | None) -> Validation:
        """Return the validation of the process, given a group for each of the user's rows."""
        if groups is not None and self.origins is not None:
            groups = groups[self.origins]
        likelihood, leave_out = self.likelihood, self.solution.leave_out
        if leave_out is not None:
            return leave_out(None if groups is None else groups[likelihood.data.sample.positions])
        with holding_warnings():
            return self.refit(likelihood.on(likelihood.original.regrouped(groups)).data).validation

    def loss_ratio(self, latent: Validation) -> float:
        """Return the mean loss of a validation, over that of the fit's own."""
        losses = [
            self.likelihood.validated(each).losses for each in (latent, self.solution.validation)
        ]
        if self.scored is not None:
            losses = [each.among(self.scored) for each in losses]
        return float(losses[0].values.mean() / max(losses[1].values.mean(), 1e-300))


def stand_in(fit: KernelFit, whole: Validator, *, is_dependent: bool) -> Validator:
    """Return a validator that is quick: the fit's own, or an exact fit to some of its rows.

    Rows that depend on each other must come with their nearest neighbours, and then only those
    patches are scored.
    """
    data, kernel, solution = whole.likelihood.original, fit.candidate.kernel, whole.solution
    size = data.resources.effort.screening_rows if is_dependent else _SHUFFLED_ROWS
    size = min(
        size,
        exact_rows_within(data.resources),
        max(data.resources.room_for(20 * data.row_floats), 50),
    )
    if solution.leave_out is not None and (is_dependent or data.distinct <= 2 * size):
        return whole
    rows, scored = data.sample[:size], None
    if is_dependent and data.distinct > size:
        near = nearest_rows(
            data, kernel.embed, rows.X[: max(size // (2 * _NEIGHBOURS), 1)], _NEIGHBOURS
        )
        others = rows[~np.isin(rows.keys[:, 1], near.keys[:, 1])]
        rows, scored = Sample.joined([near, others])[:size], np.arange(len(near))
    likelihood = whole.likelihood.on(data.of_sample(replace(rows, groups=None)))
    if data.groups is not None:
        likelihood = likelihood.on(likelihood.original.regrouped(data.groups[rows.positions]))
    route = ExactSolver(
        likelihood.data, FilterChoice("ridge"), fit.model.trend, max(solution.alpha, 1e-12)
    )
    solver = likelihood.solver(route)

    def refit(rows: TrainingSet) -> Solution:
        return solver.fixed(Ridge(route.noise or 0), rows).solve(kernel)

    return Validator(likelihood, refit(likelihood.data), refit, rows.positions, scored)


class NewRowScores(NamedTuple):
    errors: dict[str, float]
    kind: str  # the key of the score to report first
    scores: Scores  # the held-out predictions that go with it
    widening: Widening | None


def score_new_rows(
    whole: Validator,
    process: Process,
    scores: Scores,
    fit: KernelFit | None,
    locations: Locations | None,
    forecast: Backtest | None = None,
) -> NewRowScores:
    """Score every kind of new row that applies. `scores` are those of the fit's own validation."""
    data = whole.likelihood.original
    is_series = forecast is not None and forecast.is_series
    # New rows of a series are later ones, unless it also has sites.
    seeks_groups = data.groups is None and (locations is not None or not is_series)
    found = list(structures(data)) if seeks_groups else []
    found = [each for each in found if forecast is None or not each.is_series]
    is_ordered = not is_in_random_order(data)
    is_dependent = is_ordered or bool(found) or data.groups is not None
    quick = whole if fit is None else stand_in(fit, whole, is_dependent=is_dependent)
    reference = scores
    if is_replicated(data.sample).any():
        merged = whole.likelihood.scores(whole.likelihood.validated(process.solution.validation))
        reference = max(scores, merged, key=lambda each: each.error)
    kinds = _Kinds(quick, scores, reference, is_silent=is_series)
    baseline = scores.baseline
    kind = "rows" if data.groups is None else "groups"
    kinds.errors[kind] = scores.error
    if data.groups is not None:
        kinds.add("rows", None)
    blocks = file_blocks(data)
    if blocks is not None and (
        fit or (is_ordered and data.count <= data.resources.effort.scored_rows)
    ):
        kinds.add("blocks", blocks, widens=is_ordered and not is_series)
    for structure in found:
        if structure.are_tracks and locations is not None and _has_gaps(locations):
            # A map is wanted between its tracks, so that error is the one to report.
            latent = replace(whole.solution, validation=whole.left_out(structure.groups))
            tracks = whole.likelihood.validated(Process(latent, optimism=process.optimism).inflated)
            kind, scores = "groups", whole.likelihood.scores(tracks)
            own = whole.solution
            kinds.widening = (
                Widening.of(own.validation, latent.validation, own.alpha) or kinds.widening
            )
            kinds.errors[kind] = scores.error
            break
        kinds.add_structure(structure)
    errors = {"baseline": baseline} | {
        key: kinds.errors[key] for key in ("rows", "groups", "blocks") if key in kinds.errors
    }
    widening = kinds.widening
    if forecast is not None:
        errors["forecast"] = forecast.scores.error
        widening = replace(widening or Widening(), by_lead=forecast.by_lead)
        if forecast.is_reported and data.groups is None:
            kind, scores = "forecast", forecast.scores
    return NewRowScores(errors, kind, scores, widening)


@dataclass
class _Kinds:
    """The errors that have been found so far, and the most that they widen the error bars."""

    validator: Validator
    scores: Scores
    reference: Scores  # the same, but with an input's replicates left out together, as solvers do
    errors: dict[str, float] = field(default_factory=dict)
    widening: Widening | None = None
    is_silent: bool = False  # it has warned already, or need not

    def add(self, key: str, groups: Array | None, *, widens: bool = True) -> None:
        """Score these groups, unless there is no room to. Of two under one key, keep the larger."""
        with suppress(InputError):
            self._keep(key, self.validator.left_out(groups), widens=widens)

    def add_structure(self, structure: Structure) -> None:
        """Score groups that were found, and warn of the first that are far harder to predict."""
        validator = self.validator
        with suppress(InputError):
            latent = validator.left_out(structure.groups)
            error = self._error(latent) if structure.is_series else self._keep("groups", latent)
            grouped = validator.likelihood.validated(latent)
            if not self.is_silent and is_much_worse(structure, grouped, self.scores, error):
                warn_of_structure(structure, self.scores.metric, self.scores.error, error)
                self.is_silent = True

    def _keep(self, key: str, latent: Validation, *, widens: bool = True) -> float:
        error, own = self._error(latent), self.validator.solution
        self.errors[key] = max(error, self.errors.get(key, 0))
        if widens and own.validation.sample.groups is None:
            options = filter(
                None,
                [
                    self.widening,
                    Widening.of(own.validation, latent, own.alpha, self.validator.scored),
                ],
            )
            self.widening = max(options, key=lambda each: each.factor, default=None)
        return error

    def _error(self, latent: Validation) -> float:
        return self.reference.error_at(self.validator.loss_ratio(latent))


def _has_gaps(locations: Locations) -> bool:
    step = np.median(
        locations.distances(locations.sites[:: 1 + len(locations.sites) // 500], rank=2)
    )
    return bool(locations.spacing > _TRACK_GAP * step)
