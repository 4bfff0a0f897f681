"""`eigenfit predict`."""

import sys
from pathlib import Path

from eigenfit._cli.inputs import Source, writing
from eigenfit._cli.output import tell
from eigenfit._cli.wording import collecting_warnings
from eigenfit._files.models import load
from eigenfit._files.table_model import TableModel
from eigenfit._files.tables import write_predictions

_OTHER_FORMATS = (
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".gz",
    ".bz2",
    ".xz",
    ".zip",
    ".nc",
    ".nc4",
    ".h5",
    ".json",
    ".npy",
    ".feather",
    ".zst",
)


def run(model_path: Path, source: Source, out: Path | None, *, with_std: bool) -> None:
    if out is not None and out.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"Predictions are written as CSV, not {out.suffix}. End --out in .csv.")
    if not model_path.is_file():
        raise ValueError(f"There is no model file {model_path}. Make one with `eigenfit fit`.")
    model = load(model_path)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{model_path} was saved from Python, so it does not say how to read a file's columns. "
            "Use it through eigenfit.load, or make a model with `eigenfit fit`."
        )

    with (
        writing(out, sparing=[model_path, source.path]) as file,
        source.open() as table,
        collecting_warnings(source.flags) as warnings,
    ):
        predictions = model.predictions(table, with_std=with_std)
        added = ["prediction", "std"] if with_std else ["prediction"]
        notices = write_predictions(predictions, added, file or sys.stdout.buffer)
    source.notify(notices)
    tell(warnings)
