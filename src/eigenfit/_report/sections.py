"""The sections that any model's page may have. One without blocks is left out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.explaining import explain_rows
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.inputs import input_names
from eigenfit._estimators.lengths import stated_choices
from eigenfit._messages import counted, spelled
from eigenfit._report.page import Bar, Block, Bullets, Picture, Section, Table, rounded
from eigenfit._report.plots import BLUE, GREY, describe, panels, png
from eigenfit._tables.encoder import encoded_alone
from eigenfit._tables.preparation import BLANK, CategoryInput, DateInput, Input
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation

_LISTED, _DRAWN, _LEVELS, _POINTS = 12, 4, 12, 25
_NEGLIGIBLE = 0.01
_EXPLAINED = {"A low one": 0.05, "A middling one": 0.5, "A high one": 0.95}
_EFFECTS_LISTED = 5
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


def warnings_section(fitted: Fitted) -> Section:
    return Section("Warnings", [Bullets(fitted.warnings)] if fitted.warnings else [], "warnings")


def notes_section(notes: Sequence[str]) -> Section:
    return Section("How the file was read", [Bullets(notes)] if notes else [])


def drivers_section(model: Any, quantity: str, output: int = 0) -> Section:
    """`quantity` names the model's column `output`, whose effects are drawn."""
    return Section("What drives the prediction", list(_drivers(model, quantity, output)))


def rows_section(model: Any, X: Array, predicted: Array, quantity: str, output: int = 0) -> Section:
    """X has the model's columns, and `predicted` its outputs."""
    return Section("A few rows, explained", list(_rows(model, X, predicted, quantity, output)))


def settings_section(fitted: Fitted) -> Section:
    return Section("What was chosen, and why", list(_settings(fitted)))


def _explanation(model: Any) -> Explanation | None:
    """The coordinates of a sphere mean nothing one at a time."""
    explanation = fitted_of(model).explanation
    return None if explanation is None or explanation.geometry.is_sphere else explanation


def _inputs(model: Any) -> tuple[list[str], Sequence[Input | None]]:
    fitted = fitted_of(model)
    names = input_names(model, fitted)
    if fitted.preparation is not None:
        return names, fitted.preparation.inputs
    prefix = "" if hasattr(model, "feature_names_in_") else "column "
    return [prefix + name for name in names], [None] * len(names)


def _drivers(model: Any, quantity: str, output: int) -> Iterator[Block]:
    if (explanation := _explanation(model)) is None:
        return
    (names, kinds), shares = _inputs(model), explanation.importances
    ranking = np.argsort(-shares, kind="stable")
    yield (
        "An input is important if the predictions change much when its value is taken from another "
        "row. This describes the model, and does not show cause. Inputs that say the same thing "
        "share their importance in no set way."
    )
    rows: list[list[str | Bar]] = [
        [names[i], f"{shares[i]:.1%}", Bar(0, shares[i] / shares.max())] for i in ranking
    ]
    yield Table(["Input", "Importance", ""], rows[:_LISTED])
    if rows[_LISTED:]:
        yield Table(["Input", "Importance", ""], rows[_LISTED:], folded_under="The other inputs")
    sites = explanation.input_index[: explanation.geometry.site_columns]
    for i in [i for i in ranking if i not in sites and shares[i] > _NEGLIGIBLE][:_DRAWN]:
        yield f"The mean predicted {quantity} if every row had the same {names[i]}:"
        yield _effect(explanation, i, names[i], kinds[i], output)


def _effect(
    explanation: Explanation, index: int, name: str, kind: Input | None, output: int
) -> Block:
    columns = explanation.examples[:, explanation.input_index == index]
    if isinstance(kind, CategoryInput):
        counts = np.bincount(_levels(kind, columns) + 1, minlength=len(kind.levels) + 1)[1:]
        levels = np.argsort(-counts, kind="stable")[:_LEVELS]
        means = explanation.partial_dependence(index, encoded_alone(kind, levels))[:, output]
        heading = name if len(levels) == len(kind.levels) else f"{name} (commonest levels)"
        rows = [[kind.levels[levels[k]] or "(blank)", rounded(means[k])] for k in means.argsort()]
        return Table([heading, "Mean prediction"], rows[::-1])
    seen = columns[:, 0]
    grid = np.unique(seen)
    if len(grid) > _POINTS:
        grid = np.linspace(np.quantile(seen, 0.01), np.quantile(seen, 0.99), _POINTS)
    encoded = encoded_alone(kind, grid) if kind and kind.parts else grid[:, None]
    means = explanation.partial_dependence(index, encoded)[:, output]
    seen = seen[(grid[0] <= seen) & (seen <= grid[-1])]
    if isinstance(kind, DateInput) and kind.treatment == "value":
        grid, seen = _times(grid), _times(seen)
    return Picture(png(_curve(grid, means, seen)), f"The mean prediction against {name}")


def _levels(kind: CategoryInput, columns: Array) -> Array:
    """The position of each row's level, or −1."""
    if kind.is_coded:
        return np.asarray(np.rint(columns[:, 0]).astype(int))
    return np.where(columns.max(axis=1) > 0.5, columns.argmax(axis=1), -1)


def _curve(grid: Array, means: Array, seen: Array) -> Figure:
    figure, (axes,) = panels(1, height=2.4)
    axes.plot(grid, means, color=BLUE, marker="o", markersize=3)
    ticks = np.full(len(seen), 0.02)
    axes.plot(seen, ticks, "|", color=GREY, alpha=0.4, transform=axes.get_xaxis_transform())
    describe(axes, "Partial dependence", "Value (ticks mark training rows)", "Mean prediction")
    return figure


def _rows(model: Any, X: Array, predicted: Array, quantity: str, output: int) -> Iterator[Block]:
    if (explanation := _explanation(model)) is None:
        return
    (names, kinds), predicted = _inputs(model), predicted[:, output]
    rows = np.argsort(predicted)[[round(q * (len(X) - 1)) for q in _EXPLAINED.values()]]
    effects = explain_rows(model, X[rows])[:, :, output]
    reach = 2 * max(np.abs(effects).max(), np.abs(effects.sum(axis=1)).max()) or 1
    yield (
        f"Each prediction of {quantity} starts from {rounded(explanation.baseline[output])}, the "
        "mean over some typical training rows. Each input then moves it up or down, by its "
        "Shapley value."
    )
    for title, row, own in zip(_EXPLAINED, rows, effects, strict=True):
        ranking = np.argsort(-np.abs(own), kind="stable")
        lines = [
            (names[i], _value(explanation, X[row], i, kinds[i]), own[i])
            for i in ranking[:_EFFECTS_LISTED]
        ]
        if len(rest := ranking[_EFFECTS_LISTED:]):
            lines.append((f"The other {counted(len(rest), 'input')}", "", own[rest].sum()))
        yield Table(
            [f"{title}: {rounded(predicted[row])}", "Value", "Effect", ""],
            [
                [name, value, "+" * int(x > 0) + rounded(x, 3), Bar(0.5, 0.5 + x / reach)]
                for name, value, x in lines
            ],
        )


def _value(explanation: Explanation, row: Array, index: int, kind: Input | None) -> str:
    """As the model saw it, so a blank that it was not told of is the median that filled it."""
    columns = row[explanation.input_index == index]
    if isinstance(kind, CategoryInput):
        (level,) = _levels(kind, columns[None])
        return (kind.levels[level] or "(blank)") if level >= 0 else "(a rare level)"
    if kind and BLANK in kind.parts and columns[1 + kind.parts.index(BLANK)]:
        return "(blank)"
    if isinstance(kind, DateInput) and kind.treatment == "value":
        return str(np.datetime_as_string(_times(columns[0]), "auto")).replace("T", " ")
    if explanation.has_degrees and index < 2:
        angle = np.arcsin(columns[0]) if len(columns) == 1 else np.arctan2(*columns[::-1])
        return f"{rounded(np.degrees(angle))}°"
    return f"{columns[0]:.6g}".replace("-", "−")


def _times(days: Array) -> Array:
    return np.asarray(np.rint(86400 * days)).astype("datetime64[s]")


def _settings(fitted: Fitted) -> Iterator[Block]:
    yield fitted.description
    yield Table(
        ["Setting", "Value", "Why"],
        [
            [label(name), cell(choice.value), choice.reason]
            for name, choice in stated_choices(fitted).items()
        ],
    )
    results = fitted.evidence.trials or {"rows": []}
    if len(results["rows"]) > 1:
        # Errors compare only between fits to the same rows.
        order = np.lexsort(np.array([results["cv_rmse"], np.negative(results["rows"])]))
        yield Table(
            [label(name) for name in results],
            [[cell(column[i]) for column in results.values()] for i in order],
            folded_under=f"The {len(order)} fits that were tried",
        )
