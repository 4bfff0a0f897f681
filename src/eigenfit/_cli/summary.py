"""What `fit` and `show` say of a model. All of it comes from the record of the fit."""

from typing import Any

from eigenfit._cli.candidates import KINDS
from eigenfit._estimators.base import Regressor, fitted_of
from eigenfit._estimators.inputs import input_names
from eigenfit._estimators.lengths import stated_choices


def summary(model: Regressor) -> dict[str, Any]:
    fitted = fitted_of(model)
    preparation, choices = fitted.preparation, stated_choices(fitted)
    targets = () if preparation is None else preparation.targets
    return {
        "model": next(kind for kind, cls in KINDS.items() if isinstance(model, cls)),
        "target": list(targets) if len(targets) > 1 else next(iter(targets), fitted.target),
        "inputs": input_names(model, fitted),
        "geometry": fitted.predictor.scaling.geometry,
        "degree": None,
        **{name: choice.value for name, choice in choices.items()},
        "cv_rmse": fitted.scores.rmse,
        "cv_method": fitted.scores.method,
    }


def reasons(model: Regressor) -> dict[str, str]:
    return {name: choice.reason for name, choice in stated_choices(fitted_of(model)).items()}


def importances(model: Regressor) -> dict[str, float]:
    """Each input's share, largest first, where the model has them."""
    fitted = fitted_of(model)
    if fitted.explanation is None:
        return {}
    shares = zip(input_names(model, fitted), fitted.explanation.importances.tolist(), strict=True)
    return dict(sorted(shares, key=lambda pair: -pair[1]))
