"""One step of equation 8 at n = m = 4096, beside NumPy, JAX and PyTorch.

NumPy and JAX keep the augmented feature as a matrix of floats, which is their fastest form.
PyTorch runs `eigenfit.torch`, on the CPU and on a CUDA device if there is one.
"""

import time
from importlib.util import find_spec

import numpy as np

from harness import heading, measure, measure_in_turns, rms, row

N = WIDTH = 4096
RANK, RATE, STEPS = 65, 0.5, 10
# d, and the scale of the initial weights. From a small start the neurons move far beside their
# size, so that eigenfit evaluates every activation, and not only the few that may have switched.
CASES = (3, 1), (10, 1), (10, 0.01), (100, 1)


def problem(d, dtype, scale):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, d))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    Q = np.linalg.qr(np.column_stack([X[:, 0], rng.standard_normal((N, RANK - 1))]))[0]
    weights = np.repeat(scale * rng.standard_normal((WIDTH // 2, d)), 2, axis=0)
    return [array.astype(dtype) for array in (X, X[:, 0], Q, weights, np.tile([1, -1], WIDTH // 2))]


def dense_step(xp, X, y, Q, signs, F, weights, extra):
    z = X @ weights.T
    errors = Q @ (Q.T @ ((xp.maximum(z, 0) @ signs + F @ extra) / WIDTH**0.5 - y))
    errors = errors * (RATE / N / WIDTH**0.5)
    gradient = (z >= 0).astype(X.dtype).T @ (errors[:, None] * X)
    return weights - signs[:, None] * gradient, extra - errors @ F


def peer(library, d, dtype, scale):
    X, y, Q, start, signs = problem(d, dtype, scale)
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


def pytorch(device, d, dtype, scale):
    import torch

    from eigenfit import Projection
    from eigenfit.torch import AugmentedReLU, ProjectedLoss

    X, y, Q, start, signs = problem(d, dtype, scale)
    X, y, start, signs = (torch.tensor(array, device=device) for array in (X, y, start, signs))
    network, loss = AugmentedReLU(d, WIDTH).to(X), ProjectedLoss(Projection(Q, np.ones(RANK))).to(X)
    state = {"weights": start, "augmented_weights": 0 * signs, "initial_weights": start}
    optimiser = torch.optim.SGD(network.parameters(), lr=RATE)

    def work():
        network.load_state_dict(state | {"signs": signs})
        for _ in range(STEPS):
            optimiser.zero_grad()
            loss(network(X), y).backward()
            optimiser.step()
        return (network.weights - start).detach().cpu().numpy()

    return work


def ours(d, dtype, scale):
    from eigenfit._backend.resources import Resources
    from eigenfit._backend.rows import ArrayRows
    from eigenfit._data.training_set import prepare
    from eigenfit._gdp.descent import Schedule, train
    from eigenfit._gdp.network import Network
    from eigenfit._gdp.passes import Passes, projected_objective
    from eigenfit._gdp.projection import Subspace, Tabulated
    from eigenfit._gdp.sphere_data import SphereData

    X, y, Q, weights, signs = problem(d, dtype, scale)
    rows, start = ArrayRows(X, y[:, None]), Network(weights, weights, signs, np.zeros(WIDTH, dtype))
    source = prepare(rows, Resources.of(None), geometry="sphere", seed=0, centre_y=False)
    passes = Passes(SphereData.of(source, normalize_y=False), start, RANK)
    subspace = Subspace(Tabulated(Q.astype(float) * N**0.5))
    objective = projected_objective(passes, subspace, precondition=False)
    return lambda: train(start, objective, Schedule(False, STEPS, RATE)).function.weights - weights


def population(d, degree, n, width):
    """The time between a monitor's calls, so that the harmonic fit is left out."""
    import eigenfit as ef

    X, y, _ = ef.make_spherical_polynomial(n, d, degree, noise_std=0.1, random_state=0)
    model = ef.GDPRegressor(degree, width=width, projection="population", n_steps=4)

    def work():
        times = []
        model.fit(X, y, monitor=lambda *_: times.append(time.perf_counter()))
        return np.diff(times).min()

    return work


def torch_devices():
    if find_spec("torch") is None:
        return []
    import torch

    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def equation_8():
    peers = {library: (peer, library) for library in ("NumPy", "JAX")}
    peers |= {f"PyTorch on {device.upper()}": (pytorch, device) for device in torch_devices()}
    heading(
        "A network step",
        "d",
        "Initial scale",
        "Type",
        "eigenfit, ms",
        *(f"{name}, times that" for name in peers),
        "Peak MB, in the same order",
        "Relative difference",
    )
    for dtype in ("float32", "float64"):
        for d, scale in CASES:
            entries = {name: (*entry, d, dtype, scale) for name, entry in peers.items()}
            entries = {"eigenfit": (ours, d, dtype, scale), **entries}
            own, *others = measure_in_turns(entries, 1, repeats=2, warm=True).values()
            row(
                d,
                scale,
                dtype,
                f"{1000 * own.seconds / STEPS:.1f}",
                *(f"{other.seconds / own.seconds:.3g}" for other in others),
                ", ".join(str(round(result.megabytes)) for result in (own, *others)),
                f"{max(rms(own.value - other.value) / rms(other.value) for other in others):.0e}",
            )


def population_steps():
    sizes = 2000, 200_000
    heading("A population step at width 131,072", "d", "Degree", *(f"n = {n:,}, ms" for n in sizes))
    for d, degree in [(5, 2), (10, 3), (3, 13)]:
        steps = [measure(population, d, degree, n, 2**17).value for n in sizes]
        row(d, degree, *(f"{1000 * seconds:.0f}" for seconds in steps))


if __name__ == "__main__":
    equation_8()
    population_steps()
