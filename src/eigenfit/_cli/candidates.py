"""The models that the flags of `fit` ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from eigenfit._arguments import choice
from eigenfit._compute.resources import Resources
from eigenfit._estimators.base import Regressor
from eigenfit._estimators.features import RandomFeatureRidge
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._estimators.harmonic import HarmonicRegressor
from eigenfit._estimators.spectral import SpectralRegressor
from eigenfit._kernels.learned import LEARNED
from eigenfit._kernels.profiles import NAMES

KINDS: dict[str, Any] = {
    "harmonic": HarmonicRegressor,
    "kernel": SpectralRegressor,
    "features": RandomFeatureRidge,
    "gdp": GDPRegressor,
}
# The models that can use each flag.
_USERS = {
    "degree": ("harmonic", "gdp"),
    "max_degree": ("harmonic",),
    "kernel": ("kernel", "features"),
    "components": ("features",),
    "robust": ("harmonic", "kernel"),
    "scheduler": ("harmonic", "kernel", "features"),
}


@dataclass(frozen=True)
class Request:
    model: str
    degree: int | None
    max_degree: int | None
    kernel: str | None
    components: int | None
    weights: str | None
    sigma: str | None
    groups: str | None
    robust: bool
    scheduler: str | None
    max_memory: str | None
    seed: int

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "Request":
        return cls(**{field.name: flags[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        """Refuse flags that do not go together, before any file is read."""
        if self.kernel is not None:
            choice("--kernel", self.kernel, (LEARNED, *NAMES))
        try:
            Resources.of(self.max_memory)
        except ValueError:
            raise ValueError(
                f"--max-memory must be a size such as 500MB or 2GB; got {self.max_memory!r}."
            ) from None
        if self.degree is not None and self.max_degree is not None:
            raise ValueError("--degree fixes what --max-degree only limits. Leave one out.")
        for flag, users in _USERS.items():
            value = getattr(self, flag)
            if value is not None and value is not False and not set(self._kinds) & set(users):
                raise ValueError(
                    f"The {self._kinds[0]} model cannot use --{flag.replace('_', '-')}. Leave it "
                    f"out, or choose --model {' or '.join(users)}."
                )

    @property
    def _kinds(self) -> tuple[str, ...]:
        """Simplest first. A flag that only one kind can use chooses it."""
        if self.model != "auto":
            return (str(self.model),)
        if self.components is not None:
            return ("features",)
        if self.kernel is not None:
            return ("kernel",)
        return ("harmonic", "kernel") if self.degree is None else ("harmonic",)

    @property
    def takes_globe(self) -> bool:
        """Whether the model can take a site on the globe beside other inputs."""
        return "kernel" in self._kinds and self.kernel in (None, "learned")

    def candidates(self, geometry: str) -> dict[str, Regressor]:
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

    def _build(self, kind: str, geometry: str) -> Regressor:
        flags = {"degree": self.degree, "kernel": self.kernel, "n_components": self.components}
        settings: dict[str, Any] = {
            name: value for name, value in flags.items() if value is not None
        }
        if self.robust:
            settings["loss"] = "huber"
        if kind == "harmonic":
            return HarmonicRegressor(
                **settings, max_degree=self.max_degree, max_memory=self.max_memory
            )
        if kind == "gdp":
            settings["width"] = "auto"
        regressor: Regressor = KINDS[kind](
            **settings, geometry=geometry, max_memory=self.max_memory, random_state=self.seed
        )
        return regressor
