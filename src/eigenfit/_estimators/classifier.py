"""Gaussian process classification that tunes itself."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from sklearn.base import ClassifierMixin

from eigenfit._arguments import choice, number
from eigenfit._backend.arrays import is_dask
from eigenfit._backend.resources import Resources
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.base import Estimator
from eigenfit._estimators.explaining import ExplainingMixin
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.inputs import Inputs
from eigenfit._estimators.kernel_model import check_kernel, kernel_outcome
from eigenfit._estimators.labels import OneHot, are_missing, class_codes, labels_at, require_two
from eigenfit._estimators.outcome import Outcome
from eigenfit._kernels.named import KernelName
from eigenfit._likelihoods.probit import Probit
from eigenfit._messages import GIVEN, listed, warn
from eigenfit._selection.auto import KernelSettings
from eigenfit._selection.fit import FitSettings
from eigenfit._selection.likelihoods import LikelihoodOptions
from eigenfit._selection.routes import RouteRequest
from eigenfit._types import Array, Missing, Seed
from eigenfit._validation.scores import ClassScores

_DESCRIPTION = "Kernel classification, by a Gaussian process with a probit likelihood."


class _Labels(NamedTuple):
    classes: Array
    codes: Any  # each row's position among the classes
    name: Any


class SpectralClassifier(ExplainingMixin, ClassifierMixin, Estimator):
    """Gaussian process classification that learns its kernel, with calibrated probabilities.

    Parameters
    ----------
    kernel : "auto", "ard", "learned", a name that `kernel_matrix` takes, or a function k(X, Y)
        As for `SpectralRegressor`. All the classes share it.
    route : "exact", "landmarks", "local" or "auto"
        "auto" is exact up to 5,000 different rows. Beyond, held-out loss chooses.
    geometry : as for `SpectralRegressor`
    class_weight : None, "balanced", or a dict from class to weight
        It multiplies the rows' weights. The probabilities are then calibrated for the reweighted
        mix of classes, and not for the data's.
    horizon : "auto", or a duration such as "28D" or a timedelta
        How far ahead the backtest scores forecasts. "auto" is a tenth of the span of the dates.
    missing : a list of codes, or None
        Values that mean a blank, beside the usual codes such as −999. () says that there are none.
    max_memory : bytes, a size such as "2GB", or None for half of the machine's
    random_state : int, generator or None
        Picks the rows for learning, screening and landmarks. None picks the same ones every time.
    verbose : bool
        Show progress and the time remaining on standard error.

    Attributes
    ----------
    classes_ : the labels, in the order of the columns of `predict_proba`
    kernel_, geometry_, route_ : what was chosen
    feature_importances_ : each input's share of the total effects, worked out on first use
    baseline_ : the probabilities from which `explain` starts
    cv_log_loss_, cv_accuracy_, cv_method_ : the validation, and how it was obtained
    cv_scores_, cv_kind_ : the log loss for each kind of new row, and the key of `cv_log_loss_`
    cv_probabilities_, cv_rows_ : the held-out probabilities, and the positions of their rows
    """

    _published = ("geometry", "kernel", "route")

    def __init__(
        self,
        kernel: KernelName = "auto",
        *,
        route: str = "auto",
        geometry: str = "auto",
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_memory: int | str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        missing: Missing = None,
        horizon: str | timedelta = "auto",
    ) -> None:
        self.kernel = kernel
        self.route = route
        self.geometry = geometry
        self.class_weight = class_weight
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose
        self.missing = missing
        self.horizon = horizon

    def predict_proba(self, X: Any) -> Any:
        """Return each row's probability of each of `classes_`."""
        return self._predict(X)

    def predict(self, X: Any) -> Any:
        """Return each row's most probable class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return labels_at(self.classes_, codes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the labelled rows whose class is predicted correctly."""
        is_right = np.asarray(self.predict(X)) == np.ravel(y)
        labels, codes = np.unique(np.ravel(y).astype(str), return_inverse=True)
        weights = 1.0 if sample_weight is None else np.asarray(sample_weight)
        has_label = ~are_missing(labels, self.missing)[codes]
        return float(np.average(is_right, weights=weights * has_label))

    def _fit_data(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Fitted:
        classes, codes = class_codes(y)
        if (is_blank := are_missing(classes, self.missing)).any():
            # Their rows lose their weight, so that every other row keeps its position.
            warn(f"Left out the rows whose label is {listed([*map(str, classes[is_blank])])}.")
            weights = 1.0 if sample_weight is None else np.asarray(sample_weight)
            sample_weight = weights * labels_at(~is_blank, codes)
            classes = classes[~is_blank]
            codes = labels_at(np.maximum(np.cumsum(~is_blank) - 1, 0), codes)
            require_two(classes)
        labels = _Labels(classes, codes, None if is_dask(y) else getattr(y, "name", None))
        fitted = super()._fit_data(X, labels, sample_weight, groups, classes=classes)
        return replace(fitted, classes=classes)

    def _check_settings(self) -> None:
        check_kernel(self.kernel)
        RouteRequest.of(self.route, "auto")

    def _inputs(self, X: Any, y: _Labels, sample_weight: Any, groups: Any) -> Inputs:
        inputs = super()._inputs(X, y.codes, sample_weight, groups)
        inputs = replace(inputs, rows=OneHot.of(inputs.rows, len(y.classes)))
        if inputs.target or not isinstance(y.name, str) or not y.name:
            return inputs
        preparation = inputs.preparation and replace(inputs.preparation, target=y.name)
        return replace(inputs, target=y.name, preparation=preparation)

    def _prepare(self, inputs: Inputs, resources: Resources) -> TrainingSet:
        rows = RouteRequest.of(self.route, "auto").kept_rows(inputs.rows.shape[0], resources)
        return inputs.prepared(resources, self.geometry, self.random_state, sample_size=rows)

    def _solve_function(self, inputs: Inputs, **options: Any) -> Callable[[TrainingSet], Outcome]:
        return partial(self._classify, options["classes"])

    def _classify(self, classes: Array, data: TrainingSet) -> Outcome:
        likelihood = Probit.of(data, self._class_weights(classes, data.scaling.y_centre))
        route = RouteRequest.of(self.route, "auto")
        settings = FitSettings(KernelSettings(self.kernel), route, horizon=self.horizon)
        outcome = kernel_outcome(_DESCRIPTION, LikelihoodOptions([likelihood], GIVEN), settings)
        # The ridge is stated as the likelihood's amplitude, and trials have no RMSE to show.
        choices = {name: each for name, each in outcome.choices.items() if name != "alpha"}
        return replace(outcome, choices=choices, evidence=replace(outcome.evidence, trials=None))

    def _class_weights(self, classes: Array, shares: Array) -> Array:
        given, labels = self.class_weight, classes.tolist()
        if isinstance(given, Mapping):
            # As in scikit-learn, a fold may lack a class, as long as all that it has are named.
            unknown = [str(label) for label in given if label not in labels]
            if unknown and not all(label in given for label in labels):
                raise ValueError(
                    f"class_weight names {listed(unknown)}, but the classes are "
                    f"{listed([*map(str, labels)])}. Use those, with their type, as its keys."
                )
            weights = [number("A class's weight", given.get(c, 1), zero=True) for c in labels]
        else:
            choice("class_weight", given, (None, "balanced"), also=", or a dict")
            weights = [1 / share if given and share else 1.0 for share in shares]
        require_two(classes[shares * weights > 0])
        return np.array(weights)

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        scores = cast(ClassScores, fitted.scores)
        return super()._attributes(fitted) | {
            "classes_": fitted.classes,
            "cv_log_loss_": scores.error,
            "cv_accuracy_": scores.accuracy,
            "cv_probabilities_": scores.held_out,
        }
