"""Everything that a model file may hold, under names that never change.

The fields of these classes are the format. To rename or remove one, raise VERSION and migrate
older documents in `archive.py`; the files in tests/fixtures hold every release to that.
"""

from typing import Any

from eigenfit._data.tables.preparation import CategoryInput, DateInput, NumberInput, Preparation
from eigenfit._data.training import Scaling
from eigenfit._estimators.base import Diagnostics, Predictor
from eigenfit._estimators.features import RandomFeatureRidge
from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._estimators.harmonic import HarmonicRegressor, SphericalHarmonics
from eigenfit._estimators.spectral import SpectralRegressor
from eigenfit._estimators.theory import RandomFeatureTheory
from eigenfit._features.maps import RandomFeatures
from eigenfit._features.theory import KernelData
from eigenfit._files.table_model import TableModel
from eigenfit._gdp.network import Network
from eigenfit._harmonics.degree import DegreeSelection
from eigenfit._harmonics.dense import HarmonicVariance
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._solve.spectrum import Spectrum
from eigenfit._solve.tuning import Expansion
from eigenfit._solve.uncertainty import KernelVariance
from eigenfit._sphere.harmonics import Harmonics

FORMAT = "eigenfit-model"
VERSION = 1

ESTIMATORS: dict[str, type[Any]] = {
    "gdp": GDPRegressor,
    "harmonic": HarmonicRegressor,
    "spectral": SpectralRegressor,
    "random_features": RandomFeatureRidge,
    "random_feature_theory": RandomFeatureTheory,
    "spherical_harmonics": SphericalHarmonics,
    "table": TableModel,
}

RECORDS: dict[str, type[Any]] = {
    "predictor": Predictor,
    "scaling": Scaling,
    "expansion": Expansion,
    "network": Network,
    "harmonics": Harmonics,
    "kernel": Kernel,
    "kernel_columns": KernelColumns,
    "random_features": RandomFeatures,
    "harmonic_variance": HarmonicVariance,
    "kernel_variance": KernelVariance,
    "diagnostics": Diagnostics,
    "degree_selection": DegreeSelection,
    "kernel_data": KernelData,
    "spectrum": Spectrum,
    "preparation": Preparation,
    "number_input": NumberInput,
    "date_input": DateInput,
    "category_input": CategoryInput,
}
