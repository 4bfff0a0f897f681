"""Least squares at degree 40 on 20,000 scattered sites, beside pyshtools and ducc0."""

import os

import numpy as np

import eigenfit as ef

from harness import measure, race, rms

N, DEGREE = 20_000, 40


def contestant(name):
    X, y, target = ef.make_spherical_polynomial(N, 3, DEGREE, noise_std=0.1, random_state=0)
    colatitude, longitude = np.arccos(X[:, 2]), np.arctan2(X[:, 1], X[:, 0]) % (2 * np.pi)
    truth = target(X[:500])

    def ours():
        model = ef.HarmonicRegressor(DEGREE, alpha=0).fit(X, y)
        return lambda: rms(model.predict(X[:500]) - truth)

    def pyshtools():
        from pyshtools import expand

        lat, lon = 90 - np.degrees(colatitude), np.degrees(longitude)
        coefficients, _ = expand.SHExpandLSQ(y, lat, lon, DEGREE)
        return lambda: rms(expand.MakeGridPoint(coefficients, lat[:500], lon[:500]) - truth)

    def ducc0():
        from ducc0 import sht

        where = {
            "loc": np.column_stack([colatitude, longitude]),
            "lmax": DEGREE,
            "spin": 0,
            "nthreads": os.cpu_count(),
        }
        alm = sht.pseudo_analysis_general(map=y[None], epsilon=1e-8, maxiter=200, **where)[0]
        return lambda: rms(sht.synthesis_general(alm=alm, epsilon=1e-10, **where)[0, :500] - truth)

    return {"eigenfit": ours, "pyshtools SHExpandLSQ": pyshtools, "ducc0": ducc0}[name]


if __name__ == "__main__":
    names = ["eigenfit", "pyshtools SHExpandLSQ", "ducc0"]
    results = {name: measure(contestant, name, repeats=3, warm=True) for name in names}
    race("Harmonic least squares", "RMS from the target", results, flops=N * (DEGREE + 1) ** 4)
