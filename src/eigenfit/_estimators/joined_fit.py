"""The record of several targets that were fitted separately, made from the record of each fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenfit._choices import Choice
from eigenfit._estimators.fitted import Evidence, Fitted
from eigenfit._estimators.target_sets import target_names
from eigenfit._kernels.named import KernelName, LearnedKernel
from eigenfit._likelihoods.predictor import JoinedPredictor
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array
from eigenfit._validation.scores import Scores


@dataclass(frozen=True, kw_only=True)
class JoinedFit(Fitted):
    predictor: JoinedPredictor
    separate: tuple[Fitted, ...]

    @property
    def parts(self) -> tuple[Fitted, ...]:
        return self.separate

    @classmethod
    def of(
        cls,
        parts: Sequence[Fitted],
        order: Array,
        choices: dict[str, Choice],
        preparation: Preparation | None,
    ) -> "JoinedFit":
        """Join the fits. `order` gives each target's place among all of theirs, end to end."""
        predictor = JoinedPredictor.of([part.predictor for part in parts], order)
        labels = _labels(parts, order, preparation)
        scores = _pooled_scores([part.scores for part in parts], labels, predictor)
        # A target that has no score of some kind gives its main one in that place.
        keys = dict.fromkeys(key for part in parts for key in part.cv_scores)
        errors = {
            key: _pooled([p.cv_scores.get(key, p.scores.rmse) for p in parts], predictor)
            for key in keys
        }
        kind = max((part.cv_kind for part in parts), key=("rows", "groups", "forecast").index)
        locations = parts[0].locations
        if locations is not None:
            sites = np.vstack([part.locations.coordinates for part in parts if part.locations])
            locations = replace(locations, coordinates=np.unique(sites, axis=0))
        longest = max(parts, key=lambda part: len(part.scores.truth))
        joined: dict[str, Any] = {
            "predictor": predictor,
            "scores": scores,
            "choices": choices,
            "evidence": Evidence(trials=_trials(parts, labels), examples=longest.evidence.examples),
            "preparation": preparation,
            "locations": locations,
            "cv_scores": errors | {kind: scores.rmse},
            "cv_kind": kind,
            "row_scores": None,
        }
        shared = {name: getattr(parts[0], name) for name in Fitted.__dataclass_fields__}
        return cls(**shared | joined, separate=tuple(parts))

    @property
    def errors(self) -> dict[str, float]:
        """The held-out error of each fit, under the name of its target."""
        labels = _labels(self.parts, self.predictor.order, self.preparation)
        return {label: part.scores.rmse for label, part in zip(labels, self.parts, strict=True)}

    def stated(self, stated_of: Callable[[Fitted], dict[str, Choice]]) -> dict[str, Choice]:
        """Return the settings to print, with each one's value under the name of each target."""
        each = [stated_of(part) for part in self.parts]
        names = _labels(self.parts, self.predictor.order, self.preparation)
        choices = {}
        for key in dict.fromkeys(key for own in each for key in own):
            found = {name: own[key] for name, own in zip(names, each, strict=True) if key in own}
            reasons = {name: choice.reason for name, choice in found.items()}
            choices[key] = Choice({name: c.value for name, c in found.items()}, _in_one(reasons))
        errors = Choice(self.errors, "Each is in its target's own unit")
        return choices | self.choices | {"cv_rmse_by_target": errors}


def target_places(parts: Sequence[Fitted], order: Array) -> list[list[int]]:
    """Return which of the user's targets each fit has."""
    ends = np.cumsum([part.predictor.n_targets for part in parts])
    return [targets.tolist() for targets in np.split(np.argsort(order), ends[:-1])]


def _labels(parts: Sequence[Fitted], order: Array, preparation: Preparation | None) -> list[str]:
    """Return what to call each fit: its target's name, or the first of their names."""
    names = target_names(preparation.targets if preparation else (), len(order))
    places = target_places(parts, order)
    return [names[k[0]] + f" and {len(k) - 1:,} more" * (len(k) > 1) for k in places]


def for_each_target(fitted: Fitted, read: Callable[[Fitted], Any]) -> list[Any]:
    """Return `read` of each target's own fit. Targets that share a fit get the same value."""
    values = [read(part) for part in fitted.parts]
    owners = [np.full(part.predictor.n_targets, i) for i, part in enumerate(fitted.parts)]
    return [values[i] for i in fitted.predictor.joined(owners)]


def _in_one(texts: dict[str, str]) -> str:
    """Return the text that all the targets have, or else each text after its target's name."""
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return "; ".join(f"{name}: {text}" for name, text in texts.items())


def _pooled(errors: Sequence[float], predictor: JoinedPredictor) -> float:
    """Return the root mean square of the fits' errors, in which every target counts once."""
    counts = [part.n_targets for part in predictor.parts]
    return float(np.sqrt(np.average(np.square(errors), weights=counts)))


def _pooled_scores(each: list[Scores], labels: list[str], predictor: JoinedPredictor) -> Scores:
    """Return the scores of every row that some fit scored, with NaN for the other targets."""
    keys = [_occurrences(np.asarray(scores.rows)) for scores in each]
    pairs, places = np.unique(np.vstack(keys), axis=0, return_inverse=True)
    weights, truths, predictions = np.empty(len(pairs)), [], []
    owned = np.split(places.ravel(), np.cumsum([*map(len, keys)])[:-1])
    for scores, own in zip(each, owned, strict=True):
        truth, held_out = np.full((2, len(pairs), scores.truth.shape[1]), np.nan)
        truth[own], held_out[own], weights[own] = scores.truth, scores.held_out, scores.weights
        truths.append(truth)
        predictions.append(held_out)
    return Scores(
        _pooled([scores.rmse for scores in each], predictor),
        _in_one({label: scores.method for label, scores in zip(labels, each, strict=True)}),
        pairs[:, 0],
        predictor.joined(truths),
        predictor.joined(predictions),
        weights,
    )


def _occurrences(rows: Array) -> Array:
    """Return each row beside how often it has come before, as it may have in a backtest."""
    order, earlier = np.argsort(rows, kind="stable"), np.empty(len(rows), int)
    earlier[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return np.column_stack([rows, earlier])


def _trials(parts: Sequence[Fitted], labels: list[str]) -> dict[str, list[Any]]:
    """Return every fit's `cv_results_` end to end, with a column that names the target."""
    rows = [
        {"target": label} | dict(zip(trials, row, strict=True))
        for part, label in zip(parts, labels, strict=True)
        for trials in [part.evidence.trials or {}]
        for row in zip(*trials.values(), strict=True)
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


class TargetKernels(LearnedKernel):
    """The first of the targets' learned kernels, which carries that of every target.

    A `SpectralRegressor` of as many targets gives each its own. Any other use takes this one.
    """

    each: list[KernelName]

    @property
    def first(self) -> LearnedKernel:
        return next(kernel for kernel in self.each if isinstance(kernel, LearnedKernel))

    def __repr__(self) -> str:
        return f"<{', '.join(repr(kernel).strip('<>') for kernel in self.each)}>"


def one_kernel(each: list[KernelName]) -> KernelName:
    """Return the targets' kernels as one value that the setting `kernel` takes."""
    first = next((kernel for kernel in each if isinstance(kernel, LearnedKernel)), None)
    if first is None or all(kernel is first for kernel in each):
        return each[0]
    return TargetKernels.of(first, **vars(first), each=each)
