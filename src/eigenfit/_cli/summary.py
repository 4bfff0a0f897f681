"""What `fit` and `show` say of a model. All of it comes from the record of the fit."""

from typing import Any

from eigenfit._cli.candidates import KINDS
from eigenfit._data.tables.preparation import Preparation
from eigenfit._estimators.base import Regressor, fitted_of


def summary(model: Regressor) -> dict[str, Any]:
    fitted = fitted_of(model)
    preparation, choices = fitted.preparation, fitted.choices
    targets = () if preparation is None else preparation.targets
    return {
        "model": next(kind for kind, cls in KINDS.items() if isinstance(model, cls)),
        "target": list(targets) if len(targets) > 1 else next(iter(targets), fitted.target),
        "inputs": _input_names(model, preparation),
        "geometry": fitted.predictor.scaling.geometry,
        "degree": None,
        **{name: choice.value for name, choice in choices.items() if choice.value is not None},
        "cv_rmse": fitted.scores.rmse,
        "cv_method": fitted.scores.method,
    }


def reasons(model: Regressor) -> dict[str, str]:
    choices = fitted_of(model).choices
    return {name: choice.reason for name, choice in choices.items() if choice.value is not None}


def _input_names(model: Regressor, preparation: Preparation | None) -> list[str]:
    if preparation is not None:
        return list(preparation.names)
    return list(getattr(model, "feature_names_in_", map(str, range(model.n_features_in_))))
