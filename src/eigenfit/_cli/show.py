"""`eigenfit show`."""

from pathlib import Path

from eigenfit._cli.output import show
from eigenfit._cli.saved import load_regressor
from eigenfit._cli.summary import importances, reasons, summary
from eigenfit._data.tables.wording import spelled
from eigenfit._estimators.base import fitted_of


def run(path: Path, *, as_json: bool) -> None:
    model = load_regressor(path)
    result, why = {"description": fitted_of(model).description} | summary(model), reasons(model)
    shares = importances(model)
    if as_json:
        show(result | {"importances": shares or None, "reasons": why}, as_json=True)
        return
    if shares:
        result["importances"] = [f"{name} {share:.1%}" for name, share in shares.items()]
    long = {
        name: spelled(value) for name, value in result.items() if isinstance(value, list | dict)
    }
    show(result | long, as_json=False, remarks=why)
