"""Gaussian process classification that tunes itself."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import ClassifierMixin

from eigenfit._arguments import choice, number
from eigenfit._backend.arrays import is_dask
from eigenfit._backend.resources import Resources
from eigenfit._data.locations import Locations
from eigenfit._data.training_set import TrainingSet
from eigenfit._estimators.base import Estimator
from eigenfit._estimators.explaining import ExplainingMixin
from eigenfit._estimators.fitted import Choice, Evidence, Fitted, Predictor
from eigenfit._estimators.inputs import Inputs, training_inputs
from eigenfit._estimators.labels import OneHot, class_codes, labels_at, require_two
from eigenfit._estimators.lengths import length_choices
from eigenfit._estimators.outcome import geometry_choice, scale_choice, scores_of
from eigenfit._kernels.named import LEARNABLE, KernelName
from eigenfit._kernels.profiles import NAMES
from eigenfit._messages import listed
from eigenfit._selection.auto import Request, select_model
from eigenfit._selection.classification import on_best_route, optimism_of, screened, tuned
from eigenfit._selection.routes import RouteRequest
from eigenfit._solvers.probit import Probit
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array, Missing, Seed
from eigenfit._validation.calibration import calibrated
from eigenfit._validation.dependence import warn_if_dependent, warn_if_groups_are_few
from eigenfit._validation.explanation import example_rows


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
        It multiplies the rows' weights. The probabilities are then those of a world with that mix
        of classes, and so are not calibrated for this one.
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
    ) -> None:
        self.kernel = kernel
        self.route = route
        self.geometry = geometry
        self.class_weight = class_weight
        self.max_memory = max_memory
        self.random_state = random_state
        self.verbose = verbose
        self.missing = missing

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`."""
        return self._predict(X)

    def predict(self, X: Any) -> Any:
        """Each row's most probable class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return labels_at(self.classes_, codes)

    def _record(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Fitted:
        if not callable(self.kernel):
            choice("kernel", self.kernel, ("auto", *LEARNABLE, *NAMES))
        request, resources = RouteRequest.of(self.route, "auto"), Resources.of(self.max_memory)
        self._forget()
        with self._progress():
            classes, codes = class_codes(y)
            inputs = _named(training_inputs(self, X, codes, sample_weight, groups), y)
            one_hot = replace(inputs, rows=OneHot.of(inputs.rows, len(classes)))
            kept = request.kept_rows(inputs.rows.shape[0], resources)
            data = one_hot.prepared(resources, self.geometry, self.random_state, sample_size=kept)
            return self._classify(inputs, data, classes, request)

    def _classify(
        self, inputs: Inputs, data: TrainingSet, classes: Array, request: RouteRequest
    ) -> Fitted:
        """The steps of `SpectralRegressor._solve`, with a probit likelihood."""
        class_weights = self._class_weights(classes, data.scaling.y_centre)
        likelihood = Probit.of(data)

        # 1. The kernel and the trend. Kernels are learned and compared here.
        model = select_model(data, Request(self.kernel, likelihood=likelihood))

        # 2. The noise, and for named kernels, the best of them and its length scale.
        best, noise = tuned(model)

        # 3. The posterior given all the rows, and its calibration on held-out ones.
        routes = request.routes(likelihood.data, FilterChoice("ridge", noise), model.trend)
        fit, why_route = on_best_route(routes, best.kernel)
        link, validation = calibrated(likelihood, fit, optimism_of(model), class_weights)
        warn_if_dependent(inputs.rows, data, partial(screened, model, best.kernel, noise))
        warn_if_groups_are_few(data)

        choices = {
            "geometry": geometry_choice(data),
            "kernel": Choice(best.family.name, model.reasons["kernel"]),
            "length_scale": scale_choice(best, None),
            **length_choices(best, data),
            "amplitude": Choice(1 / noise, "Lowest held-out loss. It is over the labels' noise"),
            "route": Choice(fit.route, why_route),
        }
        ones = np.ones(len(classes))  # The softmax gives probabilities, which need no scaling.
        data = replace(data, scaling=replace(data.scaling, y_centre=0 * ones, y_scale=ones))
        return Fitted(
            "Kernel classification, by a Gaussian process with a probit likelihood.",
            Predictor(data.scaling, fit.function, is_flat=False, link=link),
            scores_of(data, validation),
            choices,
            Evidence(examples=example_rows(data)),
            inputs.target,
            inputs.preparation,
            classes=classes,
            locations=Locations.of(data),
        )

    def _class_weights(self, classes: Array, shares: Array) -> Array:
        given, labels = self.class_weight, classes.tolist()
        if isinstance(given, Mapping):
            if unknown := [str(label) for label in given if label not in labels]:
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
        scores = fitted.scores
        return super()._attributes(fitted) | {
            "classes_": fitted.classes,
            "cv_log_loss_": scores.log_loss,
            "cv_accuracy_": scores.accuracy,
            "cv_probabilities_": scores.held_out,
        }


def _named(inputs: Inputs, y: Any) -> Inputs:
    """With the name of the labels, which their codes have lost."""
    name, preparation = getattr(y, "name", None), inputs.preparation
    if inputs.target or not isinstance(name, str) or not name or is_dask(y):
        return inputs
    return replace(
        inputs, target=name, preparation=preparation and replace(preparation, target=name)
    )
