"""`eigenfit fit`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from eigenfit._cli.candidates import Request
from eigenfit._cli.inputs import Dataset, Source, writing
from eigenfit._cli.output import show, tell
from eigenfit._estimators.base import Regressor
from eigenfit._estimators.comparison import simplest_adequate
from eigenfit._files.models import write_model
from eigenfit._files.table_model import TableModel

_SETTINGS = (
    "kernel",
    "length_scale",
    "alpha",
    "route",
    "n_landmarks",
    "n_components",
    "effective_alpha",
    "rank",
    "n_steps",
    "noise_std",
)


def run(source: Source, request: Request, out: Path, report: Path | None, *, as_json: bool) -> None:
    with writing(report, sparing=[source.path, out]) as report_file, ExitStack() as reading:
        with writing(out, sparing=[source.path]) as model_file:
            data = reading.enter_context(source.dataset(request.scheduler))
            candidates = request.candidates(data.geometry)
            source.notify(data.notices)
            warnings = {kind: _fit(model, data) for kind, model in candidates.items()}
            kind, why = next(iter(candidates)), None
            if len(candidates) > 1:
                kind, why = simplest_adequate(candidates, data.n_rows)
            model = candidates[kind]
            tell(warnings[kind])
            if model_file:
                write_model(TableModel(model, data.preparation), model_file)
        # The model is in place by now, whatever becomes of its report.
        if report_file:
            from eigenfit._report import fit_page

            notes = [*data.notices, *filter(None, [why]), *warnings[kind]]
            page = fit_page(model, data.X, data.y, target=data.target, notes=notes)
            report_file.write(page.encode())
    show(_summary(kind, model, data) | {"why": why, "saved": str(out)}, as_json=as_json)


def _fit(model: Regressor, data: Dataset) -> list[str]:
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    with data.collecting_warnings() as warnings:
        model.fit(data.X, data.y, **weights)
    return warnings


def _summary(kind: str, model: Regressor, data: Dataset) -> dict[str, Any]:
    settings = {name: getattr(model, f"{name}_", None) for name in _SETTINGS}
    if kind == "features":
        settings |= {"kernel": model.kernel, "n_components": model.n_components}
    return {
        "model": kind,
        "target": data.preparation.target,
        "inputs": [column.name for column in data.preparation.inputs],
        "geometry": data.geometry,
        "rows": data.n_rows,
        "degree": getattr(model, "degree_", None),
        **{name: value for name, value in settings.items() if value is not None},
        "cv_rmse": model.cv_rmse_,
        "cv_method": model.cv_method_,
    }
