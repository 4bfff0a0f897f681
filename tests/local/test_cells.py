"""The partition, the neighbourhoods and the blending weights, on any cloud of points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigenfit._solvers.cells import Blending, Cells


@st.composite
def clouds(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    points = rng.normal(size=(draw(st.integers(1, 400)), draw(st.integers(1, 6))))
    shape = draw(st.sampled_from([np.positive, np.rint, np.zeros_like, lambda x: np.exp(5 * x)]))
    return shape(points)


def dense_weights(blending, points):
    weights = np.zeros((len(points), len(blending.centres)))
    for cell, rows, share in blending.shares(points):
        weights[rows, cell] = share
    return weights


@given(clouds(), st.integers(6, 90))
def test_every_row_is_in_one_cell_and_in_its_neighbourhood(points, size):
    cells = Cells.of(points, size)
    assert np.array_equal(np.sort(cells.order), np.arange(len(points)))
    for cell, own in enumerate(map(cells.rows, range(len(cells)))):
        members = cells.neighbourhood(cell)
        assert set(own) <= set(members)
        assert len(set(members)) == len(members) <= size


@given(clouds(), st.integers(6, 90))
def test_weights_are_a_partition_of_unity_everywhere(points, size):
    blending = Blending(Cells.of(points, size).centres)
    anywhere = np.vstack([points, blending.centres, points + 1e3, points * 0 + 1e300])
    weights = dense_weights(blending, anywhere)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_weights_are_continuous_through_the_corners_of_a_lattice(d):
    centres = np.stack(np.meshgrid(*[np.arange(4.0)] * d), axis=-1).reshape(-1, d)
    diagonal = np.linspace(-1, 4, 20_001)[:, None] * np.ones(d)
    assert np.abs(np.diff(dense_weights(Blending(centres), diagonal), axis=0)).max() < 0.01


def test_idle_coordinates_do_not_change_the_weights():
    """With many coordinates, the nearest centres are found without a tree."""
    centres, points = np.split(np.random.default_rng(0).normal(size=(700, 3)), [50])
    wide = [np.pad(each, ((0, 0), (0, 20))) for each in (centres, points)]
    expected = dense_weights(Blending(centres), points)
    np.testing.assert_allclose(dense_weights(Blending(wide[0]), wide[1]), expected, atol=1e-10)


def test_a_neighbourhood_surrounds_its_cell():
    points = np.random.default_rng(0).uniform(size=(3000, 2))
    cells = Cells.of(points, 192)
    for cell, own in enumerate(map(cells.rows, range(len(cells)))):
        nearest = np.linalg.norm(points[own, None] - points, axis=2).argsort(axis=1)[:, :8]
        assert np.isin(nearest, cells.neighbourhood(cell)).mean() > 0.99
