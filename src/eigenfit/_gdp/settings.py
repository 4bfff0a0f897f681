"""What a user may ask of the network, checked."""

from dataclasses import dataclass
from typing import Any, Literal

from eigenfit._arguments import choice, integer, integer_or_auto, is_auto, number, number_or_auto
from eigenfit._gdp.network import paired_width
from eigenfit._gdp.projection import Projection

_PROJECTIONS = "auto", "ntk", "harmonic", "population", None


@dataclass(frozen=True)
class Settings:
    """Those of `GDPRegressor`. A degree or a learning rate that is left to the data is None."""

    degree: int | None
    rank: int | None
    width: int | Literal["auto"] | None
    projection: str | Projection | None
    precondition: bool
    n_steps: int | Literal["auto", "paper"]
    learning_rate: float | None
    init_scale: float
    augmented: bool
    normalize_y: bool
    dtype: str

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "Settings":
        width, projection, n_steps = given["width"], given["projection"], given["n_steps"]
        if not isinstance(projection, Projection):
            choice("projection", projection, _PROJECTIONS, also=", or a spectral_projection")
        if width is not None and not is_auto(width):
            width = paired_width(width, also=", 'auto' or None")
        if n_steps not in ("auto", "paper"):
            n_steps = integer("n_steps", n_steps, 1, also=", 'auto' or 'paper'")
        dtype = getattr(given["dtype"], "__name__", str(given["dtype"]))
        choice("dtype", dtype, ("float64", "float32"))
        return cls(
            integer_or_auto("degree", given["degree"], 0),
            None if given["rank"] is None else integer("rank", given["rank"], 1, also=", or None"),
            width,
            projection,
            bool(given["precondition"]) and projection is not None,
            n_steps,
            number_or_auto("learning_rate", given["learning_rate"]),
            number("init_scale", given["init_scale"]),
            bool(given["augmented"]),
            bool(given["normalize_y"]),
            dtype,
        )
