"""Expectation propagation against quadrature, finite differences and refits."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_ndtr, ndtr

from eigenfit._likelihoods import propagation
from eigenfit._likelihoods.probit import Probit
from eigenfit._likelihoods.probit_solver import NOISE
from eigenfit._likelihoods.propagation import Normal, in_precision, matched, propagate
from eigenfit._likelihoods.softmax import Softmax
from eigenfit._selection.families import Examples, kernel_of
from eigenfit._selection.learning import _ApproximateLikelihood
from eigenfit._selection.warped import WarpedFamily


def problem(n, amplitude=4.0, seed=0):
    """A Gram matrix, and the counts of labels for and against that its process gave."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    gram = amplitude * np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 2)
    f = np.linalg.cholesky(gram + np.eye(n)) @ rng.standard_normal(n)
    return gram, np.column_stack([f > 0, f <= 0]).astype(float)


def converged(gram, counts):
    with mock.patch.multiple(propagation, _SWEEPS=25, _FIRST_ROWS=np.inf):
        return propagate(gram, counts)


def chances(normal):
    return ndtr(normal.means / np.sqrt(1 + normal.variances))


def predicted(gram, counts, known):
    """The chance at the other rows, from the posterior given the known ones."""
    last, cross = converged(gram[known][:, known], counts[known]), gram[~known][:, known]
    explained = np.einsum("ij,jk,ik->i", cross, last.precision(), cross)
    return chances(Normal(cross @ last.coefficients, gram.diagonal()[~known] - explained))


@pytest.mark.parametrize("repeats", [(1, 1, 1), (3, 1, 2)])
def test_posterior_moments_match_quadrature(repeats):
    gram, counts = problem(3, amplitude=2.0)
    counts *= np.array(repeats)[:, None]
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    f = np.linalg.cholesky(gram) @ np.reshape(np.meshgrid(nodes, nodes, nodes), (3, -1))
    density = np.prod(np.meshgrid(weights, weights, weights), axis=0).ravel()
    density *= np.exp(counts[:, 0] @ log_ndtr(f) + counts[:, 1] @ log_ndtr(-f))
    last = converged(gram, counts)
    assert_allclose(gram @ last.coefficients, np.average(f, axis=1, weights=density), atol=0.02)
    assert_allclose(gram - gram @ last.precision() @ gram, np.cov(f, aweights=density), atol=0.07)


def test_cavities_are_close_to_refits_without_each_row():
    gram, counts = problem(40)
    refits = [predicted(gram, counts, np.arange(40) != i)[0] for i in range(40)]
    assert_allclose(chances(propagate(gram, counts).cavities), refits, atol=0.03)


def test_cavities_are_close_to_refits_without_each_group():
    (gram, counts), groups = problem(60), np.arange(60) // 5
    refits = np.concatenate([predicted(gram, counts, groups != g) for g in range(12)])
    assert_allclose(chances(propagate(gram, counts, groups).cavities), refits, atol=0.06)


def test_a_count_is_the_row_repeated():
    gram, counts = problem(30)
    repeats = 1 + np.arange(30) % 3
    rows = np.repeat(np.arange(30), repeats)
    counted = converged(gram, counts * repeats[:, None]).coefficients
    repeated = converged(gram[rows][:, rows], counts[rows]).coefficients
    assert_allclose(counted, np.bincount(rows, repeated), atol=1e-3)


def test_the_shortcuts_keep_the_held_out_loss():
    """They are float32, growing the rows, and leaving out those that pull least."""
    gram, counts = problem(1100, amplitude=30.0)
    quick = propagate(in_precision(gram, counts), counts, ignored=0.03)
    plain = converged(gram, counts)
    assert len(quick.rows) < 0.8 * len(plain.rows)
    losses = []
    for last in (quick, plain):
        held_out = Normal(*np.array(last.cavities)[:, :, None])
        probabilities = Softmax.of(held_out, counts[:, ::-1])(held_out.means)
        losses.append(-np.vdot(counts[:, ::-1], np.log(probabilities)))
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


def log_evidence(gram, counts):
    """Equation 3.65 of Rasmussen and Williams."""
    cavities = converged(gram, counts).cavities
    precisions, shifts = matched(cavities, counts)
    (means, variances), y, noise = cavities, shifts / precisions, 1 / precisions
    total, spreads = gram + np.diag(noise), variances + noise
    z = (counts[:, 0] - counts[:, 1]) * means / np.sqrt(1 + variances)
    gaussian = np.linalg.slogdet(total)[1] + y @ np.linalg.solve(total, y)
    return log_ndtr(z).sum() + (np.sum(np.log(spreads) + (means - y) ** 2 / spreads) - gaussian) / 2


def test_the_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(propagation, "_SWEEPS", 40)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((25, 2))
    y = np.eye(2)[(X[:, 0] + rng.standard_normal(25) > 0).astype(int)]
    family = WarpedFamily.of(X, np.ones(25), np.arange(2))
    start = family.start
    approximation = Probit.approximation(None, SimpleNamespace(y=y, weights=np.ones(25)))
    _, gradient = _ApproximateLikelihood(approximation, family, 25)(
        start, Examples(X, y, np.ones(25))
    )

    def loss(vector):
        point = start.at(vector)
        gram = point.amplitudes.sum() * kernel_of(family, point).gram(X)
        return -log_evidence((gram + 1 + point.noise * np.eye(25)) / NOISE, y[:, ::-1])

    for step in 1e-4 * rng.standard_normal((4, len(gradient))):
        slope = (loss(start.vector + step) - loss(start.vector - step)) / 2
        assert gradient @ step == pytest.approx(slope, rel=1e-3)


@given(st.floats(-1e3, 1e3), st.floats(0, 1e6), st.floats(0, 1e4), st.floats(0, 1e4))
def test_sites_are_finite_and_no_sharper_than_the_noise(mean, variance, ayes, noes):
    cavity = Normal(np.array([mean]), np.array([variance]))
    precisions, shifts = matched(cavity, np.array([[ayes, noes]]))
    assert 0 <= precisions[0] <= (ayes + noes) * (1 + 1e-9)
    assert np.isfinite(shifts).all()


def test_the_softmax_recovers_its_slope_and_stray_labels():
    rng = np.random.default_rng(0)
    means = 4 * rng.standard_normal((20_000, 1))
    truth = 0.02 + 0.96 * ndtr(means[:, 0])
    counts = np.eye(2)[(rng.random(20_000) < truth).astype(int)]
    link = Softmax.of(Normal(means, np.zeros_like(means)), counts)
    assert_allclose(link(means)[:, 1], truth, atol=0.03)
    assert link.floors.sum() == pytest.approx(0.04, rel=0.2)
