"""What each method hands to the shared `fit`, and the `Fitted` record that is made from it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import GIVEN, Choice, Evidence, Filtering, Scores
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Function, Solution
from eigenfit._validation.replicates import Replicates


@dataclass(frozen=True)
class Outcome:
    description: str
    data: TrainingSet  # as it was fitted
    solution: Solution
    choices: dict[str, Choice]
    # The same settings again, on the same rows with other weights or groups.
    refit: Callable[[TrainingSet], Solution]
    variance: Function | None = None
    evidence: Evidence = field(default_factory=Evidence)
    replicates: Replicates = "rows"

    def rmse(self, validation: Validation) -> float:
        return self.data.scaling.rmse(validation.mean_square)


def chosen(value: object, given: object, reason: str = "Lowest held-out error") -> Choice:
    """A setting that the user gave, or that was left to the data if `given` is None."""
    return Choice(value, reason if given is None else GIVEN)


def geometry_choice(data: TrainingSet) -> Choice:
    if data.scaling.geometry == "sphere":
        return Choice("sphere", "The rows are sites on a sphere")
    if data.scaling.geometry == "globe":
        return Choice("globe", "A site on the globe stands beside the other inputs")
    return Choice("table", "The inputs are ordinary columns, not sites on a sphere")


def filtering_of(solution: Solution) -> Filtering | None:
    spectrum = solution.spectrum
    if spectrum is None:
        return None
    return Filtering(spectrum.rates, spectrum.eigenvalues * spectrum.gain(solution.filter))


def scores_of(data: TrainingSet, validation: Validation, caveat: str = "") -> Scores:
    """In the order of the user's rows."""
    order, scaling = np.argsort(validation.sample.positions), data.scaling
    sample = validation.sample
    return Scores(
        scaling.rmse(validation.mean_square),
        _method(data, validation) + caveat,
        sample.positions[order],
        scaling.outputs(sample.y)[order],
        scaling.outputs(sample.y - validation.residuals)[order],
        sample.weights[order],
    )


def _method(data: TrainingSet, validation: Validation) -> str:
    sample = validation.sample
    name = "leave-one-out" if sample.groups is None else "leave-one-group-out"
    if validation.folds is not None:
        kind = "rows" if sample.groups is None else "rows of whole groups"
        folds = "one fold" if validation.folds == 1 else f"{validation.folds} folds"
        return f"{len(sample):,} {kind} held out in {folds}"
    if sample.copies.sum() < data.count:
        return f"{name} estimated from {len(sample):,} sampled rows"
    return f"{'exact' if validation.is_exact else 'approximate'} {name}"
