"""Opening the model that a command is given."""

from pathlib import Path

from eigenfit._estimators.base import Regressor, fitted_of
from eigenfit._files.models import load
from eigenfit._files.table_model import TableModel


def load_regressor(path: Path) -> Regressor:
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Make one with `eigenfit fit`.")
    model = load(path)
    model = model.estimator if isinstance(model, TableModel) else model
    if not isinstance(model, Regressor):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which is no regressor. "
            "Use it in Python, through eigenfit.load."
        )
    return model


def load_table_model(path: Path) -> TableModel:
    """A model that finds its columns by name, whether a command or Python fitted it."""
    model = load_regressor(path)
    if (preparation := fitted_of(model).preparation) is None:
        raise ValueError(
            f"{path} does not say how to read a file's columns. Use it through eigenfit.load, or "
            "fit it again, on a data frame or with `eigenfit fit`."
        )
    return TableModel(model, preparation)
