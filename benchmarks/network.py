"""One step of equation 8 at n = m = 4096, beside NumPy and JAX.

The peers keep the augmented feature as a matrix of floats, which is their fastest form.
"""

import numpy as np

from harness import heading, measure_in_turns, product_rate, rms, row

N = WIDTH = 4096
RANK, RATE, STEPS = 65, 0.5, 20


def problem(d, dtype):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, d))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    Q = np.linalg.qr(np.column_stack([X[:, 0], rng.standard_normal((N, RANK - 1))]))[0]
    weights = np.repeat(rng.standard_normal((WIDTH // 2, d)), 2, axis=0)
    return [array.astype(dtype) for array in (X, X[:, 0], Q, weights, np.tile([1, -1], WIDTH // 2))]


def dense_step(xp, X, y, Q, signs, F, weights, extra):
    z = X @ weights.T
    errors = Q @ (Q.T @ ((xp.maximum(z, 0) @ signs + F @ extra) / WIDTH**0.5 - y))
    errors = errors * (RATE / N / WIDTH**0.5)
    gradient = (z >= 0).astype(X.dtype).T @ (errors[:, None] * X)
    return weights - signs[:, None] * gradient, extra - errors @ F


def peer(library, d, dtype):
    X, y, Q, start, signs = problem(d, dtype)
    fixed = X, y, Q, signs, (X @ start.T >= 0).astype(dtype)
    if library == "JAX":
        import jax

        jax.config.update("jax_enable_x64", True)
        fixed, step = jax.device_put(fixed), jax.jit(lambda *arrays: dense_step(jax.numpy, *arrays))
    else:
        step = lambda *arrays: dense_step(np, *arrays)  # noqa: E731

    def work():
        weights, extra = start, np.zeros(WIDTH, dtype)
        for _ in range(STEPS):
            weights, extra = step(*fixed, weights, extra)
        return np.asarray(weights) - start

    return work


def ours(d, dtype):
    from eigenfit._compute.resources import Resources
    from eigenfit._gdp.network import Network, Passes
    from eigenfit._gdp.projection import Projection
    from eigenfit._gdp.training import Schedule, train

    X, y, Q, weights, signs = problem(d, dtype)
    start, Q = Network(weights, weights, signs, np.zeros(WIDTH, dtype)), Q.astype(float)
    passes = Passes(X, start, augmented=True, resources=Resources.of(None))
    projection = Projection(lambda rows: Q[rows].T, [slice(0, N)], np.eye(RANK))
    return lambda: (
        train(start, passes, y, projection, Schedule(False, STEPS, RATE))[0].weights - weights
    )


if __name__ == "__main__":
    heading(
        "A network step",
        "d",
        "Type",
        "eigenfit, ms",
        "NumPy's time over it",
        "JAX's",
        "Share of product rate",
        "Peak MB: eigenfit, NumPy, JAX",
        "Relative difference",
    )
    for dtype in ("float32", "float64"):
        for d in (3, 10, 100):
            entries = {name: (peer, name, d, dtype) for name in ("NumPy", "JAX")}
            entries = {"eigenfit": (ours, d, dtype), **entries}
            own, *peers = measure_in_turns(entries, 3, repeats=2, warm=True).values()
            row(
                d,
                dtype,
                f"{1000 * own.seconds / STEPS:.1f}",
                *(f"{other.seconds / own.seconds:.1f}" for other in peers),
                f"{4 * N * WIDTH * d * STEPS / own.seconds / product_rate(dtype):.0%}",
                ", ".join(str(round(result.megabytes)) for result in (own, *peers)),
                f"{max(rms(own.value - other.value) / rms(other.value) for other in peers):.0e}",
            )
    print(
        f"\nProduct rate: {product_rate() / 1e9:.0f} GFLOP/s in float64, "
        f"{product_rate('float32') / 1e9:.0f} in float32."
    )
