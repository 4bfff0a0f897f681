"""Targets with almost no noise, on which the marginal likelihood of a few rows can mislead."""

import numpy as np
import pytest

import eigenfit as ef

pytestmark = pytest.mark.filterwarnings("ignore::eigenfit.EigenfitWarning")


def sensors(n, seed):
    """Twelve readings that mostly follow an engine's speed, and are erratic at idle; its wear."""
    rng = np.random.default_rng(seed)
    speed, (wear, fouling) = rng.integers(1, 5, (n, 1)) / 4, rng.uniform(size=(2, n, 1))
    c = rng.normal(size=(5, 12))
    effects = c[0] * wear * (2 + np.sin(4 * speed + c[1])) + c[2] * fouling * (1 + c[3] * wear / 5)
    effects += (speed < 0.3) * 0.02 * rng.standard_t(3, (n, 12))
    return (1 + speed) ** (1 + 2 * np.abs(c[4])) * (1 + effects / 100), 1 + wear[:, 0]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_default_is_not_clearly_worse_than_a_plain_gaussian_kernel(seed, effort):
    effort(ard_rows=(60, 100), short_rows=200, first_screen_rows=150, screening_rows=300)
    X, y = sensors(600, seed)
    default, plain = (ef.SpectralRegressor(kernel).fit(X, y) for kernel in ("auto", "rbf"))
    assert default.cv_rmse_ < 1.3 * plain.cv_rmse_
