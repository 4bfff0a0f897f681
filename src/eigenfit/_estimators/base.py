"""The base of every estimator: the steps of a fit, and prediction a block of rows at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from eigenfit._backend.arrays import is_dask, map_rows
from eigenfit._backend.resources import Resources
from eigenfit._backend.threads import blas_within_quota
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.inputs import (
    Inputs,
    Prepared,
    prediction_rows,
    scored_targets,
    training_inputs,
)
from eigenfit._estimators.outcome import Outcome, calibrate_and_score, solve_robustly
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._messages import InputError, Remedy, noting_warnings, warn
from eigenfit._solvers.error_bars import ErrorBars
from eigenfit._types import Array


class Estimator(BaseEstimator):
    """The base class of the estimators.

    A subclass checks its settings, prepares the rows and solves. The rest of a fit is done here.
    A fit ends in one `Fitted` record, from which the attributes and the predictions follow.
    """

    # Not requested, so that groups meant for a splitter are no error when metadata is routed.
    __metadata_request__fit: ClassVar = {"groups": False}

    max_memory: int | str | None
    verbose: bool
    _fitted: Fitted
    # The choices that become attributes, if the fit made them.
    _published: ClassVar[tuple[str, ...]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to an array, a data frame or a Dask array.

        `groups` labels rows that belong together, such as a track, a station or a patient. Each
        group is left out whole, both to choose the settings and to validate the model.
        """
        return self._fit(X, y, sample_weight, groups)

    @blas_within_quota()
    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Self:
        with noting_warnings() as warnings:
            fitted = self._fit_data(X, y, sample_weight, groups, **options)
        set_fitted(self, replace(fitted, warnings=tuple(warnings)))
        return self

    def _fit_data(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Fitted:
        self._check_settings()
        resources = Resources.of(self.max_memory)
        self._forget()
        with self._progress():
            return self._fit_inputs(self._inputs(X, y, sample_weight, groups), resources, **options)

    def _fit_inputs(self, inputs: Inputs, resources: Resources, **options: Any) -> Fitted:
        data = self._prepare(inputs, resources)
        return calibrate_and_score(
            self._solve_with_loss(self._solve_function(inputs, **options), data), inputs
        )

    def _solve_with_loss(
        self, solve: Callable[[TrainingSet], Outcome], data: TrainingSet
    ) -> Outcome:
        """Solve once, or under Huber's loss as often as it takes to discount the outliers."""
        is_robust = getattr(self, "loss", None) == "huber"
        return solve_robustly(solve, data) if is_robust else solve(data)

    def _check_settings(self) -> None:
        raise NotImplementedError

    def _inputs(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Inputs:
        return training_inputs(self, X, y, sample_weight, groups)

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        raise NotImplementedError

    def _solve(self, data: TrainingSet) -> Outcome:
        raise NotImplementedError

    def _solve_function(self, inputs: Inputs, **options: Any) -> Callable[[TrainingSet], Outcome]:
        """Return `_solve`, with whatever else it needs of the inputs and of `fit`'s options."""
        return self._solve

    def _forget(self) -> None:
        """Drop any earlier fit, so that a failed one cannot leave old and new attributes mixed."""
        for name in [name for name in vars(self) if name.endswith("_") or name == "_fitted"]:
            delattr(self, name)

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        """Return the public attributes, all of which follow from the record."""
        scores, choices = fitted.scores, fitted.choices
        attributes = {
            f"{name}_": choices[name].value for name in self._published if name in choices
        }
        attributes |= {"cv_method_": scores.method, "cv_kind_": fitted.cv_kind}
        attributes["cv_scores_"] = dict(fitted.cv_scores)
        return attributes if scores.rows is None else attributes | {"cv_rows_": scores.rows}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _progress(self) -> AbstractContextManager[None]:
        if not self.verbose:
            return nullcontext()
        from eigenfit._terminal import showing_progress

        return showing_progress()

    def _predict(self, X: Any) -> Any:
        with self._progress():
            return predict_rows(self, model_rows(self, X))


class Regressor(RegressorMixin, Estimator):
    """An estimator whose targets are numbers."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², or for several targets its mean. Each is scored on the rows that have it."""
        from sklearn.metrics import r2_score

        is_blank = np.isnan(truth := scored_targets(self, y))
        if not is_blank.any() or is_blank.all():  # scikit-learn refuses the second case.
            return float(super().score(X, truth, sample_weight))
        predictions = np.asarray(self._predict(X)).reshape(len(truth), -1)
        weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(own[rows], predicted[rows], sample_weight=weights[rows])
            for own, predicted, rows in zip(truth.T, predictions.T, ~is_blank.T, strict=True)
            if rows.sum() > 1
        ]
        return float(np.mean(scores))

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        scores = fitted.scores
        attributes = super()._attributes(fitted) | {"cv_rmse_": scores.rmse}
        if scores.rows is not None:
            is_flat = fitted.predictor.is_flat
            attributes["cv_predictions_"] = scores.held_out[:, 0] if is_flat else scores.held_out
        if fitted.evidence.trials is not None:
            attributes["cv_results_"] = fitted.evidence.trials
        return attributes


def fitted_of(model: Estimator) -> Fitted:
    check_is_fitted(model)
    return model._fitted


def set_fitted(model: Estimator, fitted: Fitted) -> None:
    """Make `model` the fitted estimator that this record describes."""
    for name, value in model._attributes(fitted).items():
        setattr(model, name, value)
    model._fitted = fitted


def model_rows(model: Estimator, X: Any) -> Any:
    """Return X as the matrix that the model's predictor takes."""
    return X.X if isinstance(X, Prepared) else prediction_rows(model, X, fitted_of(model))


def predict_rows(
    model: Estimator,
    X: Any,
    *,
    return_std: bool = False,
    include_noise: bool = True,
    weights: Array | None = None,
) -> Any:
    """Return the predictions, and if asked their deviations, at rows that are already encoded."""
    predictor, resources = fitted_of(model).predictor, Resources.of(model.max_memory)
    if return_std:
        prepare_error_bars(
            model, predictor, resources, needs_noise=not include_noise or weights is not None
        )
    targets = predictor.n_targets
    columns = map_rows(
        partial(predictor, with_std=return_std, include_noise=include_noise, weights=weights),
        X,
        columns=targets * (2 if return_std else 1),
        block_rows=resources.block_rows(2 * predictor.floats_per_row(with_std=return_std)),
        label="Predicting",
    )
    _warn_if_floored(predictor, columns[:, :targets])
    mean = columns[:, 0] if predictor.is_flat else columns[:, :targets]
    if not return_std:
        return mean
    return mean, columns[:, 1] if predictor.is_flat else columns[:, targets:]


def _warn_if_floored(predictor: Predictor, means: Any) -> None:
    floors = [
        part.limits.bounds[0]
        if part.limits and part.limits.is_assumed
        else np.full(part.n_targets, np.nan)
        for part in predictor.parts
    ]
    if (
        np.isfinite(floor := predictor.joined(floors)).any()
        and not is_dask(means)
        and (means == floor).any()
    ):
        warn(
            "Some predictions were raised to 0, since the target was never negative in training.",
            Remedy("if it can be, as a profit or a temperature can, fit with {}", "bounds=None"),
        )


def has_error_bars(model: Estimator) -> bool:
    """Return whether the model has error bars, and the memory to compute them."""
    predictor, resources = fitted_of(model).predictor, Resources.of(model.max_memory)
    return predictor.variance is not None and resources.fits(factor_floats(predictor))


def factor_floats(predictor: Predictor) -> int:
    """Return the size of the factors that error bars keep, for all the targets."""
    return sum(part.variance.factor_floats for part in predictor.parts if part.variance)


def require_error_bars(model: Estimator) -> ErrorBars:
    if (bars := fitted_of(model).predictor.variance) is None:
        raise InputError(
            f"A {type(model).__name__} has no standard deviations or intervals.",
            "do without them",
            Remedy("fit with {}", "SpectralRegressor"),
            Remedy("with {}", "HarmonicRegressor"),
        )
    return bars


@blas_within_quota()
def prepare_error_bars(
    model: Estimator, predictor: Predictor, resources: Resources, *, needs_noise: bool = False
) -> None:
    """Factorise for the error bars, or refuse if the model has none or they need too much."""
    require_error_bars(model)
    resources.require(factor_floats(predictor), "The standard deviation", "refit within it")
    for part in predictor.parts:
        cast(ErrorBars, part.variance).ready()
    if needs_noise and not predictor.knows_noise:
        raise ValueError(
            "This model is from a file of format 1 or 2, which does not hold its noise apart from "
            "the rest of its variance. Fit it again."
        )
