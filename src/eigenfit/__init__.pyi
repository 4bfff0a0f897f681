from ._data.geometry import from_lat_lon as from_lat_lon
from ._estimators.classifier import SpectralClassifier as SpectralClassifier
from ._estimators.gdp import GDPRegressor as GDPRegressor
from ._estimators.gdp import select_degree_by_threshold as select_degree_by_threshold
from ._estimators.harmonic import HarmonicRegressor as HarmonicRegressor
from ._estimators.harmonic import SphericalHarmonics as SphericalHarmonics
from ._estimators.harmonic import select_degree as select_degree
from ._estimators.kernel_matrix import kernel_matrix as kernel_matrix
from ._estimators.random_features import RandomFeatureRidge as RandomFeatureRidge
from ._estimators.random_features import RandomFeatures as RandomFeatures
from ._estimators.random_features import plan_random_features as plan_random_features
from ._estimators.spectral import SpectralRegressor as SpectralRegressor
from ._estimators.theory import RandomFeatureTheory as RandomFeatureTheory
from ._gdp.projection import Projection as Projection
from ._gdp.projection import spectral_projection as spectral_projection
from ._io.archive import load as load
from ._io.archive import save as save
from ._maps.grids import predict_grid as predict_grid
from ._messages import EigenfitWarning as EigenfitWarning
from ._random_features.effective_ridge import effective_ridge as effective_ridge
from ._random_features.effective_ridge import (
    effective_ridge_derivative as effective_ridge_derivative,
)
from ._random_features.effective_ridge import explicit_ridge as explicit_ridge
from ._report.write import write_report as write_report
from ._sphere.degrees import harmonic_dimension as harmonic_dimension
from ._sphere.degrees import legendre as legendre
from ._sphere.degrees import ntk_eigenvalues as ntk_eigenvalues
from ._sphere.degrees import projection_rank as projection_rank
from ._sphere.points import make_spherical_polynomial as make_spherical_polynomial

__version__: str
