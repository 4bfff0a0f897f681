"""`eigenfit fit`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from eigenfit._cli.candidates import Request
from eigenfit._cli.inputs import Dataset, Source, writing
from eigenfit._cli.output import show, tell
from eigenfit._cli.summary import summary
from eigenfit._estimators.base import Regressor, adopt, fitted_of
from eigenfit._estimators.comparison import simplest_adequate
from eigenfit._estimators.fitted import Choice
from eigenfit._estimators.inputs import Prepared
from eigenfit._files.models import write_model
from eigenfit._files.table_model import TableModel


def run(source: Source, request: Request, out: Path, report: Path | None, *, as_json: bool) -> None:
    with writing(report, sparing=[source.path, out]) as report_file, ExitStack() as reading:
        with writing(out, sparing=[source.path]) as model_file:
            data = reading.enter_context(
                source.dataset(request.scheduler, site_may_share=request.takes_globe)
            )
            candidates = request.candidates(data.geometry)
            source.notify(data.notices)
            warnings = {kind: _fit(model, data) for kind, model in candidates.items()}
            kind, why = _choose(candidates, data.n_rows)
            model = candidates[kind]
            tell(warnings[kind])
            if model_file:
                write_model(TableModel(model, data.preparation), model_file)
        # The model is in place by now, whatever becomes of its report.
        if report_file:
            from eigenfit._report import fit_page

            notes = [*data.notices, *warnings[kind]]
            page = fit_page(model, data.X, data.y, target=data.target, notes=notes)
            report_file.write(page.encode())
    show(summary(model) | {"rows": data.n_rows, "why": why, "saved": str(out)}, as_json=as_json)


def _fit(model: Regressor, data: Dataset) -> list[str]:
    given = {"sample_weight": data.weights, "groups": data.groups}
    options = {name: values for name, values in given.items() if values is not None}
    with data.collecting_warnings() as warnings:
        model.fit(Prepared(data.X, data.preparation), data.y, **options)
    return warnings


def _choose(candidates: dict[str, Regressor], n_rows: int) -> tuple[str, str | None]:
    """The kind of model to keep, and why. The reason is saved with its other choices."""
    if len(candidates) == 1:
        return next(iter(candidates)), None
    kind, why = simplest_adequate(candidates, n_rows)
    fitted = fitted_of(candidates[kind])
    adopt(candidates[kind], replace(fitted, choices={"model": Choice(kind, why), **fitted.choices}))
    return kind, why
