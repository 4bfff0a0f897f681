"""In words: what each kind of model is, which settings it has, and where each came from."""

from typing import NamedTuple

from eigenfit._arguments import is_auto
from eigenfit._estimators.base import Regressor
from eigenfit._estimators.features import RandomFeatureRidge
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._estimators.harmonic import HarmonicRegressor
from eigenfit._estimators.spectral import SpectralRegressor
from eigenfit._report.page import rounded

_GIVEN = "Set by the caller, or left at its default"
_VALIDATED = "Lowest leave-one-out error"
_TESTED = "The highest degree that an F-test tells from noise"


class Choice(NamedTuple):
    setting: str
    value: str
    reason: str


def explain(model: Regressor) -> tuple[str, list[Choice]]:
    """A sentence on the model, and its settings."""
    if isinstance(model, GDPRegressor):
        return _network(model)
    if isinstance(model, HarmonicRegressor):
        return _harmonics(model)
    if isinstance(model, SpectralRegressor):
        return _kernel(model)
    if isinstance(model, RandomFeatureRidge):
        return _features(model)
    raise TypeError(f"A report needs one of eigenfit's regressors; got {type(model).__name__}.")


def _network(model: GDPRegressor) -> tuple[str, list[Choice]]:
    plain = model.projection is None
    choices = [_geometry(model)]
    if model.degree_ is not None and not plain:
        tested = getattr(model, "_degree_selection", None) is not None
        reason = _TESTED if tested else _why(model.degree, "Follows from the rank")
        choices.append(Choice("Degree", str(model.degree_), reason))
    if not plain:
        by_degree = model.geometry_ == "sphere" or not is_auto(model.degree)
        reason = "The number of harmonics up to that degree" if by_degree else _VALIDATED
        choices.append(Choice("Rank", f"{model.rank_:,}", _GIVEN if model.rank else reason))
    stopping = _why(model.n_steps, _VALIDATED if plain else "Trained until it stopped improving")
    if model.n_steps == "paper":
        stopping = "The paper's count: the rows, divided by d to the power of the degree"
    choices += [
        Choice("Width", "infinite" if model.width is None else f"{model.width:,}", _GIVEN),
        Choice("Steps", f"{model.n_steps_:,}", stopping),
    ]
    method = "gradient descent, stopped early" if plain else "Gradient Descent with Projection"
    return f"A two-layer ReLU network, trained by {method}.", choices


def _harmonics(model: HarmonicRegressor) -> tuple[str, list[Choice]]:
    return "Spherical harmonics, with the higher degrees damped by a ridge.", [
        Choice("Degree", str(model.degree_), _why(model.degree, _TESTED)),
        Choice("Coefficients", f"{len(model.coef_):,}", "One for each harmonic up to that degree"),
        Choice("Ridge", rounded(model.alpha_), _why(model.alpha, "Highest marginal likelihood")),
        Choice("Noise", rounded(model.noise_std_), "A standard deviation, from the residuals"),
    ]


def _kernel(model: SpectralRegressor) -> tuple[str, list[Choice]]:
    method, label, setting = {
        "ridge": ("a ridge", "Ridge", "alpha"),
        "gradient_descent": ("stopping gradient descent early", "Steps", "n_steps"),
        "cutoff": ("keeping only the top eigenvalues", "Rank", "rank"),
    }[model.filter]
    name = model.kernel_ if isinstance(model.kernel_, str) else "a function"
    smoothing = rounded(getattr(model, f"{setting}_"))
    choices = [
        _geometry(model),
        Choice("Kernel", name, _why(model.kernel)),
        *_length_scale(model),
        Choice(label, smoothing, _why(getattr(model, setting))),
    ]
    if model.n_landmarks_ is not None:
        reason = _why(model.n_landmarks, "There are too many rows for an exact fit")
        choices.append(Choice("Landmarks", f"{model.n_landmarks_:,}", reason))
    return f"Kernel regression, smoothed by {method}.", choices


def _features(model: RandomFeatureRidge) -> tuple[str, list[Choice]]:
    draws = f" in each of {model.n_estimators:,} draws" if model.n_estimators > 1 else ""
    return "Ridge regression on random features of a kernel.", [
        _geometry(model),
        Choice("Kernel", model.kernel, _GIVEN),
        *_length_scale(model),
        Choice("Features", f"{model.n_components:,}{draws}", _GIVEN),
        Choice("Ridge", rounded(model.alpha_), _why(model.alpha)),
        Choice(
            "Effective ridge",
            rounded(model.effective_alpha_),
            "On average, the model equals kernel regression with this ridge",
        ),
    ]


def _geometry(model: GDPRegressor | SpectralRegressor | RandomFeatureRidge) -> Choice:
    # The command line always names the geometry, so "set by the caller" would explain nothing.
    if model.geometry_ == "sphere":
        return Choice("Geometry", "sphere", "The rows are sites on a sphere")
    return Choice("Geometry", "table", "The inputs are ordinary columns, not sites on a sphere")


def _length_scale(model: SpectralRegressor | RandomFeatureRidge) -> list[Choice]:
    """Nothing, for a kernel that has no scale to choose."""
    if is_auto(model.length_scale) and len(set(model.cv_results_["length_scale"])) == 1:
        return []
    return [Choice("Length scale", rounded(model.length_scale_), _why(model.length_scale))]


def _why(argument: object, if_auto: str = _VALIDATED) -> str:
    return if_auto if is_auto(argument) else _GIVEN
