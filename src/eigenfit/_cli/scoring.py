"""`eigenfit score`: a saved model's errors on a file that holds the true values."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from eigenfit._cli.applying import class_outputs, load_table_model, regression_outputs
from eigenfit._cli.console import collecting_warnings, show, tell
from eigenfit._cli.dataset import Source
from eigenfit._data.scaling import Columns
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.joined_fit import for_each_target
from eigenfit._likelihoods.tweedie import deviances
from eigenfit._messages import counted, listed
from eigenfit._tables.predictions import Predictions
from eigenfit._types import Array
from eigenfit._validation.scores import log_losses


def score(path: Path, source: Source, targets: Sequence[str], *, as_json: bool) -> None:
    model = load_table_model(path)
    targets = targets or model.preparation.targets
    if not targets:
        raise ValueError(f"{path} has no name for what it predicts. Give it with --target.")
    is_classifier = hasattr(model, "classes_")
    if len(targets) != (n_columns := 1 if is_classifier else model.n_targets):
        raise ValueError(
            f"{path} predicts {counted(n_columns, 'column')}, and {len(targets)} "
            "are named. Name each with --target, in the order of training."
        )
    with source.open() as table, collecting_warnings(source.flags) as warnings:
        names, outputs = class_outputs(model) if is_classifier else regression_outputs(model)
        predictions = model.predictions(table, outputs, len(names), targets)
        powers = for_each_target(fitted_of(model.estimator), attrgetter("predictor.scoring_power"))
        result = (
            _class_scores(predictions, targets)
            if is_classifier
            else _scores(predictions, targets, powers)
        )
    source.notify(predictions.notices())
    if n_left := table.n_rows - result["rows"]:
        source.notify([f"Left out {counted(n_left, 'row')} with no target or no prediction."])
    tell(warnings)
    show(result, as_json=as_json)


def _scores(
    predictions: Predictions, targets: Sequence[str], powers: Sequence[float]
) -> dict[str, Any]:
    """Return the errors, summed batch by batch so that the file may be of any length."""
    rows, errors = 0, np.zeros((3, len(targets)))
    spreads = [Columns.of(np.empty((0, 1)), np.empty(0))] * len(targets)
    for batch, predicted in predictions.batches():
        truth = np.transpose([predictions.reader.quantity(name, batch) for name in targets])
        is_scored = ~np.isnan(truth - predicted)
        rows += int(is_scored.any(axis=1).sum())
        for target, kept in enumerate(is_scored.T):
            y, means = truth[kept, target], predicted[kept, target]
            deviance = _deviance(y, means, powers[target]) if powers[target] else 0
            errors[:, target] += np.sum((y - means) ** 2), np.abs(y - means).sum(), deviance
            spreads[target] += Columns.of(y[:, None], np.ones(len(y)))
    counts = np.array([each.weight for each in spreads])
    for name, count in zip(targets, counts, strict=True):
        _require_rows(int(count), predictions, [name])
    squares, absolutes, deviance = errors / counts
    variances = np.array([each.squares.item() * each.varies.item() for each in spreads]) / counts
    result = {
        "rows": rows,
        "rmse": float(np.sqrt(squares.mean())),
        "mae": float(absolutes.mean()),
        "r2": float(np.mean(1 - squares / variances)) if variances.all() else None,
    }
    for name, power, mean in zip(targets, powers, deviance.tolist(), strict=True):
        if power:
            suffix = f"_{name}" * (len(targets) > 1)
            result[f"deviance{suffix}"] = mean if np.isfinite(mean) else None
            result[f"power{suffix}"] = power
    if len(targets) > 1:  # The pooled errors mix the targets' units.
        result |= {
            f"rmse_{name}": x**0.5 for name, x in zip(targets, squares.tolist(), strict=True)
        }
    return result


def _deviance(y: Array, means: Array, power: float) -> float:
    """Return the total deviance. It is infinite if a target is negative, or was ruled out."""
    if (y < 0).any() or (means[y > 0] <= 0).any():
        return np.inf
    return float(deviances(y[means > 0], means[means > 0], power).sum())


def _class_scores(predictions: Predictions, targets: Sequence[str]) -> dict[str, Any]:
    """Return a classifier's scores. The AUC ranks all the rows, so each keeps one number."""
    codes = np.arange(len(predictions.reader.preparation.classes))
    n, loss, right, are_last, chances = 0, 0.0, 0, [], []
    for batch, predicted in predictions.batches():
        truth = predictions.reader.quantity(targets[0], batch)
        is_scored = ~np.isnan(truth + predicted[:, 0])
        truth, predicted = truth[is_scored], predicted[is_scored]
        n, right = n + len(truth), right + int((truth == predicted[:, 0]).sum())
        loss += float(log_losses(truth[:, None] == codes, predicted[:, 1:]).sum())
        are_last.append(truth == codes[-1])
        chances.append(predicted[:, -1].copy())
    _require_rows(n, predictions, targets)
    result: dict[str, Any] = {"rows": n, "log_loss": loss / n, "accuracy": right / n}
    if len(codes) == 2:
        is_last = np.concatenate(are_last)
        has_both = 0 < is_last.sum() < n
        result["auc"] = float(roc_auc_score(is_last, np.concatenate(chances))) if has_both else None
    return result


def _require_rows(count: int, predictions: Predictions, targets: Sequence[str]) -> None:
    if not count:
        raise ValueError(
            f"No row of {predictions.table.name} has a value for {listed(targets)} and a "
            "prediction. To predict without scoring, use `eigenfit predict`."
        )
