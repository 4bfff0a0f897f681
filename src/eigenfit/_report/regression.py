"""The page of a fitted regressor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from eigenfit._estimators.base import Regressor, fitted_of, has_error_bars
from eigenfit._estimators.expectations import expectations
from eigenfit._estimators.fitted import Filtering, Fitted
from eigenfit._estimators.harmonic import HarmonicRegressor, coefficient_errors
from eigenfit._estimators.intervals import Quantiles, held_out_coverage
from eigenfit._estimators.joined_fit import for_each_target
from eigenfit._estimators.target_sets import target_names
from eigenfit._report import maps, plots
from eigenfit._report.counts import actual_against_expected
from eigenfit._report.forecast import over_time
from eigenfit._report.given_rows import GivenRows, separate_fits
from eigenfit._report.page import Block, Picture, Section, Table, render, rounded
from eigenfit._report.plots import png
from eigenfit._report.privacy import once_each
from eigenfit._report.sections import (
    drivers_section,
    notes_section,
    settings_section,
    warnings_section,
)
from eigenfit._sphere.degrees import column_degrees
from eigenfit._types import Array
from eigenfit._validation.scores import Scores

_DRAWN_TARGETS = 3
_COVERAGE = 0.9


def regressor_page(
    model: Regressor, X: Any, y: Any, *, target: str = "y", notes: Sequence[str] = ()
) -> str:
    fitted, sample = fitted_of(model), GivenRows.of(model, X, y)
    names, bounds = _target_names(fitted, target, y), _bounds(model, sample)
    sections = [
        warnings_section(fitted),
        Section("What to expect", [*expectations(fitted)]),
        Section("How well it predicts", list(_accuracy(fitted, sample, names))),
        *_sections_of_fits(model, sample, names, bounds),
        notes_section(fitted, notes),
        settings_section(fitted),
    ]
    lead = _lead(fitted.scores, sample, names[0])
    subject = " and ".join(names) if len(names) <= 2 else f"{len(names):,} targets"
    return render(f"A model of {subject}", lead, _headlines(model, sample, bounds), sections)


def _sections_of_fits(
    model: Regressor, sample: GivenRows, names: list[str], bounds: list[Array]
) -> Iterator[Section]:
    """Yield the sections on the fit, or on each of the first few if the targets have their own."""
    for own, rows, targets in islice(separate_fits(model, sample), _DRAWN_TARGETS):
        if not len(rows.X):
            continue
        fitted, called = fitted_of(own), [names[k] for k in targets[:_DRAWN_TARGETS]]
        filtering, ends = fitted.evidence.filtering, bounds if own is model else _bounds(own, rows)
        for section in (
            Section("Actual against expected", list(actual_against_expected(fitted, called[0]))),
            Section("Over time", list(over_time(own, rows, called[0], ends, _COVERAGE))),
            Section("The map", list(maps.maps(own, rows, called))),
            drivers_section(own, rows, called[0]),
            Section("The degree", list(_degree(own))),
            Section("Training", list(_training(fitted.evidence.losses))),
            Section("What the filter keeps", list(_filter(filtering)) if filtering else []),
        ):
            yield (
                section if own is model else replace(section, title=f"{section.title}: {called[0]}")
            )


def _measured(truth: Array, predicted: Array, weights: Array, target: int) -> list[Array]:
    """Return one target's truth, predictions and weights, in the rows where it is not blank."""
    rows = ~np.isnan(truth[:, target])
    return [truth[rows, target], predicted[rows, target], weights[rows]]


def _lead(scores: Scores, sample: GivenRows, name: str) -> str:
    truth, predicted, weights = _measured(scores.truth, scores.held_out, scores.weights, 0)
    guess, rows = np.average(truth, weights=weights), "training rows that were held out"
    if not sample.is_training:
        ones, rows = np.ones(len(sample.X)), "the rows given to this report"
        truth, predicted, weights = _measured(sample.truth, sample.predicted, ones, 0)
    own, naive = (
        rounded(np.quantile(np.abs(errors), 0.5, weights=weights, method="inverted_cdf"), 3)
        for errors in (truth - predicted, truth - guess)
    )
    return (
        f"On {rows}, half of its predictions of {name} are within {own} of the truth. Always "
        f"guessing the mean, {rounded(guess, 3)}, would be within {naive} as often."
    )


def _headlines(model: Regressor, sample: GivenRows, bounds: list[Array]) -> dict[str, str]:
    """Return the main scores. Those of the given rows come first, unless the fit used them."""
    fitted, headlines = fitted_of(model), {}
    share = f"{len(sample.X):,} of " if len(sample.X) < sample.drawn_from else ""
    where = "in validation" if sample.is_training else f"on {share}the given rows"
    if not sample.is_training:
        error = np.sqrt(np.nanmean((sample.truth - sample.predicted) ** 2))
        headlines[f"Typical error (RMSE) {where}"] = rounded(error)
    headlines["Typical error (RMSE) in validation"] = rounded(fitted.scores.rmse)
    if (covered := _covered(model, sample, bounds)) is not None:
        headlines[f"Inside their {_COVERAGE:.0%} interval, {where}"] = f"{covered:.0%}"
    if fitted.predictor.n_targets == 1 and fitted.predictor.exposure is None:
        headlines["Variance explained in validation"] = _held_out_scores(fitted.scores, 0)[1]
    return headlines


def _bounds(model: Regressor, sample: GivenRows) -> list[Array]:
    """Return the low and high ends of the intervals of new rows, if the model has error bars."""
    if sample.is_training or not has_error_bars(model):
        return []
    return np.split(Quantiles(model, coverage=_COVERAGE)(sample.X), 4, axis=1)[2:]


def _covered(model: Regressor, sample: GivenRows, bounds: list[Array]) -> float | None:
    """Return the share of measurements inside their intervals, or None without error bars."""
    if bounds:
        is_inside = (bounds[0] <= sample.truth) & (sample.truth <= bounds[1])
        return float(is_inside[~np.isnan(sample.truth)].mean())
    return held_out_coverage(fitted_of(model), _COVERAGE) if has_error_bars(model) else None


def _target_names(fitted: Fitted, target: str, y: Any) -> list[str]:
    if (count := fitted.predictor.n_targets) == 1:
        return [target]
    known = fitted.preparation.targets if fitted.preparation else ()
    return target_names([str(name) for name in getattr(y, "columns", known)], count)


def _accuracy(fitted: Fitted, sample: GivenRows, names: list[str]) -> Iterator[Block]:
    scores, drawn = fitted.scores, once_each(fitted.scores)
    how = (
        "from earlier rows alone"
        if fitted.cv_kind == "forecast"
        else "as if it had been left out of the fit"
    )
    are_logs = for_each_target(fitted, lambda part: part.predictor.link.name == "log")
    yield (
        f"Each of {len(drawn.truth):,} training rows was predicted {how}. "
        "They are drawn in bands of similar prediction: a point is a band's mean, and its "
        "bar reaches one standard deviation either way. The nearer the line and the shorter the "
        "bars, the better. RMSE is the root mean squared error, in which large errors count more."
    )
    if len(names) > _DRAWN_TARGETS:
        yield f"The first {_DRAWN_TARGETS} of the {len(names):,} targets are drawn."
    for i, name in enumerate(names[:_DRAWN_TARGETS]):
        if len(names) > 1:
            yield f"Target: {name}"
        yield Picture(
            png(plots.errors(drawn.truth[:, i], drawn.held_out[:, i], is_log=are_logs[i])),
            f"Held-out predictions of {name} against its measurements, and their residuals",
        )
    given = np.sqrt(np.nanmean((sample.truth - sample.predicted) ** 2, axis=0))
    yield Table(
        ["Target", "Validation RMSE", "Variance explained in validation", "RMSE on the given rows"],
        [[name, *_held_out_scores(scores, i), rounded(given[i])] for i, name in enumerate(names)],
    )
    if len(names) == 1 and _held_out_scores(scores, 0)[0] != rounded(scores.rmse):
        yield "This RMSE differs from the headline, since rows were sampled or outliers discounted."
    sampled = f"a sample of {len(sample.X):,} of " if len(sample.X) < sample.drawn_from else ""
    trained = "Since" if sample.is_training else "If"
    yield (
        f"Validation leaves out training rows, by {scores.method}. The last column is "
        f"the unweighted error on {sampled}the {sample.drawn_from:,} rows given to this report. "
        f"{trained} the model was trained on them, it understates the error on new rows."
    )


def _held_out_scores(scores: Scores, target: int) -> tuple[str, str]:
    """Return one target's root mean squared error and its share of variance explained, as text."""
    truth, held_out, weights = _measured(scores.truth, scores.held_out, scores.weights, target)
    error = np.average((truth - held_out) ** 2, weights=weights)
    variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
    if not np.ptp(truth) or not variance:
        return rounded(np.sqrt(error)), "none to explain"
    share = 100 * (1 - error / variance)
    return rounded(np.sqrt(error)), "over 99.9%" if share > 99.9 else f"{rounded(share, 3)}%"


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
