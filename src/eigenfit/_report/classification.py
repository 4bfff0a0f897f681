"""The page of a fitted classifier."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import auc, roc_curve

from eigenfit._data.training_set import blanks_among
from eigenfit._estimators.base import Estimator, fitted_of
from eigenfit._estimators.expectations import expectations
from eigenfit._estimators.labels import are_missing
from eigenfit._messages import listed, quoted
from eigenfit._report.given_rows import GivenRows
from eigenfit._report.maps import maps
from eigenfit._report.page import Block, Picture, Section, Table, render, rounded
from eigenfit._report.plots import BLUE, COLOURS, GREY, describe, panels, png
from eigenfit._report.privacy import public_class_names
from eigenfit._report.sections import (
    drivers_section,
    notes_section,
    settings_section,
    warnings_section,
)
from eigenfit._types import Array
from eigenfit._validation.scores import ClassScores, log_losses

_BINS = 10
_UNFOLDED_CLASSES, _MAPPED_CLASSES = 12, 3


def classifier_page(
    model: Estimator, X: Any, y: Any, *, target: str = "y", notes: Sequence[str] = ()
) -> str:
    fitted = fitted_of(model)
    sample = GivenRows.of(model, X, y, partial(_one_hot, model))
    scores, names = cast(ClassScores, fitted.scores), public_class_names(fitted)
    shares = np.average(scores.truth, axis=0, weights=scores.weights)
    # Two classes' probabilities add up to 1, so only the second, usually the event, is drawn.
    drawn = np.array([1]) if len(names) == 2 else np.argsort(-shares, kind="stable")[: len(COLOURS)]
    first, quantity = int(drawn[0]), f"probability of {names[drawn[0]]}"
    mapped = drawn[:_MAPPED_CLASSES].tolist()
    chances = [f"the probability of {names[k]}" for k in mapped]
    sections = [
        warnings_section(fitted),
        Section("What to expect", [*expectations(fitted)]),
        Section("How well it classifies", list(_accuracy(scores, names))),
        Section("How good its probabilities are", list(_probabilities(scores, names, drawn))),
        Section("The map", list(maps(model, sample, chances, mapped))),
        drivers_section(model, sample, quantity, first),
        notes_section(fitted, notes),
        settings_section(fitted),
    ]
    lead = (
        f"On training rows that were held out, it names the right one of {len(names)} classes "
        f"{scores.accuracy:.1%} of the time. Always guessing the commonest, "
        f"{names[shares.argmax()]}, would be right {shares.max():.1%} of the time."
    )
    return render(f"A classifier of {target}", lead, _headlines(scores, sample, shares), sections)


def _one_hot(model: Estimator, y: Any) -> Array:
    """Return (rows, classes), with a 1 in each row's class, and NaN where that is blank."""
    labels, classes = np.asarray(y).reshape(len(y)), np.asarray(fitted_of(model).classes)
    is_blank = blanks_among(labels, labels) | are_missing(labels, getattr(model, "missing", None))
    truth = np.zeros((len(labels), len(classes)))
    truth[~is_blank] = labels[~is_blank, None].astype(object) == classes.astype(object)
    truth[is_blank] = np.nan
    if len(odd := labels[~truth.any(axis=1)]):
        raise ValueError(
            f"y holds {quoted(str(odd[0]))}, which is none of the model's classes, "
            f"{listed([*map(str, classes)])}. Leave those rows out of the report."
        )
    return truth


def _headlines(scores: ClassScores, sample: GivenRows, shares: Array) -> dict[str, str]:
    """Return the main scores. Those of the given rows come first, unless the fit used them."""
    headlines = {}
    if not sample.is_training:
        share = f"{len(sample.X):,} of " if len(sample.X) < sample.drawn_from else ""
        is_known = ~np.isnan(sample.truth[:, 0])
        truth, predicted = sample.truth[is_known], sample.predicted[is_known]
        is_right = truth.argmax(axis=1) == predicted.argmax(axis=1)
        loss = log_losses(truth, predicted).mean()
        headlines[f"Accuracy on {share}the given rows"] = f"{is_right.mean():.1%}"
        headlines[f"Log loss on {share}the given rows"] = rounded(loss, 3)
    guess = log_losses(shares[None], shares[None])[0]
    return headlines | {
        "Accuracy in validation": f"{scores.accuracy:.1%}",
        "Log loss in validation": rounded(scores.error, 3),
        "Log loss of the classes' shares alone": rounded(guess, 3),
    }


def _accuracy(scores: ClassScores, names: Sequence[str]) -> Iterator[Block]:
    confusion = np.zeros((len(names), len(names)))
    weights = scores.weights / scores.weights.mean()
    np.add.at(confusion, (scores.truth.argmax(axis=1), scores.held_out.argmax(axis=1)), weights)
    weighted = "" if np.allclose(weights, 1) else ", by their weight"
    yield (
        f"The confusion matrix counts {len(weights):,} predictions{weighted} of training rows that "
        f"were held out. The validation method is {scores.method}."
    )
    yield Table(
        ["True class", *(f"Predicted {name}" for name in names)],
        [[name, *(f"{n:,.0f}" for n in row)] for name, row in zip(names, confusion, strict=True)],
        folded_under="The confusion matrix" if len(names) > _UNFOLDED_CLASSES else None,
    )
    yield (
        "Recall is the share of a class's rows that are found. Precision is the share of its "
        "predictions that are right. AUC is the chance that a row of the class gets a higher "
        "probability of it than a row of another: 0.5 is guessing, and 1 is perfect."
    )
    totals = zip(confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0), strict=True)
    yield Table(
        ["Class", "Share of rows", "Recall", "Precision", "AUC"],
        [
            [
                *(names[k], _share(true, len(weights)), _share(right, true), _share(right, said)),
                "none" if (curve := _roc(scores, k)) is None else f"{auc(*curve):.3f}",
            ]
            for k, (right, true, said) in enumerate(totals)
        ],
    )


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "none"


def _roc(scores: ClassScores, k: int) -> tuple[Array, Array] | None:
    is_in = scores.truth.argmax(axis=1) == k
    if is_in.all() or not is_in.any():
        return None
    false, true, _ = roc_curve(is_in, scores.held_out[:, k], sample_weight=scores.weights)
    return false, true


def _probabilities(scores: ClassScores, names: Sequence[str], drawn: Array) -> Iterator[Block]:
    key = ", ".join(f"{number} is {names[k]}" for number, k in enumerate(drawn, 1))
    calibrated, separated = f"of {names[1]}", names[1]
    if len(names) > 2:
        calibrated, separated = "of every class", f"a class against the rest (curve {key})"
    yield (
        "Log loss is the mean of −log(the probability given to the true class), so less is better. "
        f"The calibration curve sorts the held-out probabilities {calibrated} into bands. On the "
        "diagonal, what is said to have a chance of 70% happens 70% of the time. Bars reach two "
        f"standard errors. The ROC curve is that of {separated}. It shows what is found, and at "
        "what cost in false alarms, as the threshold on the probability falls."
    )
    yield Picture(png(_curves(scores, drawn)), "The calibration curve and the ROC curve")


def _curves(scores: ClassScores, drawn: Array) -> Figure:
    figure, (calibration, roc) = panels(2, height=4.2)
    columns = drawn if len(drawn) == 1 else slice(None)
    said, truth = scores.held_out[:, columns], scores.truth[:, columns]
    weights = np.broadcast_to(scores.weights[:, None], said.shape).ravel()
    said, truth = said.ravel(), truth.ravel()
    bands = np.unique(np.minimum(said * _BINS // 1, _BINS - 1), return_inverse=True)[1]
    total, expected, happened, squares = (
        np.bincount(bands, weights * values)
        for values in (1, said, truth, weights * said * (1 - said))
    )
    errors = 2 * np.sqrt(squares) / total
    calibration.errorbar(expected / total, happened / total, errors, color=BLUE, marker="o", lw=1.2)
    describe(calibration, "Calibration curve", "Held-out probability", "How often it happened")
    for number, (k, colour) in enumerate(zip(drawn, COLOURS, strict=False), 1):
        if (curve := _roc(scores, k)) is not None:
            roc.plot(*curve, color=colour, label=f"Curve {number}" if len(drawn) > 1 else None)
    describe(roc, "ROC curve", "False positive rate", "True positive rate")
    for axes in (calibration, roc):
        axes.plot([0, 1], [0, 1], color=GREY, lw=1, ls="--", zorder=1)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
