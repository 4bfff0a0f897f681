"""`eigenfit plan`."""

from pathlib import Path

from eigenfit._arguments import choice, number
from eigenfit._cli.inputs import Source, writing
from eigenfit._cli.output import show, tell
from eigenfit._estimators.plan import plan_random_features
from eigenfit._kernels.learned import LEARNED
from eigenfit._kernels.profiles import NAMES

_SHOWN = (
    "n_components",
    "alpha",
    "kernel",
    "length_scale",
    "tolerance",
    "reached",
    "predicted_mse",
    "kernel_mse",
    "planned_rows",
)


def run(
    source: Source, kernel: str, tolerance: float, seed: int, report: Path | None, *, as_json: bool
) -> None:
    choice("--kernel", kernel, (LEARNED, *NAMES))
    number("--tolerance", tolerance)
    with writing(report, sparing=[source.path]) as report_file, source.dataset() as data:
        source.notify(data.notices)
        with data.collecting_warnings() as warnings:
            plan = plan_random_features(
                data.X,
                data.y,
                kernel=kernel,
                tolerance=tolerance,
                geometry=data.geometry,
                random_state=seed,
            )
        tell(warnings)
        if report_file:
            from eigenfit._report import plan_page

            page = plan_page(plan, target=data.target, notes=[*data.notices, *warnings])
            report_file.write(page.encode())
    curve = {
        "n_components": plan.curve_components.tolist(),
        "mse": plan.curve_mse.tolist(),
        "alpha": plan.curve_alpha.tolist(),
    }
    result = {name: getattr(plan, name) for name in _SHOWN}
    show(result | {"rows": data.n_rows, "curve": curve}, as_json=as_json)
