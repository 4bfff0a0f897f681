"""`eigenfit demo`: the network beside its baselines, on a generated polynomial."""

import numpy as np

from eigenfit._estimators.gdp import GDPRegressor
from eigenfit._estimators.spectral import SpectralRegressor
from eigenfit._sphere.degrees import projection_rank
from eigenfit._sphere.points import make_spherical_polynomial

_ROWS, _TEST_ROWS, _D, _DEGREE, _NOISE = 2000, 10_000, 10, 2, 0.5


def run() -> None:
    X, y, target = make_spherical_polynomial(
        _ROWS + _TEST_ROWS, _D, _DEGREE, noise_std=_NOISE, random_state=0
    )
    (X, X_test), y = np.split(X, [_ROWS]), y[:_ROWS]
    print(
        f"A hidden polynomial on the sphere in {_D} dimensions, measured at {_ROWS:,} sites "
        f"with noise σ = {_NOISE}."
    )
    network = GDPRegressor(random_state=0).fit(X, y)
    print(f"Degree found: {network.degree_} (the hidden degree was {_DEGREE}).")
    print(
        f"A network of width {network.width_:,} converged in {network.n_steps_} steps of the "
        "population projection.\n"
    )

    baselines = {
        "Algorithm 1, infinite width": GDPRegressor(
            width=None, projection="ntk", precondition=False, normalize_y=False
        ),
        "Plain gradient descent, infinite width": GDPRegressor(width=None, projection=None),
        "Kernel ridge with the same NTK": SpectralRegressor("ntk"),
    }
    models = {f"Population projection, width {network.width_:,}": network} | {
        name: model.fit(X, y) for name, model in baselines.items()
    }
    floor = _NOISE**2 * projection_rank(_D, _DEGREE) / _ROWS
    errors = {"Minimax rate σ²r/n": floor} | {
        name: np.mean((model.predict(X_test) - target(X_test)) ** 2)
        for name, model in models.items()
    }
    print(f"{'Error on new points':<40}{'MSE':>8}{'ratio':>8}")
    for name, error in errors.items():
        print(f"{name:<40}{error:>8.4f}{error / floor:>8.2f}")
