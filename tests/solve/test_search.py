"""The kernel search, against a solver whose scores are a formula."""

import math
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest

import eigenfit as ef
from eigenfit._backend.resources import Resources
from eigenfit._data.geometry import Geometry
from eigenfit._kernels.named import KernelFamily
from eigenfit._selection import search as searching
from eigenfit._selection.search import Candidate
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import Ridge

NAMES = ["rbf", "matern52", "laplace", "laplace_l1"]


@dataclass(frozen=True)
class FormulaSolver:
    """Scores a kernel by `formula(name, octaves, rows)`, and notes each call."""

    formula: object
    size: int
    calls: list = field(default_factory=list)

    @property
    def data(self):
        return SimpleNamespace(
            count=self.size,
            rows=SimpleNamespace(shape=(self.size, 2), n_targets=1),
            distinct=self.size,
            sample=range(self.size),
            d=3,
            is_all_sampled=True,
            scaling=SimpleNamespace(geometry=Geometry.of("table", 3)),
            resources=Resources.of(None),
        )

    def shrunk(self, size):
        return replace(self, size=size)

    def solve(self, kernel, start=None):
        call = kernel.kernel.name, math.log2(kernel.transform.length), self.size
        self.calls.append(call)
        score = self.formula(*call)
        validation = Validation(None, np.full((self.size, 1), score**0.5), np.array([score]))
        return Solution(None, validation, Ridge(1.0))


def search(formula, rows, names=NAMES, start=1.0):
    """The winner's name and scale in octaves, and every call made."""
    solver = FormulaSolver(formula, rows)
    options = [Candidate(KernelFamily(name), 1.0, start) for name in names]
    best = searching.search(solver, options)[0].candidate
    return (best.family.name, math.log2(best.length_scale)), solver.calls


def bowl(octaves, centre):
    return min(0.1 * math.exp(0.02 * (octaves - centre) ** 2), 0.85)


@pytest.mark.parametrize("rows", [300, 1000, 5000])
@pytest.mark.parametrize("centre", [-6.5, -0.75, 0, 3.25, 8])
def test_the_best_kernel_and_scale_are_found(centre, rows):
    best, calls = search(lambda k, x, _: bowl(x, centre) * (1 + 0.1 * (k != "laplace")), rows)
    assert best == ("laplace", pytest.approx(centre))
    assert len(calls) == len(set(calls))


@pytest.mark.parametrize(("rows", "finalists"), [(5000, 2), (8000, 1)])
def test_only_the_finalists_meet_all_the_rows(rows, finalists):
    _, calls = search(lambda k, x, _: bowl(x, 1) * (1 + NAMES.index(k)), rows)
    assert sorted({size for *_, size in calls}) == [400, 1500, rows]
    assert [name for name, _, size in calls if size == rows] == NAMES[:finalists]


def test_the_scale_follows_the_rows():
    best, _ = search(lambda _, x, rows: bowl(x, 2 if rows == 400 else -2), 5000, ["rbf"])
    assert best == ("rbf", pytest.approx(-2))


def test_structure_is_sought_far_below_a_plateau():
    best, _ = search(lambda _, x, rows: 1.0 if x > -1.5 else bowl(x, -4), 5000, ["rbf"])
    assert best == ("rbf", pytest.approx(-4))


def test_a_plateau_ends_the_search():
    _, calls = search(lambda _, x, rows: 0.5 - 1e-5 * x, 300, ["rbf"])
    assert max(octaves for _, octaves, _ in calls) == 2


def test_a_scale_that_never_stops_improving_is_reported():
    with pytest.warns(ef.EigenfitWarning, match="edge of the range"):
        best, _ = search(lambda _, x, rows: 0.5 * 0.9**x, 300, ["rbf"])
    assert best == ("rbf", 14)


def test_given_settings_are_solved_once():
    assert search(lambda *_: 0.5, 5000, ["rbf"], start=None)[1] == [("rbf", 0, 5000)]
