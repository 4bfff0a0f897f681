"""The sections that any model's page may have. One without blocks is left out."""

import math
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
from eigenfit._report.dates import placed, times, trend_and_cycles
from eigenfit._report.page import Bar, Block, Bullets, Picture, Section, Table, rounded
from eigenfit._report.plots import BLUE, GREY, describe, panels, png
from eigenfit._tables.calendar import PERIODS
from eigenfit._tables.encoder import encoded_alone
from eigenfit._tables.preparation import BLANK, CategoryInput, DateInput, Input
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation

_LISTED, _DRAWN, _LEVELS, _POINTS = 12, 4, 12, 25
_NEGLIGIBLE = 0.01
_EXPLAINED = {"Low": 0.05, "Middling": 0.5, "High": 0.95}
_EFFECTS_LISTED, _MOST_DECIMALS = 5, 8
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
    return Section("What was chosen, and why", list(_settings(fitted)), "settings")


def leading_date(model: Any) -> int | None:
    """The model's column for the date that matters most, if any does."""
    if (explanation := _explanation(model)) is None:
        return None
    kinds, shares = _inputs(model)[1], explanation.importances
    dates = [i for i, kind in enumerate(kinds) if kind and kind.labels[0].is_time]
    if not dates or shares[leader := max(dates, key=shares.__getitem__)] < _NEGLIGIBLE:
        return None
    return int(np.argmax(explanation.input_index == leader))


def _explanation(model: Any) -> Explanation | None:
    """The coordinates of a sphere, or of a site with nothing beside it, mean little one by one."""
    if (explanation := fitted_of(model).explanation) is None:
        return None
    is_site = explanation.geometry.site_columns == len(explanation.input_index)
    return None if is_site or explanation.geometry.is_sphere else explanation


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
    if len(names) > 1:
        yield from _importances([names[i] for i in ranking], shares[ranking])
    sites = explanation.input_index[: explanation.geometry.site_columns]
    for i in [i for i in ranking if i not in sites and shares[i] > _NEGLIGIBLE][:_DRAWN]:
        if isinstance(kind := kinds[i], DateInput) and PERIODS.keys() & kind.parts:
            yield f"The mean predicted {quantity} as one part of {names[i]} moves, and no other:"
            figure = trend_and_cycles(dict(_calendar_curves(explanation, i, kind, output)))
            yield Picture(png(figure), f"The trend and the cycles of {names[i]}")
        else:
            yield f"The mean predicted {quantity} if every row had the same {names[i]}:"
            yield _effect(explanation, i, names[i], kind, output)


def _importances(names: Sequence[str], shares: Array) -> Iterator[Block]:
    yield (
        "An input is important if the predictions change much when its value is taken from another "
        "row. This describes the model, and does not show cause. Inputs that say the same thing "
        "share their importance in no set way."
    )
    rows: list[list[str | Bar]] = [
        [name, f"{share:.1%}", Bar(0, share / shares.max())]
        for name, share in zip(names, shares, strict=True)
    ]
    yield Table(["Input", "Importance", ""], rows[:_LISTED])
    if rows[_LISTED:]:
        yield Table(["Input", "Importance", ""], rows[_LISTED:], folded_under="The other inputs")


def _calendar_curves(
    explanation: Explanation, index: int, kind: DateInput, output: int
) -> Iterator[tuple[str | None, tuple[Array, Array]]]:
    """Evenly spaced dates would each fall anywhere in a cycle, so its parts move separately."""
    columns = explanation.examples[:, explanation.input_index == index]
    for k, part in enumerate((None, *kind.parts)):
        if part != BLANK:
            grid = _grid(columns[:, k].round(6))
            means = explanation.partial_dependence(index, grid[:, None], slice(k, k + 1))
            yield part, (grid, means[:, output])


def _grid(seen: Array) -> Array:
    if len(values := np.unique(seen)) <= _POINTS:
        return values
    return np.linspace(np.quantile(seen, 0.01), np.quantile(seen, 0.99), _POINTS)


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
    grid = _grid(seen := columns[:, 0])
    encoded = encoded_alone(kind, grid) if kind and kind.parts else grid[:, None]
    means = explanation.partial_dependence(index, encoded)[:, output]
    seen = seen[(grid[0] <= seen) & (seen <= grid[-1])]
    if isinstance(kind, DateInput) and kind.treatment == "value":
        grid, seen = placed(grid), placed(seen)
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
    if (explanation := _explanation(model)) is None or explanation.n_inputs == 1:
        return
    (names, kinds), predicted = _inputs(model), predicted[:, output]
    rows = np.argsort(predicted)[[round(q * (len(X) - 1)) for q in _EXPLAINED.values()]]
    effects = explain_rows(model, X[rows])[:, :, output]
    reach = 2 * max(np.abs(effects).max(), np.abs(effects.sum(axis=1)).max()) or 1
    decimals = 2 - math.floor(math.log10(reach / 2))

    def shown(value: float) -> str:
        """All to one precision, so that they can be added up by eye."""
        if abs(decimals) > _MOST_DECIMALS:
            return rounded(value)
        return f"{value:z,.{max(decimals, 0)}f}".replace("-", "−")

    yield (
        f"Each prediction of {quantity} starts from {shown(explanation.baseline[output])}, the "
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
            [f"{title}, at {shown(predicted[row])}", "Value", "Effect", ""],
            [
                [name, value, "+" * int(x > 0) + shown(x), Bar(0.5, 0.5 + x / reach)]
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
        return str(np.datetime_as_string(times(columns[0]), "auto")).replace("T", " ")
    if explanation.has_degrees and index < 2:
        angle = np.arcsin(columns[0]) if len(columns) == 1 else np.arctan2(*columns[::-1])
        return f"{rounded(np.degrees(angle))}°"
    return f"{columns[0]:.6g}".replace("-", "−")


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
