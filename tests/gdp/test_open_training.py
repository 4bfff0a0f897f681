"""The monitor, the empirical NTK, and projections as objects."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import eigenfit as ef
from eigenfit._gdp.network import Network, activation_pattern
from eigenfit._gdp.switches import find_switches, least_margins

import oracles

X, Y, _ = ef.make_spherical_polynomial(120, 3, 2, noise_std=0.1, random_state=0)
NEW = oracles.sites(9, 3, seed=5)


@pytest.mark.parametrize("width", [256, None])
@pytest.mark.parametrize("projection", ["ntk", "harmonic", "population", None])
def test_each_snapshot_is_the_model_of_that_many_steps(width, projection):
    model = ef.GDPRegressor(2, width=width, projection=projection, n_steps=4, random_state=0)
    snapshots = {}
    model.fit(X, Y, monitor=snapshots.__setitem__)
    assert list(snapshots) == [0, 1, 2, 3, 4]
    assert_allclose(snapshots[0].predict(NEW), Y.mean())
    assert_allclose(snapshots[4].predict(NEW), model.predict(NEW))
    shorter = clone(model).set_params(n_steps=2).fit(X, Y)
    stopped = model.fit(X, Y, monitor=lambda step, _: np.int64(step) == 2)
    for other in (snapshots[2], stopped):
        assert other.n_steps_ == 2
        assert_allclose(other.loss_curve_, shorter.loss_curve_)
        assert_allclose(other.predict(NEW), shorter.predict(NEW))
    assert stopped.cv_rmse_ == pytest.approx(shorter.cv_rmse_)


@pytest.mark.parametrize("projection", ["ntk", "population", None])
def test_only_true_stops_and_even_at_the_start(projection):
    model = ef.GDPRegressor(2, width=64, projection=projection, n_steps=3, random_state=0)
    assert model.fit(X, Y, monitor=lambda step, model: 0.5).n_steps_ == 3
    assert model.fit(X, Y, monitor=lambda step, model: True).n_steps_ == 0
    assert model.cv_rmse_ == pytest.approx(Y.std(), rel=0.05)


def test_a_snapshot_predicts_from_a_frame():
    frame, seen = pd.DataFrame({"size": X[:, 0], "kind": ["a", "b", "c"] * 40}), []
    model = ef.GDPRegressor(rank=5, width=64, random_state=0)
    model.fit(frame, Y, monitor=lambda step, snapshot: seen.append(snapshot.predict(frame)))
    assert_allclose(seen[-1], model.predict(frame))
    assert model.to_sphere(frame).shape == (120, model.network_.weights.shape[1])


@pytest.mark.parametrize("d", [2, 7])
def test_the_switches_are_the_change_in_the_activation_pattern(d):
    rng, rows = np.random.default_rng(d), oracles.sites(101, d)
    start = Network.symmetric(rng.standard_normal((35, d)), rng)
    pairs = start.pair_weights()
    lists = least_margins(pairs, rows), activation_pattern(pairs, rows)
    moves = 0.02 * rng.standard_normal((70, d))
    moves[5] *= 100  # past the end of this neuron's list
    moved = replace(start, weights=start.weights + moves)
    outputs, change = find_switches(moved, rows, *lists)
    z = moved.weights @ rows.T
    expected = 1.0 * (z >= 0) - (start.weights @ rows.T >= 0)
    assert_allclose(change.toarray(), expected)
    assert_allclose(outputs, start.signs @ (expected * z), atol=1e-12)
    assert find_switches(replace(start, weights=-start.weights), rows, *lists) is None


def test_a_monitor_that_fails_leaves_no_fit(tmp_path):
    model = ef.GDPRegressor(1, width=16).fit(X, Y)
    with pytest.raises(ValueError, match="snapshot has no validation"):
        model.fit(X, Y, monitor=lambda step, snapshot: ef.save(snapshot, tmp_path / "model"))
    assert not hasattr(model, "network_")
    with pytest.raises(ValueError, match="monitor must be a function"):
        model.fit(X, Y, monitor=[])


@pytest.mark.parametrize("augmented", [True, False])
def test_the_empirical_ntk_is_the_gram_matrix_of_the_gradients(augmented):
    net = ef.GDPRegressor(2, width=600, augmented=augmented, random_state=0).fit(X, Y).network_

    def jacobian(rows):
        by_weight = (net.signs * (rows @ net.weights.T >= 0))[:, :, None] * rows[:, None]
        by_augmented = augmented * (rows @ net.initial_weights.T >= 0)
        return np.hstack([by_weight.reshape(len(rows), -1), by_augmented]) / np.sqrt(600)

    assert_allclose(net.kernel(X, NEW), jacobian(X) @ jacobian(NEW).T, atol=1e-12)
    assert_allclose(net.kernel(NEW), jacobian(NEW) @ jacobian(NEW).T, atol=1e-12)


@pytest.mark.parametrize("normalize_y", [True, False])
def test_equation_1_on_the_public_attributes_is_predict_on_a_table(normalize_y):
    T, t = oracles.table(60)
    model = ef.GDPRegressor(rank=8, width=9000, normalize_y=normalize_y, random_state=0)
    net = model.fit(10 * T + 3, 2 * t + 1).network_
    rows = model.to_sphere(T)
    f = oracles.network_output(
        rows, net.initial_weights, net.weights, net.signs, net.augmented_weights
    )
    assert_allclose(model.target_centre_ + model.target_scale_ * f, model.predict(T), atol=1e-10)
    assert normalize_y or (model.target_centre_, model.target_scale_) == (0, 1)
    with pytest.raises(ValueError, match="to_sphere"):
        net.kernel(T)


@pytest.mark.parametrize(
    ("kernel", "n"), [("ntk", 120), ("ntk", 600), ("laplace", 600), ("harmonic", 120), (None, 120)]
)
def test_a_projection_holds_the_top_eigenpairs(kernel, n):
    rows = oracles.sites(n, 3)
    name = {"harmonic": "ntk", None: "rbf"}.get(kernel, kernel)
    K = oracles.kernel(name, rows, rows) / n
    Q = oracles.top_eigenpairs(K, 9)[1]
    if kernel == "harmonic":
        Q = np.linalg.qr(ef.SphericalHarmonics(2).transform(rows))[0]
    kernel = kernel or (lambda A, B: oracles.kernel("rbf", A, B))
    found = ef.spectral_projection(rows, degree=2, kernel=kernel)
    assert_allclose(found.apply(np.eye(n)), Q @ Q.T, atol=1e-8)
    assert_allclose(found.basis.T @ K @ found.basis, np.diag(found.eigenvalues), atol=1e-9)
    assert (np.diff(found.eigenvalues) <= 0).all()


@pytest.mark.parametrize("width", [256, None])
@pytest.mark.parametrize("weights", [None, np.arange(120) % 3])
def test_the_estimator_trains_with_a_given_projection(width, weights, tmp_path):
    projection = ef.spectral_projection(X, rank=9, kernel="harmonic")
    given, named = (
        ef.GDPRegressor(
            2, width=width, projection=p, precondition=False, n_steps=20, random_state=0
        )
        for p in (projection, "harmonic")
    )
    ef.save(clone(given).fit(X, Y, weights), tmp_path / "model")
    loaded = ef.load(tmp_path / "model")
    assert_allclose(loaded.predict(NEW), named.fit(X, Y, weights).predict(NEW), atol=1e-9)
    assert_allclose(loaded.projection.basis, projection.basis)
    assert (loaded.rank_, loaded.degree_) == (9, 2)


def test_another_kernels_projection_is_preconditioned_by_the_networks_own():
    projection = ef.spectral_projection(X, rank=12, kernel="rbf")
    model = ef.GDPRegressor(width=1024, projection=projection, random_state=0).fit(X, Y)
    assert model.n_steps_ < 25
    assert oracles.rms(projection.apply(model.predict(X) - Y)) < 1e-3


def test_bad_projections_name_their_cause():
    projection = ef.spectral_projection(X, degree=1)
    for call, message in [
        (lambda: ef.spectral_projection(X), "one of degree and rank"),
        (lambda: ef.spectral_projection(X, degree=11), "too few rows for degree=11"),
        (lambda: ef.spectral_projection(X, rank=5, kernel="harmonic"), "use 4 or 9"),
        (lambda: ef.spectral_projection(X, rank=5, kernel="nkt"), "'harmonic'"),
        (lambda: projection.apply(Y[:5]), "120 rows"),
        (lambda: ef.Projection(X, [1, 1, 1]), "orthonormal"),
        (lambda: ef.Projection(projection.basis, [1, 1, 1, 0]), "positive"),
        (lambda: ef.GDPRegressor(projection=projection).fit(X[:50], Y[:50]), "from 120 rows"),
        (lambda: ef.GDPRegressor(projection=projection.basis).fit(X, Y), "spectral_projection"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.warns(ef.EigenfitWarning, match="only 3 of the 9"):
        assert ef.spectral_projection(np.tile(X[:3], (200, 1)), rank=9).basis.shape == (600, 3)


def test_algorithm_2_takes_a_step_count_and_shows_what_it_compared():
    X, y, target = ef.make_spherical_polynomial(1000, 5, 2, spectrum="rkhs", random_state=1)
    settings = {"max_degree": 3, "beta0": 1, "target": target, "random_state": 0}
    with pytest.warns(ef.EigenfitWarning, match="found no degree"):
        assert ef.select_degree_by_threshold(X, y, **settings).degree is None
    result = ef.select_degree_by_threshold(X, y, n_steps=3000, width=None, **settings)
    assert (result.degree, result.model.n_steps_, result.thresholds) == (2, 3000, (1 / 8, 1 / 4))
    mu = ef.ntk_eigenvalues(5, 4)
    assert result.ratios == {k: pytest.approx(E / mu[k + 1]) for k, E in result.losses.items()}


def test_algorithm_2_returns_a_finite_network_by_default():
    X, y, target = ef.make_spherical_polynomial(
        300, 3, 1, noise_std=0.3, spectrum="rkhs", random_state=0
    )
    result = ef.select_degree_by_threshold(X, y, max_degree=2, beta0=1, target=target)
    assert (result.degree, result.model.network_.width) == (1, result.model.width_)


def test_only_the_torch_module_needs_pytorch():
    code = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name="torch")
sys.meta_path.insert(0, Absent())
from eigenfit import GDPRegressor, spectral_projection
print("imported")
import eigenfit.torch
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "pip install 'eigenfit[torch]'" in result.stderr.splitlines()[-1]
