"""`eigenfit predict`, `score` and `show`, which put a saved model to use."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from eigenfit._cli.console import collecting_warnings, show, tell
from eigenfit._cli.dataset import Source, writing
from eigenfit._cli.fitting import importances, reasons, summary
from eigenfit._data.scaling import Columns
from eigenfit._estimators.base import Estimator, fitted_of
from eigenfit._estimators.explaining import explanation_of
from eigenfit._estimators.intervals import checked_coverage
from eigenfit._estimators.labels import class_names
from eigenfit._estimators.table_model import TableClassifier, TableEstimator, table_model
from eigenfit._io.archive import load
from eigenfit._messages import counted, listed, quoted, spelled
from eigenfit._solvers.probit import log_losses
from eigenfit._tables.predictions import Predictions, write_predictions


def load_estimator(path: Path) -> Estimator:
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Make one with `eigenfit fit`.")
    model = load(path)
    model = model.estimator if isinstance(model, TableEstimator) else model
    if not isinstance(model, Estimator):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which is no regressor or classifier. "
            "Use it in Python, through eigenfit.load."
        )
    return model


def load_table_model(path: Path) -> TableEstimator:
    """A model that finds its columns by name, whether a command or Python fitted it."""
    model = load_estimator(path)
    if (preparation := fitted_of(model).preparation) is None:
        raise ValueError(
            f"{path} does not say how to read a file's columns. Use it through eigenfit.load, or "
            "fit it again, on a data frame or with `eigenfit fit`."
        )
    return table_model(model, preparation)


_OTHER_FORMATS = (
    *(".xlsx", ".xls", ".ods", ".parquet", ".feather", ".json", ".npy", ".nc", ".nc4", ".h5"),
    *(".gz", ".bz2", ".xz", ".zip", ".zst"),
)


def predict(
    model_path: Path,
    source: Source,
    out: Path | None,
    *,
    with_std: bool,
    coverage: float | None,
    with_effects: bool,
) -> None:
    if coverage is not None:
        checked_coverage("--interval", coverage)
    if out is not None and out.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"Predictions are written as CSV, not {out.suffix}. End --out in .csv.")
    model = load_table_model(model_path)
    classes = class_names(fitted_of(model.estimator))
    if classes and (with_std or coverage is not None):
        raise ValueError(
            f"{model_path} holds a classifier, whose probabilities say how sure it is. Leave out "
            "--std and --interval."
        )
    spreads = {} if classes else {"with_std": with_std, "coverage": coverage}
    with (
        writing(out, sparing=[model_path, source.path]) as file,
        source.open() as table,
        collecting_warnings(source.flags) as warnings,
    ):
        predictions = model.predictions(table, outcomes=(), with_effects=with_effects, **spreads)
        outputs = ["prediction", *["std"] * with_std, *["low", "high"] * (coverage is not None)]
        outputs += [f"probability_{name}" for name in classes]
        outputs += [f"effect_{name}" for name in model.preparation.names] * with_effects
        added = outputs if classes else _column_names(model, outputs)
        notices = write_predictions(predictions, added, file or sys.stdout.buffer)
    if with_effects:
        notices.append(_about_effects(explanation_of(model.estimator).baseline.tolist(), classes))
    source.notify(notices)
    tell(warnings)


def _about_effects(baselines: list[float], classes: Sequence[str]) -> str:
    explained, baseline = "its prediction", spelled(baselines)
    if len(classes) == 2:
        explained, baseline = f"its probability of {quoted(classes[1])}", spelled(baselines[1])
    elif classes:
        explained = "the probability of its predicted class"
        baseline = spelled(dict(zip(map(quoted, classes), baselines, strict=True)))
    return f"A row's effects add up to {explained} less the baseline, {baseline}."


def _column_names(model: TableEstimator, outputs: list[str]) -> list[str]:
    if model.n_targets == 1:
        return outputs
    targets = model.preparation.targets or range(1, model.n_targets + 1)
    return [f"{output}_{target}" for output in outputs for target in targets]


def score(path: Path, source: Source, targets: Sequence[str], *, as_json: bool) -> None:
    model = load_table_model(path)
    targets = targets or model.preparation.targets
    if not targets:
        raise ValueError(f"{path} has no name for what it predicts. Give it with --target.")
    is_classifier = isinstance(model, TableClassifier)
    if len(targets) != (n_columns := 1 if is_classifier else model.n_targets):
        raise ValueError(
            f"{path} predicts {counted(n_columns, 'column')}, and {len(targets)} "
            "are named. Name each with --target, in the order of training."
        )
    with source.open() as table, collecting_warnings(source.flags) as warnings:
        predictions = model.predictions(table, outcomes=targets)
        result = (_class_scores if is_classifier else _scores)(predictions, targets)
    source.notify(predictions.notices())
    if n_left := table.n_rows - result["rows"]:
        source.notify([f"Left out {counted(n_left, 'row')} with no target or no prediction."])
    tell(warnings)
    show(result, as_json=as_json)


def _scores(predictions: Predictions, targets: Sequence[str]) -> dict[str, Any]:
    """Summed batch by batch, so that the file may be of any length."""
    parts, squares, absolutes = [], np.zeros(len(targets)), np.zeros(len(targets))
    for batch, predicted in predictions.batches():
        truth = np.transpose([predictions.reader.quantity(name, batch) for name in targets])
        is_scored = ~np.isnan(truth - predicted).any(axis=1)
        errors = (truth - predicted)[is_scored]
        squares += (errors**2).sum(axis=0)
        absolutes += np.abs(errors).sum(axis=0)
        parts.append(Columns.of(truth[is_scored], np.ones(len(errors))))
    total = sum(parts[1:], parts[0])
    _require_rows(n := int(total.weight), predictions, targets)
    each = dict(zip(targets, np.sqrt(squares / n).tolist(), strict=True))
    return {
        "rows": n,
        "rmse": float(np.sqrt(squares.mean() / n)),
        "mae": float(absolutes.mean() / n),
        "r2": float(np.mean(1 - squares / total.squares)) if total.varies.all() else None,
        # The pooled errors mix the targets' units.
        **({f"rmse_{name}": rmse for name, rmse in each.items()} if len(each) > 1 else {}),
    }


def _class_scores(predictions: Predictions, targets: Sequence[str]) -> dict[str, Any]:
    """The area under the ROC curve ranks all the rows, so one number is kept of each."""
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


def describe(path: Path, *, as_json: bool) -> None:
    model = load_estimator(path)
    result, why = {"description": fitted_of(model).description} | summary(model), reasons(model)
    shares, warnings = importances(model), fitted_of(model).warnings
    if as_json:
        result |= {"importances": shares or None, "reasons": why, "warnings": warnings}
        show(result, as_json=True)
        return
    if shares:
        result["importances"] = [f"{name} {share:.1%}" for name, share in shares.items()]
    long = {
        name: spelled(value) for name, value in result.items() if isinstance(value, list | dict)
    }
    show(result | long, as_json=False, remarks=why)
    tell(f"Warning from the fit: {text}" for text in warnings)
