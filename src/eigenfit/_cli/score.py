"""`eigenfit score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eigenfit._cli.inputs import Source
from eigenfit._cli.output import show, tell
from eigenfit._cli.saved import load_table_model
from eigenfit._cli.wording import collecting_warnings
from eigenfit._data.summary import Columns
from eigenfit._data.tables.wording import counted, listed
from eigenfit._files.tables import Predictions


def run(path: Path, source: Source, targets: Sequence[str], *, as_json: bool) -> None:
    model = load_table_model(path)
    targets = targets or model.preparation.targets
    if not targets:
        raise ValueError(f"{path} has no name for what it predicts. Give it with --target.")
    if len(targets) != model.n_targets:
        raise ValueError(
            f"{path} predicts {counted(model.n_targets, 'column')}, and {len(targets)} "
            "are named. Name each with --target, in the order of training."
        )
    with source.open() as table, collecting_warnings(source.flags) as warnings:
        predictions = model.predictions(table, outcomes=targets)
        result = _scores(predictions, targets)
    source.notify(predictions.notices())
    if n_left := table.n_rows - result["rows"]:
        source.notify([f"Left out {counted(n_left, 'row')} with no target or no prediction."])
    tell(warnings)
    show(result, as_json=as_json)


def _scores(predictions: Predictions, targets: Sequence[str]) -> dict[str, Any]:
    """Summed batch by batch, so that the file may be of any length."""
    parts, squares, absolutes = [], np.zeros(len(targets)), np.zeros(len(targets))
    for batch, predicted in predictions.batches():
        truth = np.transpose([predictions.encoder.values(name, batch) for name in targets])
        is_scored = ~np.isnan(truth - predicted).any(axis=1)
        errors = (truth - predicted)[is_scored]
        squares += (errors**2).sum(axis=0)
        absolutes += np.abs(errors).sum(axis=0)
        parts.append(Columns.of(truth[is_scored], np.ones(len(errors))))
    total = sum(parts[1:], parts[0])
    if not (n := int(total.weight)):
        raise ValueError(
            f"No row of {predictions.table.name} has a value for {listed(targets)} and a "
            "prediction. To predict without scoring, use `eigenfit predict`."
        )
    each = dict(zip(targets, np.sqrt(squares / n).tolist(), strict=True))
    return {
        "rows": n,
        "rmse": float(np.sqrt(squares.mean() / n)),
        "mae": float(absolutes.mean() / n),
        "r2": float(np.mean(1 - squares / total.squares)) if total.varies.all() else None,
        # The pooled errors mix the targets' units.
        **({f"rmse_{name}": rmse for name, rmse in each.items()} if len(each) > 1 else {}),
    }
