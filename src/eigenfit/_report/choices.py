"""A fit's settings as a table: each with its value, and the reason that was recorded for it."""

from eigenfit._data.tables.wording import spelled
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.lengths import stated_choices
from eigenfit._report.page import Table, rounded

_LABELS = {
    "alpha": "Ridge",
    "effective_alpha": "Effective ridge",
    "length_km": "Lengths, in km",
    "n_components": "Features",
    "n_estimators": "Draws of the features",
    "n_landmarks": "Landmarks",
    "neighbourhood_rows": "Rows in a neighbourhood",
    "n_steps": "Steps",
    "noise_std": "Noise",
    "rows": "Rows used",
    "cv_rmse": "Validation RMSE",
}


def label(setting: str) -> str:
    return _LABELS.get(setting, setting.replace("_", " ").capitalize())


def cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return rounded(value)
    return "a function" if callable(value) else spelled(value)


def choices_table(fitted: Fitted) -> Table:
    return Table(
        ["Setting", "Value", "Why"],
        [
            [label(name), cell(choice.value), choice.reason]
            for name, choice in stated_choices(fitted).items()
        ],
    )
