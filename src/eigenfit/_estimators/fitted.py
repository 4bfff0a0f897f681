"""The one record of a fit. Attributes, reports, summaries and model files are all made from it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eigenfit._data.scaling import Scaling
from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._solve.solution import Function
from eigenfit._types import Array

GIVEN = "Set by the caller, or left at its default"


@dataclass(frozen=True)
class Choice:
    """The value of a setting, and why it has it."""

    value: Any
    reason: str = GIVEN


@dataclass(frozen=True)
class Predictor:
    """A fitted function, in the user's units."""

    scaling: Scaling
    function: Function
    variance: Function | None = None  # of a new measurement
    is_flat: bool = True  # y had one dimension

    @property
    def n_targets(self) -> int:
        return len(self.scaling.y_scale)

    def __call__(self, X: Array, first_row: int, *, with_std: bool) -> Array:
        """A column for each target, and then, if asked, one for each standard deviation."""
        X = self.scaling.inputs(X, first_row)
        columns = [self.scaling.outputs(self.function(X))]
        if with_std and self.variance is not None:
            columns.append(np.sqrt(self.variance(X)) * self.scaling.y_scale)
        return np.hstack(columns)

    def floats_per_row(self, *, with_std: bool) -> int:
        spread = self.variance.size if with_std and self.variance is not None else 0
        return max(self.function.size, spread) + len(self.scaling.columns)


@dataclass(frozen=True)
class Scores:
    """The validation, in the user's units."""

    rmse: float
    method: str
    rows: Array | None  # the positions of the rows scored, which version 1 files do not hold
    truth: Array  # (rows, targets)
    held_out: Array  # the prediction for each row, made without it
    weights: Array


@dataclass(frozen=True)
class Filtering:
    """What the fit kept of each eigenvector."""

    eigenvalues: Array  # of K/n
    passed: Array  # the filter g on each


@dataclass(frozen=True)
class Evidence:
    """What a method has to show for its choices. Each has only some of these."""

    filtering: Filtering | None = None
    trials: dict[str, list[Any]] | None = None  # `cv_results_`
    degree_test: DegreeSelection | None = None
    losses: Array | None = None  # after each training step, in the user's units


@dataclass(frozen=True)
class Fitted:
    description: str  # of the kind of model, in one sentence
    predictor: Predictor
    scores: Scores
    choices: dict[str, Choice]  # by the name of the setting
    evidence: Evidence = field(default_factory=Evidence)
    target: str | None = None  # its name, if it had one
