"""Regression with wide networks, kernels and random features, tuned from one eigendecomposition.

Everything public is named here, and is imported on first use.
"""

import importlib as _importlib
import typing as _typing

from eigenfit._version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from eigenfit._estimators.features import RandomFeatureRidge
    from eigenfit._estimators.gdp import GDPRegressor
    from eigenfit._estimators.harmonic import HarmonicRegressor, select_degree
    from eigenfit._estimators.plan import plan_random_features
    from eigenfit._estimators.random_features import RandomFeatures
    from eigenfit._estimators.spectral import SpectralRegressor
    from eigenfit._estimators.spherical_harmonics import SphericalHarmonics
    from eigenfit._estimators.theory import RandomFeatureTheory
    from eigenfit._estimators.threshold import select_degree_by_threshold
    from eigenfit._features.ridge import effective_ridge, effective_ridge_derivative, explicit_ridge
    from eigenfit._files.models import load, save
    from eigenfit._gdp.projection import Projection, spectral_projection
    from eigenfit._kernels.named import kernel_matrix
    from eigenfit._messages import EigenfitWarning
    from eigenfit._report.write import write_report
    from eigenfit._sphere.degrees import (
        harmonic_dimension,
        legendre,
        ntk_eigenvalues,
        projection_rank,
    )
    from eigenfit._sphere.points import from_lat_lon
    from eigenfit._sphere.polynomials import make_spherical_polynomial

__all__ = [
    "EigenfitWarning",
    "GDPRegressor",
    "HarmonicRegressor",
    "Projection",
    "RandomFeatureRidge",
    "RandomFeatureTheory",
    "RandomFeatures",
    "SpectralRegressor",
    "SphericalHarmonics",
    "effective_ridge",
    "effective_ridge_derivative",
    "explicit_ridge",
    "from_lat_lon",
    "harmonic_dimension",
    "kernel_matrix",
    "legendre",
    "load",
    "make_spherical_polynomial",
    "ntk_eigenvalues",
    "plan_random_features",
    "projection_rank",
    "save",
    "select_degree",
    "select_degree_by_threshold",
    "spectral_projection",
    "write_report",
]

_HOMES = {
    "load": "_files.models",
    "save": "_files.models",
    "write_report": "_report.write",
    "EigenfitWarning": "_messages",
    "harmonic_dimension": "_sphere.degrees",
    "legendre": "_sphere.degrees",
    "ntk_eigenvalues": "_sphere.degrees",
    "projection_rank": "_sphere.degrees",
    "from_lat_lon": "_sphere.points",
    "make_spherical_polynomial": "_sphere.polynomials",
    "kernel_matrix": "_kernels.named",
    "effective_ridge": "_features.ridge",
    "effective_ridge_derivative": "_features.ridge",
    "explicit_ridge": "_features.ridge",
    "Projection": "_gdp.projection",
    "spectral_projection": "_gdp.projection",
    "RandomFeatures": "_estimators.random_features",
    "GDPRegressor": "_estimators.gdp",
    "HarmonicRegressor": "_estimators.harmonic",
    "SphericalHarmonics": "_estimators.spherical_harmonics",
    "select_degree": "_estimators.harmonic",
    "select_degree_by_threshold": "_estimators.threshold",
    "SpectralRegressor": "_estimators.spectral",
    "RandomFeatureRidge": "_estimators.features",
    "RandomFeatureTheory": "_estimators.theory",
    "plan_random_features": "_estimators.plan",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'eigenfit' has no attribute {name!r}")
    value = globals()[name] = getattr(_importlib.import_module(f"eigenfit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
