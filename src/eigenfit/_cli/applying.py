"""`eigenfit predict` and `show`, which put a saved model to use."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eigenfit._cli.console import collecting_warnings, show, tell
from eigenfit._cli.dataset import Source, writing
from eigenfit._cli.fitting import importances, reasons, summary
from eigenfit._estimators.base import Estimator, fitted_of, predict_rows
from eigenfit._estimators.expectations import expectations
from eigenfit._estimators.explaining import explain_rows, explanation_of
from eigenfit._estimators.intervals import Quantiles, checked_coverage, checked_levels
from eigenfit._estimators.labels import class_names
from eigenfit._estimators.table_model import TableModel
from eigenfit._io.archive import load
from eigenfit._messages import quoted, spelled
from eigenfit._tables.predictions import Predict, write_predictions
from eigenfit._types import Array


def load_estimator(path: Path) -> Estimator:
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Make one with `eigenfit fit`.")
    model = load(path)
    model = model.estimator if isinstance(model, TableModel) else model
    if not isinstance(model, Estimator):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which is no regressor or classifier. "
            "Use it in Python, through eigenfit.load."
        )
    return model


def load_table_model(path: Path) -> TableModel:
    """Return a saved model that finds its columns by name, however it was fitted."""
    model = load_estimator(path)
    if (preparation := fitted_of(model).preparation) is None:
        raise ValueError(
            f"{path} does not say how to read a file's columns. Use it through eigenfit.load, or "
            "fit it again, on a data frame or with `eigenfit fit`."
        )
    return TableModel(model, preparation)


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
    quantiles: str | None = None,
) -> None:
    levels = [] if quantiles is None else _levels(quantiles)
    if coverage is not None:
        checked_coverage("--interval", coverage)
    if out is not None and out.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"Predictions are written as CSV, not {out.suffix}. End --out in .csv.")
    model = load_table_model(model_path)
    if with_effects:
        explanation_of(model.estimator)  # A model that has none is refused before any work.
    classes = class_names(fitted_of(model.estimator))
    if classes and (with_std or levels or coverage is not None):
        raise ValueError(
            f"{model_path} holds a classifier, whose probabilities say how sure it is. Leave out "
            "--std, --interval and --quantiles."
        )
    with (
        writing(out, sparing=[model_path, source.path]) as file,
        source.open() as table,
        collecting_warnings(source.flags) as warnings,
    ):
        if classes:
            names, outputs = class_outputs(model, with_effects=with_effects)
        else:
            names, outputs = regression_outputs(model, with_std, coverage, levels, with_effects)
        predictions = model.predictions(table, outputs, len(names))
        notices = write_predictions(predictions, names, file or sys.stdout.buffer)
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


def _levels(text: str) -> list[float]:
    try:
        levels = [float(level) for level in text.split(",")]
    except ValueError:
        raise ValueError(
            f"--quantiles must be levels such as 0.1,0.5,0.9; got {quoted(text)}."
        ) from None
    return list(dict.fromkeys(checked_levels("--quantiles", levels)))


def regression_outputs(
    model: TableModel,
    with_std: bool = False,
    coverage: float | None = None,
    levels: Sequence[float] = (),
    with_effects: bool = False,
) -> tuple[list[str], Predict]:
    """Return the names of the columns to add, and the function that gives them for some rows."""
    estimator, count, has_interval = model.estimator, model.n_targets, coverage is not None
    quantiles = Quantiles(estimator, levels, coverage=coverage) if levels or has_interval else None
    names = ["prediction", *["std"] * with_std, *["low", "high"] * has_interval]
    names += [f"quantile_{level:g}" for level in levels]
    names += [f"effect_{name}" for name in model.preparation.names] * with_effects

    def outputs(X: Array) -> Array:
        if quantiles is not None:
            parts = [np.delete(quantiles(X), slice(count, count * (2 - with_std)), axis=1)]
        else:
            predicted = predict_rows(estimator, X, return_std=with_std)
            parts = [*predicted] if with_std else [predicted]
        if with_effects:
            parts.append(explain_rows(estimator, X).reshape(len(X), -1))
        return np.column_stack(parts)

    targets = model.preparation.targets or range(1, count + 1)
    return names if count == 1 else [f"{n}_{target}" for n in names for target in targets], outputs


def class_outputs(model: TableModel, *, with_effects: bool = False) -> tuple[list[str], Predict]:
    """Return a classifier's columns: the code of the likeliest class, and each probability.

    Effects are on the second of two classes, or on the likeliest of more.
    """
    classes = class_names(fitted_of(model.estimator))
    names = ["prediction", *(f"probability_{name}" for name in classes)]
    names += [f"effect_{name}" for name in model.preparation.names] * with_effects

    def outputs(X: Array) -> Array:
        probabilities = predict_rows(model.estimator, X)
        parts = [codes := probabilities.argmax(axis=1), probabilities]
        if with_effects:
            explained = 1 if len(classes) == 2 else codes
            parts.append(explain_rows(model.estimator, X)[np.arange(len(X)), :, explained])
        return np.column_stack(parts)

    return names, outputs


def describe(path: Path, *, as_json: bool) -> None:
    model = load_estimator(path)
    result, why = {"description": fitted_of(model).description} | summary(model), reasons(model)
    shares, warnings = importances(model), fitted_of(model).warnings
    if as_json:
        result |= {"importances": shares or None, "reasons": why, "warnings": warnings}
        show(result, as_json=True)
        return
    del result["cv_scores"]  # The closing sentences give them.
    if shares:
        result["importances"] = [f"{name} {share:.1%}" for name, share in shares.items()]
    long = {
        name: spelled(value) for name, value in result.items() if isinstance(value, list | dict)
    }
    show(result | long, as_json=False, remarks=why, closing=expectations(fitted_of(model)))
    tell(f"Warning from the fit: {text}" for text in warnings)
