"""100,000 rows, d = 10 and 2,000 components. eigenfit tunes its ridge; the peers are handed it."""

import numpy as np

from harness import measure, measure_in_turns, race, rms, smooth_table

N, COMPONENTS = 100_000, 2000


def timed_fit(model):
    (X, y), (new, truth) = smooth_table(N), smooth_table(5000, seed=1)

    def work():
        model.fit(X, y)
        return lambda: (rms(model.predict(new) - truth), getattr(model, "alpha_", None))

    return work


def ours(kind, scale):
    from eigenfit import RandomFeatureRidge, SpectralRegressor

    settings = {"length_scale": scale, "random_state": 0}
    if kind == "landmarks":
        model = SpectralRegressor("rbf", n_landmarks=COMPONENTS, **settings)
    else:
        model = RandomFeatureRidge(n_components=COMPONENTS, **settings)
    model.fit(*smooth_table(50))
    return timed_fit(model)


def peer(kind, scale, alpha):
    from sklearn.kernel_approximation import Nystroem, RBFSampler
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    features = (Nystroem if kind == "landmarks" else RBFSampler)(
        gamma=0.5 / scale**2, n_components=COMPONENTS, random_state=0
    )
    return timed_fit(make_pipeline(features, Ridge(alpha)))


if __name__ == "__main__":
    for kind, scale, title, name in [
        ("landmarks", 2.0, "Landmarks, well conditioned: scale 2", "Nystroem + Ridge"),
        ("landmarks", np.sqrt(10), "Landmarks, scale √d", "Nystroem + Ridge"),
        ("landmarks", 2 * np.sqrt(10), "Landmarks, ill conditioned: scale 2√d", "Nystroem + Ridge"),
        ("features", np.sqrt(10), "Random features, scale √d", "RBFSampler + Ridge"),
    ]:
        _, alpha = measure(ours, kind, scale).value
        entries = {"eigenfit": (ours, kind, scale), name: (peer, kind, scale, alpha)}
        results = measure_in_turns(entries, 2)
        if scale == np.sqrt(10):
            results["eigenfit, tuning the scale too"] = measure(ours, kind, "auto")
        for result in results.values():
            result.value = result.value[0]
        race(title, "Test RMSE", results)
