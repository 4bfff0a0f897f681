"""The page of a fitted regressor."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eigenfit._estimators.base import Regressor, fitted_of
from eigenfit._estimators.fitted import Filtering, Fitted, Scores
from eigenfit._estimators.harmonic import HarmonicRegressor, coefficient_errors
from eigenfit._estimators.inputs import input_names
from eigenfit._estimators.lengths import stated_choices
from eigenfit._io.grids import predicts_from_sites
from eigenfit._messages import spelled
from eigenfit._report import maps, plots
from eigenfit._report.given_rows import Sample
from eigenfit._report.page import Block, Bullets, Picture, Section, Table, render, rounded
from eigenfit._report.plots import BLUE, GREY, describe, panels, png
from eigenfit._sphere.degrees import column_degrees
from eigenfit._tables.preparation import CategoryInput, DateInput, Input
from eigenfit._types import Array
from eigenfit._validation.explanation import Explanation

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
    sites = explanation.input_index[: explanation.site_columns]
    for i in [i for i in ranking if i not in sites and shares[i] > _NEGLIGIBLE][:_DRAWN]:
        kind = None if fitted.preparation is None else fitted.preparation.inputs[i]
        yield f"The mean predicted {target} if every row had the same {names[i]}:"
        yield _effect(explanation, i, names[i], kind)


def _effect(explanation: Explanation, index: int, name: str, kind: Input | None) -> Block:
    columns = explanation.examples[:, explanation.input_index == index]
    if isinstance(kind, CategoryInput):
        levels = np.argsort(-columns.sum(axis=0), kind="stable")[:_LEVELS]
        indicators = levels[:, None] == np.arange(len(kind.levels))
        means = explanation.partial_dependence(index, indicators)[:, 0]
        heading = name if len(levels) == len(kind.levels) else f"{name} (commonest levels)"
        rows = [[kind.levels[levels[k]] or "(blank)", rounded(means[k])] for k in means.argsort()]
        return Table([heading, "Mean prediction"], rows[::-1])
    seen = columns[:, 0]
    grid = np.unique(seen)
    if len(grid) > _POINTS:
        grid = np.linspace(np.quantile(seen, 0.01), np.quantile(seen, 0.99), _POINTS)
    means = explanation.partial_dependence(index, grid[:, None])[:, 0]
    seen = seen[(grid[0] <= seen) & (seen <= grid[-1])]
    if isinstance(kind, DateInput) and kind.treatment == "value":
        grid, seen = (np.rint(86400 * days).astype("datetime64[s]") for days in (grid, seen))
    return Picture(png(_curve(grid, means, seen)), f"The mean prediction against {name}")


def _curve(grid: Array, means: Array, seen: Array) -> Figure:
    figure, (axes,) = panels(1, height=2.4)
    axes.plot(grid, means, color=BLUE, marker="o", markersize=3)
    ticks = np.full(len(seen), 0.02)
    axes.plot(seen, ticks, "|", color=GREY, alpha=0.4, transform=axes.get_xaxis_transform())
    describe(axes, "Partial dependence", "Value (ticks mark training rows)", "Mean prediction")
    return figure


_DRAWN_TARGETS = 3


def fit_page(
    model: Regressor, X: Any, y: Any, *, target: str = "y", notes: Sequence[str] = ()
) -> str:
    """The HTML that explains `model`. X and y may be its training rows, or new ones."""
    fitted, sample = fitted_of(model), Sample.of(model, X, y)
    filtering = fitted.evidence.filtering
    names = _target_names(target, y, sample.truth.shape[1])
    sections = [
        Section("What was chosen, and why", list(_choices(fitted, notes))),
        Section("How well it predicts", list(_accuracy(fitted.scores, sample, names))),
        Section("What the inputs do", list(effects(model, names[0]))),
        Section("The map", list(_maps(model, sample, names))),
        Section("The degree", list(_degree(model))),
        Section("What the filter keeps", list(_filter(filtering)) if filtering else []),
        Section("Training", list(_training(fitted.evidence.losses))),
    ]
    sections = [section for section in sections if section.blocks]
    return render(f"A model of {target}", fitted.description, _headlines(fitted, sample), sections)


def _headlines(fitted: Fitted, sample: Sample) -> dict[str, str]:
    """The error on the given rows comes first, unless they are those of the fit."""
    headlines = {}
    if not sample.is_training:
        share = f"{len(sample.X):,} of " if len(sample.X) < sample.drawn_from else ""
        error = np.sqrt(np.mean((sample.truth - sample.predicted) ** 2))
        headlines[f"RMSE on {share}the given rows"] = rounded(error)
    headlines["Validation RMSE"] = rounded(fitted.scores.rmse)
    if fitted.predictor.n_targets == 1:
        headlines["Variance explained in validation"] = _held_out_scores(fitted.scores, 0)[1]
    if fitted.evidence.filtering is not None:
        headlines["Effective parameters"] = rounded(fitted.evidence.filtering.passed.sum(), 3)
    return headlines


def _target_names(target: str, y: Any, count: int) -> list[str]:
    if count == 1:
        return [target]
    return [str(name) for name in getattr(y, "columns", [f"{target}[{i}]" for i in range(count)])]


def _choices(fitted: Fitted, notes: Sequence[str]) -> Iterator[Block]:
    yield choices_table(fitted)
    if notes:
        yield Bullets(notes)
    results = fitted.evidence.trials or {"rows": []}
    if len(results["rows"]) > 1:
        # Errors compare only between fits to the same rows.
        order = np.lexsort(np.array([results["cv_rmse"], np.negative(results["rows"])]))
        yield Table(
            [label(name) for name in results],
            [[cell(column[i]) for column in results.values()] for i in order],
            folded_under=f"The {len(order)} fits that were tried",
        )


def _accuracy(scores: Scores, sample: Sample, names: list[str]) -> Iterator[Block]:
    yield (
        f"The validation method is {scores.method}. Each point below is a training row "
        f"({len(scores.truth):,} are shown), predicted as if it had been left out of the fit. "
        "Where rows were sampled, or outliers discounted, their RMSE differs from the headline."
    )
    if len(names) > _DRAWN_TARGETS:
        yield f"The first {_DRAWN_TARGETS} of the {len(names):,} targets are drawn."
    for i, name in enumerate(names[:_DRAWN_TARGETS]):
        if len(names) > 1:
            yield f"Target: {name}"
        yield Picture(
            png(plots.errors(scores.truth[:, i], scores.held_out[:, i])),
            f"Held-out predictions of {name} against its measurements, and their residuals",
        )
    given = np.sqrt(np.mean((sample.truth - sample.predicted) ** 2, axis=0))
    yield Table(
        ["Target", "Validation RMSE", "Variance explained in validation", "RMSE on the given rows"],
        [[name, *_held_out_scores(scores, i), rounded(given[i])] for i, name in enumerate(names)],
    )
    sampled = f"a sample of {len(sample.X):,} of " if len(sample.X) < sample.drawn_from else ""
    yield (
        f"The last column is the unweighted error on {sampled}the {sample.drawn_from:,} rows given "
        "to this report. If the model was trained on them, it understates the error on new rows."
    )


def _held_out_scores(scores: Scores, target: int) -> tuple[str, str]:
    """The root mean squared error, and the share of the variance explained."""
    truth, weights = scores.truth[:, target], scores.weights
    error = np.average((truth - scores.held_out[:, target]) ** 2, weights=weights)
    variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
    if not np.ptp(truth) or not variance:
        return rounded(np.sqrt(error)), "none to explain"
    share = 100 * (1 - error / variance)
    return rounded(np.sqrt(error)), "over 99.9%" if share > 99.9 else f"{rounded(share, 3)}%"


def _maps(model: Regressor, sample: Sample, names: list[str]) -> Iterator[Block]:
    if predicts_from_sites(model):
        yield from maps.maps(model, sample, names[:_DRAWN_TARGETS])


def _degree(model: Regressor) -> Iterator[Block]:
    selection = fitted_of(model).evidence.degree_test
    if selection is not None and selection.max_degree == 0:
        yield "There were too few rows to test any degree above 0."
    elif selection is not None:
        finding = (
            f"Degree {selection.degree} is the highest that passed."
            if selection.degree
            else "None passed, so the data show no more than a constant."
        )
        doubt = " That is near the highest tried, so the target may hold higher degrees."
        yield (
            f"Each degree up to {selection.max_degree} was tested against the noise, and passes "
            f"if p is under {rounded(selection.threshold, 2)}. {finding}"
            + (doubt if selection.saturated else "")
        )
        yield Picture(png(plots.degree_evidence(selection)), "The evidence for each degree")
    if isinstance(model, HarmonicRegressor):
        yield (
            "The power of a degree is its part of the fitted function's mean square. The noise is "
            "the sum of its coefficients' squared standard errors. Where the two meet, the data no "
            "longer fix that degree."
        )
        noise = np.bincount(
            column_degrees(model.n_features_in_, model.degree_), coefficient_errors(model) ** 2
        )
        yield Picture(png(plots.power(model.power_spectrum_, noise)), "The power in each degree")


def _filter(filtering: Filtering) -> Iterator[Block]:
    positive = filtering.eigenvalues > 0
    eigenvalues, passed = filtering.eigenvalues[positive], filtering.passed[positive]
    if not positive.any():
        yield "No eigenvalue is above zero, so there is nothing to filter: the model is a constant."
        return
    yield (
        "The fit splits the target along the eigenvectors of its kernel matrix K, and passes a "
        "share of each. Those with small eigenvalues are rough, and carry mostly noise. Over the "
        f"{len(passed):,} that were computed, the shares add up to {rounded(passed.sum(), 3)}: "
        "the model's effective number of parameters, apart from any unpenalised constant."
    )
    order = np.argsort(-eigenvalues)
    yield Picture(
        png(plots.spectrum(eigenvalues[order], passed[order])),
        "The kernel matrix's eigenvalues, with the filter drawn over them",
    )


def _training(losses: Array | None) -> Iterator[Block]:
    if losses is not None and not len(losses):
        yield "The network took no steps: there was nothing for it to learn."
    elif losses is not None:
        yield (
            "A curve that levels off has converged. It need not reach zero, since the noise is "
            "meant to stay unfitted."
        )
        yield Picture(png(plots.losses(losses)), "The training loss after each step")
