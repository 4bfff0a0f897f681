"""The ranges and the anisotropy that are printed are those of the site's own terms."""

from dataclasses import replace

import numpy as np

import eigenfit as ef
from eigenfit._estimators import variogram
from eigenfit._estimators.base import fitted_of
from eigenfit._kernels.transforms import Matrix


def test_terms_of_other_inputs_have_no_range_even_after_rounding(monkeypatch):
    X = np.random.default_rng(0).uniform(0, 100, (60, 6))
    y = np.sin(X[:, 0] / 20) + np.cos(X[:, 1] / 20) + X[:, 3] / 50
    fitted = fitted_of(ef.SpectralRegressor("learned", geometry="plane").fit(X, y))
    terms = variogram._terms(fitted)
    # Whether a product of matrices rounds two equal rows alike depends on the processor.
    leaking = replace(terms[-1], transforms=(Matrix(np.diag([1e-17, 1e-33, 1, 1, 1, 1])),))
    monkeypatch.setattr(variogram, "_terms", lambda _: (*terms, leaking))
    structure = variogram.Structure.of(fitted)
    assert sorted(structure.shares) == sorted(term.amplitude for term in terms[:4])
    assert structure.ranges.max() < 1e6
    assert structure.ratio < 100
