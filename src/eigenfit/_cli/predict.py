"""`eigenfit predict`."""

import sys
from pathlib import Path
from typing import Any

from eigenfit._cli.inputs import Source, writing
from eigenfit._cli.output import calling_library, tell
from eigenfit._compute.progress import listening
from eigenfit._files.models import load
from eigenfit._files.table_model import TableModel
from eigenfit._files.tables import write_predictions
from eigenfit._types import Array

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".bz2", ".xz", ".zip")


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

    def predict(X: Array) -> Any:
        with calling_library(), listening(None):  # the file's own progress bar covers this
            return model.predict_encoded(X, return_std=with_std)

    with writing(out, sparing=[model_path, source.path]) as file, source.open() as table:
        stream = file or sys.stdout.buffer
        notices = write_predictions(
            table, model.preparation, predict, stream, with_std=with_std, on_sphere=model.on_sphere
        )
    tell(notices)
