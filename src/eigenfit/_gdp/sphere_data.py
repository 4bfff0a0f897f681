"""The training rows as the network sees them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from eigenfit._backend.rows import ArrayRows, Block, MappedRows, Rows
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._gdp.network import Network, NetworkFunction
from eigenfit._kernels.transforms import Transform, transformed
from eigenfit._selection.search import Candidate, candidates
from eigenfit._solvers.exact import DualProblem
from eigenfit._solvers.solution import Composed, Expansion

Total = TypeVar("Total")


@dataclass(frozen=True)
class SphereData:
    """A training set with its rows on a sphere, and its weights scaled to sum to 1.

    So a sum over rows is a mean, and an eigenvalue of the weighted K is one of the paper's K/n.
    """

    source: TrainingSet
    ntk: Candidate  # the network's kernel at infinite width, on the source's rows
    total_weight: float
    target_spread: float  # the factor from the standardised target to the one that is trained on

    @classmethod
    def of(cls, source: TrainingSet, *, normalize_y: bool) -> "SphereData":
        block_rows = source.resources.block_rows(4 * source.d)
        weight = sum_blocks(source.rows, lambda block: float(block.weights.sum()), block_rows)
        spread = 1.0 if normalize_y else source.scaling.y_scale.item()
        return cls(source, candidates(["ntk"], None, source)[0], weight, spread)

    @property
    def lift(self) -> tuple[Transform, ...]:
        """Return the transforms that take a table's rows onto a sphere; sites on one need none."""
        return self.ntk.family.transforms(self.ntk.length_scale)

    @cached_property
    def d(self) -> int:
        """The number of coordinates on the sphere, after the lift."""
        return int(transformed(self.source.sample.X[:1], self.lift).shape[1])

    @cached_property
    def rows(self) -> Rows:
        """The rows on the sphere.

        They are held in memory if they are few, and else read in blocks.
        """
        if not self.source.resources.may_cache(4 * self.source.count * self.d):
            return MappedRows(self.source.rows, self._mapped, self.d)
        X, y, weights, _, positions = self.all_rows

        def placed(block: Block) -> Block:
            return block._replace(positions=positions[block.positions])

        return MappedRows(ArrayRows(X, y, weights), placed, self.d)

    @cached_property
    def all_rows(self) -> Block:
        """All the rows on the sphere, as one block in their original order."""
        block_rows = self.source.resources.block_rows(4 * self.d)
        blocks = sum_blocks(self.source.rows, lambda block: [self._mapped(block)], block_rows)
        blocks.sort(key=lambda block: block.first_row)
        X, y, weights, positions = (np.concatenate([b[i] for b in blocks]) for i in (0, 1, 2, 4))
        return Block(X, y, weights, None, positions)

    @cached_property
    def decomposition(self) -> DualProblem:
        """The NTK's eigendecomposition on the sample. Tuning and the projection both use it."""
        sample = self.source.sample
        return DualProblem.of(self.ntk.kernel.gram(sample.X), sample, intercept=False)

    def block_of(self, sample: Sample) -> Block:
        """Return some sampled rows as a block on the sphere."""
        return self._mapped(Block(sample.X, sample.y, sample.weights, None, sample.positions))

    def function_of(self, trained: Network | Expansion) -> Composed:
        """Return what was trained as a function of the source's rows, in its units."""
        if isinstance(trained, Network):
            return Composed(NetworkFunction(trained, self.target_spread), self.lift)
        coefficients = trained.coefficients / self.target_spread
        return Composed(Expansion(trained.basis, coefficients, trained.intercept), self.lift)

    def _mapped(self, block: Block) -> Block:
        return block._replace(
            X=transformed(block.X, self.lift),
            y=block.y * self.target_spread,
            weights=block.weights / self.total_weight,
        )


def sum_blocks(rows: Rows, function: Callable[[Block], Total], block_rows: int) -> Total:
    """Return the sum of `function` over the blocks that have any rows."""

    def add(total: Any, block: Block) -> Any:
        if not len(block.X):
            return total
        return function(block) if total is None else total + function(block)

    total: Total = rows.fold(add, operator.add, label="Passing over rows", block_rows=block_rows)
    return total
