"""The one record of a fit. Attributes, reports, summaries and model files are all made from it."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from eigenfit._choices import Choice
from eigenfit._data.locations import Locations
from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation
from eigenfit._validation.scores import Scores


@dataclass(frozen=True)
class Filtering:
    """The share of each eigenvector of the kernel matrix that the fit kept."""

    eigenvalues: Array  # of K/n
    passed: Array  # the filter g on each


@dataclass(frozen=True)
class Evidence:
    """The figures behind a method's choices, for the report. Each method has only some of them."""

    filtering: Filtering | None = None
    trials: dict[str, list[Any]] | None = None  # `cv_results_`
    degree_test: DegreeSelection | None = None
    losses: Array | None = None  # after each training step, in the user's units
    examples: Array | None = None  # some training rows, on which the inputs' effects are measured


@dataclass(frozen=True)
class Fitted:
    description: str  # of the kind of model, in one sentence
    predictor: Predictor
    scores: Scores  # of the kind of new row that `cv_kind` names
    choices: dict[str, Choice]  # by the name of the setting
    evidence: Evidence = field(default_factory=Evidence)
    target: str | None = None  # its name, if it had one
    preparation: Preparation | None = None  # how the columns of a frame or file became numbers
    warnings: tuple[str, ...] = ()  # those that the fit gave
    classes: Array | None = None  # a classifier's, whose targets are their probabilities
    locations: Locations | None = None  # of a map's training rows
    cv_scores: dict[str, float] = field(default_factory=dict)  # by the kind of new row
    cv_kind: str = "rows"
    row_scores: Scores | None = None  # of single rows, if `scores` are of a kind that the fit found

    @property
    def parts(self) -> tuple["Fitted", ...]:
        """The record of each separate fit, which is just this one unless it joins several."""
        return (self,)

    @property
    def calibration(self) -> Scores:
        """The held-out predictions from which quantiles and intervals are calibrated."""
        return self.row_scores or self.scores

    @cached_property
    def explanation(self) -> Explanation | None:
        if (examples := self.evidence.examples) is None:
            return None
        preparation, predictor = self.preparation, self.predictor
        index = np.arange(examples.shape[1]) if preparation is None else preparation.input_index
        predict = partial(predictor, first_row=0, with_std=False)
        return Explanation(predict, examples, index, predictor.scaling.geometry)
