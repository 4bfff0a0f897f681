"""The report's section on inputs: their ranking, and the effect of each leading one."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from eigenfit._data.tables.preparation import CategoryInput, DateInput, Input
from eigenfit._estimators.base import Regressor, fitted_of
from eigenfit._estimators.explanation import Explanation
from eigenfit._estimators.inputs import input_names
from eigenfit._report.drawing import BLUE, GREY, describe, panels, png
from eigenfit._report.page import Block, Picture, Table, rounded
from eigenfit._types import Array

_LISTED, _DRAWN, _LEVELS, _POINTS = 12, 4, 12, 25
_NEGLIGIBLE = 0.01


def effects(model: Regressor, target: str) -> Iterator[Block]:
    """`target` names the first target, whose effects are drawn."""
    fitted = fitted_of(model)
    explanation, names = fitted.explanation, input_names(model, fitted)
    if explanation is None or explanation.geometry == "sphere":
        return
    if fitted.preparation is None and not hasattr(model, "feature_names_in_"):
        names = [f"column {name}" for name in names]
    shares = explanation.importances
    ranking = np.argsort(-shares, kind="stable")
    yield (
        "An input's importance is how much the predictions change, in mean square, when its value "
        "is taken from another row. It describes the model, and does not show cause. Inputs that "
        "say the same thing share their importance in no set way."
    )
    rows = [[names[i], f"{shares[i]:.1%}"] for i in ranking]
    yield Table(["Input", "Importance"], rows[:_LISTED])
    if rows[_LISTED:]:
        yield Table(["Input", "Importance"], rows[_LISTED:], folded_under="The other inputs")
    sites = explanation.owners[: explanation.site_columns]
    for i in [i for i in ranking if i not in sites and shares[i] > _NEGLIGIBLE][:_DRAWN]:
        kind = None if fitted.preparation is None else fitted.preparation.inputs[i]
        yield f"The mean predicted {target} if every row had the same {names[i]}:"
        yield _effect(explanation, i, names[i], kind)


def _effect(explanation: Explanation, owner: int, name: str, kind: Input | None) -> Block:
    columns = explanation.examples[:, explanation.owners == owner]
    if isinstance(kind, CategoryInput):
        levels = np.argsort(-columns.sum(axis=0), kind="stable")[:_LEVELS]
        indicators = levels[:, None] == np.arange(len(kind.levels))
        means = explanation.partial_dependence(owner, indicators)[:, 0]
        heading = name if len(levels) == len(kind.levels) else f"{name} (commonest levels)"
        rows = [[kind.levels[levels[k]] or "(blank)", rounded(means[k])] for k in means.argsort()]
        return Table([heading, "Mean prediction"], rows[::-1])
    seen = columns[:, 0]
    grid = np.unique(seen)
    if len(grid) > _POINTS:
        grid = np.linspace(np.quantile(seen, 0.01), np.quantile(seen, 0.99), _POINTS)
    means = explanation.partial_dependence(owner, grid[:, None])[:, 0]
    seen = seen[(grid[0] <= seen) & (seen <= grid[-1])]
    if isinstance(kind, DateInput):
        grid, seen = (np.rint(86400 * days).astype("datetime64[s]") for days in (grid, seen))
    return Picture(png(_curve(grid, means, seen)), f"The mean prediction against {name}")


def _curve(grid: Array, means: Array, seen: Array) -> Figure:
    figure, (axes,) = panels(1, height=2.4)
    axes.plot(grid, means, color=BLUE, marker="o", markersize=3)
    ticks = np.full(len(seen), 0.02)
    axes.plot(seen, ticks, "|", color=GREY, alpha=0.4, transform=axes.get_xaxis_transform())
    describe(axes, "Partial dependence", "Value (ticks mark training rows)", "Mean prediction")
    return figure
