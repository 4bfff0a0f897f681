"""`eigenfit fit` and `plan`: the models that their flags ask for, and their summaries."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from eigenfit._arguments import choice, number
from eigenfit._backend.resources import Resources
from eigenfit._choices import Choice
from eigenfit._cli.console import show, tell
from eigenfit._cli.dataset import Dataset, Source, writing
from eigenfit._estimators.base import Estimator, fitted_of, set_fitted
from eigenfit._estimators.classifier import SpectralClassifier
from eigenfit._estimators.expectations import expectations
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._estimators.harmonic import HarmonicRegressor
from eigenfit._estimators.inputs import Prepared, input_names
from eigenfit._estimators.lengths import stated_choices
from eigenfit._estimators.random_features import RandomFeatureRidge, plan_random_features
from eigenfit._estimators.spectral import SpectralRegressor
from eigenfit._estimators.table_model import TableModel
from eigenfit._io.archive import write_model
from eigenfit._kernels.named import ADDITIVE, LEARNABLE
from eigenfit._kernels.profiles import NAMES
from eigenfit._selection.auto import TRENDS
from eigenfit._selection.bounds import Bounds, given_bounds
from eigenfit._selection.comparison import preferred
from eigenfit._selection.likelihoods import LOSSES
from eigenfit._validation.scores import ClassScores

KINDS: dict[str, Any] = {
    "harmonic": HarmonicRegressor,
    "kernel": SpectralRegressor,
    "features": RandomFeatureRidge,
    "gdp": GDPRegressor,
    "classifier": SpectralClassifier,
}
# The models that can use each flag.
_MODELS_BY_FLAG = {
    "degree": ("harmonic", "gdp"),
    "max_degree": ("harmonic",),
    "kernel": ("kernel", "features"),
    "components": ("features",),
    "trend": ("kernel",),
    "robust": ("harmonic", "kernel"),
    "loss": ("harmonic", "kernel"),
    "exposure": ("kernel",),
    "bounds": ("kernel",),
    "horizon": ("kernel",),
    "scheduler": ("harmonic", "kernel", "features"),
}
# The flags that a classifier cannot use.
_REGRESSION_FLAGS = (
    "degree",
    "max_degree",
    "components",
    "trend",
    "sigma",
    "robust",
    "loss",
    "exposure",
    "bounds",
)


@dataclass(frozen=True)
class Request:
    """The flags of `eigenfit fit` that choose the model and its settings."""

    model: str
    degree: int | None
    max_degree: int | None
    kernel: str | None
    components: int | None
    trend: str | None
    weights: str | None
    sigma: str | None
    groups: str | None
    blocks: float | None
    robust: bool
    loss: str | None
    exposure: str | None
    bounds: str | None
    horizon: str | None
    classify: bool
    scheduler: str | None
    max_memory: str | None
    seed: int

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "Request":
        return cls(**{field.name: flags[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        """Refuse flags that do not go together, before any file is read."""
        if self.kernel is not None:
            choice("--kernel", self.kernel, (*LEARNABLE, ADDITIVE, *NAMES))
        if self.trend is not None:
            choice("--trend", self.trend, TRENDS)
        if self.loss is not None:
            choice("--loss", self.loss, LOSSES)
            if self.robust and self.loss != "huber":
                raise ValueError(f"--robust means --loss huber, not {self.loss}. Leave one out.")
            if self._needs_kernel and "kernel" not in self._kinds:
                raise ValueError(
                    f"Only the kernel model has --loss {self.loss}. Choose --model kernel."
                )
        _bounds(self.bounds)
        if self.blocks is not None:
            number("--blocks", self.blocks)
            if self.groups is not None:
                raise ValueError("--blocks makes the groups. Give it or --groups, not both.")
        try:
            Resources.of(self.max_memory)
        except ValueError:
            raise ValueError(
                f"--max-memory must be a size such as 500MB or 2GB; got {self.max_memory!r}."
            ) from None
        if self.degree is not None and self.max_degree is not None:
            raise ValueError("--degree fixes what --max-degree only limits. Leave one out.")
        if self.classify and self._regression_flag:
            raise ValueError(f"A classifier cannot use {self._regression_flag}. Leave one out.")
        for flag, users in _MODELS_BY_FLAG.items():
            value = getattr(self, flag)
            if value is not None and value is not False and not set(self._kinds) & set(users):
                raise ValueError(
                    f"The {self._kinds[0]} model cannot use --{flag.replace('_', '-')}. Leave it "
                    f"out, or choose --model {' or '.join(users)}."
                )

    @property
    def _kinds(self) -> tuple[str, ...]:
        """The kinds of model to try, simplest first. A flag that only one can use chooses it."""
        if self.model != "auto":
            return (str(self.model),)
        if self.components is not None:
            return ("features",)
        if self._needs_kernel:
            return ("kernel",)
        return ("harmonic", "kernel") if self.degree is None else ("harmonic",)

    @property
    def _needs_kernel(self) -> bool:
        flags = self.kernel, self.trend, self.exposure, self.bounds, self.horizon
        return any(flag is not None for flag in flags) or self.loss in ("poisson", "tweedie")

    @property
    def _regression_flag(self) -> str | None:
        """The first flag given that only a regressor can use, or None."""
        for flag in _REGRESSION_FLAGS:
            if (value := getattr(self, flag)) is not None and value is not False:
                return f"--{flag.replace('_', '-')}"
        return None if self.model in ("auto", "kernel") else f"--model {self.model}"

    @property
    def classifies(self) -> bool | None:
        """Whether to fit a classifier, or None if the target is to decide."""
        return self.classify or (False if self._regression_flag else None)

    @property
    def takes_globe(self) -> bool:
        """Whether the model can take a site on the globe beside other inputs."""
        return "kernel" in self._kinds and self.kernel in (None, *LEARNABLE)

    def candidates(self, geometry: str, *, has_classes: bool) -> dict[str, Estimator]:
        """Return the unfitted models to compare, by kind."""
        if has_classes:
            return {"classifier": self._build("classifier", geometry)}
        kinds = [kind for kind in self._kinds if kind != "harmonic" or geometry == "sphere"]
        if not kinds or (self.max_degree is not None and "harmonic" not in kinds):
            flag = "--degree" if self.max_degree is None else "--max-degree"
            raise ValueError(
                f"{flag if self.model == 'auto' else 'The harmonic model'} needs sites on a "
                "sphere and no other input: a latitude and a longitude, or rows of unit length. "
                "Name them with --lat and --lon and leave out the rest with --ignore, or use "
                "--model kernel or gdp for a table."
            )
        return {kind: self._build(kind, geometry) for kind in kinds}

    def _build(self, kind: str, geometry: str) -> Estimator:
        flags = {"degree": self.degree, "kernel": self.kernel, "n_components": self.components}
        flags |= {"trend": self.trend, "exposure": self.exposure, "horizon": self.horizon}
        flags["loss"] = "huber" if self.robust else None if self.loss == "auto" else self.loss
        settings: dict[str, Any] = {
            name: value for name, value in flags.items() if value is not None
        }
        if self.bounds is not None:
            settings["bounds"] = _bounds(self.bounds)
        if kind == "harmonic":
            return HarmonicRegressor(
                **settings, max_degree=self.max_degree, max_memory=self.max_memory
            )
        model: Estimator = KINDS[kind](
            **settings, geometry=geometry, max_memory=self.max_memory, random_state=self.seed
        )
        return model


def _bounds(text: str | None) -> Bounds:
    """Return the setting `bounds` that the text of --bounds stands for."""
    if text is None or text.lower() in ("auto", "none"):
        return None if text and text.lower() == "none" else "auto"
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
        given_bounds((low, high))
    except ValueError:
        raise ValueError(
            f"--bounds must be none, or LOW,HIGH such as 0,100 or 0, "
            f"with LOW the lower; got {text!r}."
        ) from None
    return low, high


def summary(model: Estimator) -> dict[str, Any]:
    """Return a model's inputs, settings and scores, as `fit` and `show` print them."""
    fitted = fitted_of(model)
    preparation, choices = fitted.preparation, stated_choices(fitted)
    targets = () if preparation is None else preparation.targets
    return {
        "model": next(kind for kind, cls in KINDS.items() if isinstance(model, cls)),
        "target": list(targets) if len(targets) > 1 else next(iter(targets), fitted.target),
        "inputs": input_names(model, fitted),
        "geometry": fitted.predictor.scaling.geometry.name,
        "degree": None,
        **{name: choice.value for name, choice in choices.items()},
        **_validation(fitted),
        "cv_method": fitted.scores.method,
        "cv_kind": fitted.cv_kind,
        "cv_scores": fitted.cv_scores,
    }


def _validation(fitted: Fitted) -> dict[str, Any]:
    scores = fitted.scores
    if fitted.classes is None or not isinstance(scores, ClassScores):
        return {"cv_rmse": scores.error}
    classes = fitted.classes.tolist()
    return {"classes": classes, "cv_log_loss": scores.error, "cv_accuracy": scores.accuracy}


def reasons(model: Estimator) -> dict[str, str]:
    """Return the reason for each of a model's settings."""
    return {name: choice.reason for name, choice in stated_choices(fitted_of(model)).items()}


def importances(model: Estimator) -> dict[str, float]:
    """Return each input's share of the importance, largest first, if the model has them."""
    fitted = fitted_of(model)
    if fitted.explanation is None:
        return {}
    shares = zip(input_names(model, fitted), fitted.explanation.importances.tolist(), strict=True)
    return dict(sorted(shares, key=lambda pair: -pair[1]))


def fit(source: Source, request: Request, out: Path, report: Path | None, *, as_json: bool) -> None:
    """Run `eigenfit fit`: fit the candidates, save the best, and print its summary."""
    with writing(report, sparing=[source.path, out]) as report_file, ExitStack() as reading:
        with writing(out, sparing=[source.path]) as model_file:
            data = reading.enter_context(
                source.dataset(
                    request.scheduler,
                    site_may_share=request.takes_globe,
                    classify=request.classifies,
                )
            )
            candidates = request.candidates(
                data.geometry, has_classes=bool(data.preparation.classes)
            )
            source.notify(data.notices)
            warnings = {kind: _fit(model, data) for kind, model in candidates.items()}
            kind, why = _choose(candidates)
            model = candidates[kind]
            tell(warnings[kind])
            if model_file:
                write_model(TableModel(model, data.preparation), model_file)
        # The model is in place by now, whatever becomes of its report.
        if report_file:
            from eigenfit._report import fit_page

            page = fit_page(model, data.X, data.y, target=data.target, notes=data.notices)
            report_file.write(page.encode())
    result = summary(model) | {"rows": data.n_rows, "why": why, "saved": str(out)}
    show(result, as_json=as_json, closing=expectations(fitted_of(model)))


def _fit(model: Estimator, data: Dataset) -> list[str]:
    """Fit a model, and return its warnings in the words of the command line."""
    given = {"sample_weight": data.weights, "groups": data.groups}
    options = {name: values for name, values in given.items() if values is not None}
    with data.collecting_warnings() as warnings:
        model.fit(Prepared(data.X, data.preparation), data.y, **options)
    # These name flags and the file's lines, where the model's own name arguments and rows.
    kept = tuple(text.removeprefix("Warning: ") for text in warnings)
    set_fitted(model, replace(fitted_of(model), warnings=kept))
    return warnings


def _choose(candidates: dict[str, Estimator]) -> tuple[str, str | None]:
    """Return the kind of model to keep, and why. The reason is saved with its other choices."""
    if len(candidates) == 1:
        return next(iter(candidates)), None
    kind, reason = preferred(
        {kind: fitted_of(model).calibration.losses for kind, model in candidates.items()}
    )
    scores = ", ".join(f"{kind} {model.cv_rmse_:.4g}" for kind, model in candidates.items())
    why = f"Chose the {kind} model. {reason} (RMSE: {scores})."
    fitted = fitted_of(candidates[kind])
    set_fitted(
        candidates[kind], replace(fitted, choices={"model": Choice(kind, why), **fitted.choices})
    )
    return kind, why


_PLAN_FIELDS = (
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


def plan(
    source: Source, kernel: str, tolerance: float, seed: int, report: Path | None, *, as_json: bool
) -> None:
    """Run `eigenfit plan`: print how many random features the table needs."""
    choice("--kernel", kernel, (*LEARNABLE, *NAMES))
    number("--tolerance", tolerance)
    with (
        writing(report, sparing=[source.path]) as report_file,
        source.dataset() as data,
    ):
        source.notify(data.notices)
        with data.collecting_warnings() as warnings:
            plan = plan_random_features(
                Prepared(data.X, data.preparation),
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
    result = {name: getattr(plan, name) for name in _PLAN_FIELDS}
    show(result | {"rows": data.n_rows, "curve": curve}, as_json=as_json)
