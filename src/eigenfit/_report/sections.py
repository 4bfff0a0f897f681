"""The sections that any model's page may have. One without blocks is left out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.inputs import input_names
from eigenfit._estimators.lengths import stated_choices
from eigenfit._messages import spelled
from eigenfit._report.dates import placed, trend_and_cycles
from eigenfit._report.given_rows import GivenRows
from eigenfit._report.page import Bar, Block, Bullets, Picture, Section, Table, rounded
from eigenfit._report.plots import BLUE, describe, panels, png
from eigenfit._report.privacy import GROUP_ROWS, NAMED_ROWS, without_days, without_labels
from eigenfit._tables.calendar import CALENDAR_DAYS, PERIODS
from eigenfit._tables.encoder import encoded_alone
from eigenfit._tables.preparation import CategoryInput, DateInput, Input
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation

_LISTED, _DRAWN = 12, 4  # inputs in the table of importances, and those whose effects are drawn
_LEVELS, _POINTS = 12, 25  # the most in one input's table of effects, and along its curve
_PHASES = (np.arange(8) - 3.5) / 8  # evenly spaced over one turn of a cycle
_NEGLIGIBLE = 0.01  # an importance
_LABELS = {
    "alpha": "Ridge",
    "cv_rmse_by_target": "Validation RMSE",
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
    lines = without_labels(fitted.warnings, fitted)
    return Section("Warnings", [Bullets(lines)] if lines else [], "warnings")


def notes_section(fitted: Fitted, notes: Sequence[str]) -> Section:
    lines = without_days(without_labels(notes, fitted))
    return Section("How the file was read", [Bullets(lines)] if lines else [])


def drivers_section(model: Any, sample: GivenRows, quantity: str, output: int = 0) -> Section:
    """Return the inputs' importances, and their effects on the column `output` of the predictions.

    `quantity` is what the page calls that column.
    """
    return Section("What drives the prediction", list(_drivers(model, sample, quantity, output)))


def settings_section(fitted: Fitted) -> Section:
    return Section("What was chosen, and why", list(_settings(fitted)), "settings")


def leading_date(model: Any) -> int | None:
    """Return the model's column for the most important date, or None if no date matters."""
    if (explanation := _explanation(model)) is None:
        return None
    kinds, shares = _inputs(model)[1], explanation.importances
    dates = [i for i, kind in enumerate(kinds) if kind and kind.labels[0].is_time]
    if not dates or shares[leader := max(dates, key=shares.__getitem__)] < _NEGLIGIBLE:
        return None
    return int(np.argmax(explanation.input_index == leader))


def _explanation(model: Any) -> Explanation | None:
    """Return None if the inputs are only a site, whose coordinates mean little one by one."""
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


def _drivers(model: Any, sample: GivenRows, quantity: str, output: int) -> Iterator[Block]:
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
            curves = _calendar_curves(explanation, i, kind, output, _longest_found_cycle(model))
            figure = trend_and_cycles(dict(curves))
            yield Picture(png(figure), f"The trend and the cycles of {names[i]}")
            continue
        yield f"The mean predicted {quantity} if every row had the same {names[i]}:"
        if isinstance(kind, CategoryInput):
            rows = sample.X if sample.is_training else explanation.examples
            yield from _level_effects(explanation, rows, i, kind, output)
        else:
            yield _effect_curve(explanation, i, names[i], kind, output)


def _importances(names: Sequence[str], shares: Array) -> Iterator[Block]:
    yield (
        "An input is important if the predictions change much when its value is taken from another "
        "row. This describes the model, and does not show cause. Inputs that say the same thing "
        "share their importance in no set way."
    )
    rows: list[list[str | Bar]] = [
        [name, f"{share:.1%}", Bar(share / shares.max())]
        for name, share in zip(names, shares, strict=True)
    ]
    yield Table(["Input", "Importance", ""], rows[:_LISTED])
    if rows[_LISTED:]:
        yield Table(["Input", "Importance", ""], rows[_LISTED:], folded_under="The other inputs")


def _longest_found_cycle(model: Any) -> float:
    """Return the longest period in use that is not the calendar's, in days, or else 0."""
    cycles = fitted_of(model).choices.get("cycles")
    return float(max({*(cycles.value if cycles else ())} - {*CALENDAR_DAYS.values()}, default=0))


def _calendar_curves(
    explanation: Explanation, index: int, kind: DateInput, output: int, period: float
) -> Iterator[tuple[str | None, tuple[Array, Array]]]:
    """Yield the partial dependence on the date itself, and on each of its cycles, separately.

    A cycle that is not the calendar's moves with the date, so the trend is averaged over `period`.
    """
    columns = explanation.examples[:, explanation.input_index == index]
    for k, part in enumerate((None, *kind.parts)):
        if part is None or part in PERIODS:
            grid = _grid(columns[:, k].round(6))
            phases = _PHASES if part is None and period else np.zeros(1)
            values = (grid[:, None] + period * phases).reshape(-1, 1)
            means = explanation.partial_dependence(index, values, slice(k, k + 1))[:, output]
            yield part, (grid, means.reshape(len(grid), -1).mean(axis=1))


def _grid(seen: Array) -> Array:
    """Return where to draw a curve: at a discrete input's common values, or else evenly spaced."""
    values, counts = np.unique(seen, return_counts=True)
    if len(values) <= _POINTS and len(common := values[counts >= GROUP_ROWS]) > len(values) / 2:
        return np.asarray(common)
    return np.linspace(np.quantile(seen, 0.01), np.quantile(seen, 0.99), _POINTS)


def _level_effects(
    explanation: Explanation, training_rows: Array, index: int, kind: CategoryInput, output: int
) -> Iterator[Block]:
    """Yield a table of the mean prediction at each of a category's commonest levels."""
    codes = _levels(kind, training_rows[:, explanation.input_index == index])
    counts = np.bincount(codes + 1, minlength=len(kind.levels) + 1)[1:]
    levels = np.argsort(-counts, kind="stable")[: min(_LEVELS, np.sum(counts >= NAMED_ROWS))]
    if not len(levels):
        yield "No level is listed, since each has so few rows that it could identify them."
        return
    means = explanation.partial_dependence(index, encoded_alone(kind, levels))[:, output]
    heading = kind.name if len(levels) == len(kind.levels) else f"{kind.name} (commonest levels)"
    rows = [[kind.levels[levels[k]] or "(blank)", rounded(means[k])] for k in means.argsort()]
    yield Table([heading, "Mean prediction"], rows[::-1])


def _effect_curve(
    explanation: Explanation, index: int, name: str, kind: Input | None, output: int
) -> Picture:
    grid = _grid(explanation.examples[:, np.argmax(explanation.input_index == index)])
    encoded = encoded_alone(kind, grid) if kind and kind.parts else grid[:, None]
    means = explanation.partial_dependence(index, encoded)[:, output]
    if isinstance(kind, DateInput) and kind.treatment == "value":
        grid = placed(grid)
    figure, (axes,) = panels(1, height=2.4)
    axes.plot(grid, means, color=BLUE, marker="o", markersize=3)
    describe(axes, "Partial dependence", "Value", "Mean prediction")
    return Picture(png(figure), f"The mean prediction against {name}")


def _levels(kind: CategoryInput, columns: Array) -> Array:
    """Return the position of each row's level, or −1 for none."""
    if kind.is_coded:
        return np.asarray(np.rint(columns[:, 0]).astype(int))
    return np.where(columns.max(axis=1) > 0.5, columns.argmax(axis=1), -1)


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
