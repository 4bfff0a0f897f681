"""`eigenfit predict`."""

import sys
from pathlib import Path

from eigenfit._cli.inputs import Source, writing
from eigenfit._cli.output import tell
from eigenfit._cli.saved import load_table_model
from eigenfit._cli.wording import collecting_warnings
from eigenfit._estimators.intervals import checked_coverage
from eigenfit._files.table_model import TableModel
from eigenfit._files.tables import write_predictions

_OTHER_FORMATS = (
    *(".xlsx", ".xls", ".ods", ".parquet", ".feather", ".json", ".npy", ".nc", ".nc4", ".h5"),
    *(".gz", ".bz2", ".xz", ".zip", ".zst"),
)


def run(
    model_path: Path, source: Source, out: Path | None, *, with_std: bool, coverage: float | None
) -> None:
    if coverage is not None:
        checked_coverage("--interval", coverage)
    if out is not None and out.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"Predictions are written as CSV, not {out.suffix}. End --out in .csv.")
    model = load_table_model(model_path)
    with (
        writing(out, sparing=[model_path, source.path]) as file,
        source.open() as table,
        collecting_warnings(source.flags) as warnings,
    ):
        predictions = model.predictions(table, with_std=with_std, coverage=coverage)
        outputs = ["prediction", *["std"] * with_std, *["low", "high"] * (coverage is not None)]
        added = _column_names(model, outputs)
        notices = write_predictions(predictions, added, file or sys.stdout.buffer)
    source.notify(notices)
    tell(warnings)


def _column_names(model: TableModel, outputs: list[str]) -> list[str]:
    if model.n_targets == 1:
        return outputs
    targets = model.preparation.targets or range(1, model.n_targets + 1)
    return [f"{output}_{target}" for output in outputs for target in targets]
