"""Dividing several targets into the sets that are each one fit, on the rows that have them."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Block, MappedRows, Rows
from eigenfit._data.sample import hash_rows
from eigenfit._estimators.inputs import Inputs
from eigenfit._messages import EigenfitWarning, InputError, holding_warnings, issue, listed
from eigenfit._tables.preparation import Preparation
from eigenfit._types import Array


def measured_rows(rows: Rows, resources: Resources) -> tuple[Array, Array]:
    """Return how many rows of positive weight have each target, and a hash of which they are."""

    def add_block(total: Array | None, block: Block) -> Array:
        is_measured = ~np.isnan(block.y) & (block.weights != 0)[:, None]
        hashes = hash_rows(block.positions[:, None], 1)
        sums = np.array([np.ones_like(hashes), hashes]) @ is_measured  # These wrap around.
        return np.asarray(sums if total is None else total + sums)

    size = resources.block_rows(4 * (rows.shape[1] + rows.n_targets))
    counts, hashes = rows.fold(add_block, operator.add, label="Counting blanks", block_rows=size)
    return counts.astype(int), hashes


@dataclass(frozen=True)
class _TargetRows(MappedRows):
    """Rows with only some of their targets."""

    count: int

    @property
    def n_targets(self) -> int:
        return self.count


def inputs_of(inputs: Inputs, targets: Sequence[int]) -> Inputs:
    """Return the inputs of a fit to these targets. Rows that lack them stay, with no weight."""
    rows = _TargetRows(
        inputs.rows, partial(_with_targets, targets), inputs.rows.shape[1], len(targets)
    )
    return replace(inputs, rows=rows, preparation=preparation_of(inputs.preparation, targets))


def _with_targets(targets: Sequence[int], block: Block) -> Block:
    y = block.y if len(targets) == block.y.shape[1] else block.y.take(targets, axis=1)
    if not (is_blank := np.asarray(np.isnan(y).any(axis=1))).any():
        return block._replace(y=y)
    weights = np.where(is_blank, 0.0, block.weights)
    return block._replace(y=np.where(is_blank[:, None], 0.0, y), weights=weights)


def with_blanks_filled(inputs: Inputs, resources: Resources) -> Inputs:
    """Return the inputs with each blank replaced by the mean of its target."""

    def add_block(total: Array | None, block: Block) -> Array:
        sums = block.weights @ np.array([np.nan_to_num(block.y), ~np.isnan(block.y)])
        return np.asarray(sums if total is None else total + sums)

    rows = inputs.rows
    size = resources.block_rows(4 * (rows.shape[1] + rows.n_targets))
    totals, weights = rows.fold(add_block, operator.add, label="Filling blanks", block_rows=size)
    fill = partial(_filled, totals / np.where(weights > 0, weights, 1))
    return replace(inputs, rows=MappedRows(rows, fill, rows.shape[1]))


def _filled(means: Array, block: Block) -> Block:
    return block._replace(y=np.where(np.isnan(block.y), means, block.y))


def preparation_of(whole: Preparation | None, targets: Sequence[int]) -> Preparation | None:
    """Return the preparation that names only these targets."""
    if whole is None or not whole.targets:
        return whole
    first, *others = (whole.targets[k] for k in targets)
    return replace(whole, target=first, other_targets=tuple(others))


def target_names(names: Sequence[str], count: int) -> list[str]:
    """Return what to call each target, whether or not the user named them."""
    return list(names) or [f"y[{k}]" for k in range(count)]


@contextmanager
def naming_targets(names: Sequence[str], warnings: "TargetWarnings") -> Iterator[None]:
    """Say in the block's errors which targets it was fitting, and add its warnings to the rest."""
    with holding_warnings() as held:
        try:
            yield
        except InputError as error:
            raise InputError(_about(error.cause, names), *error.remedies, rows=error.rows) from None
        except ValueError as error:
            raise ValueError(_about(str(error), names)) from error
    for text, warning in {str(each): each for each in held}.items():
        warnings.setdefault(text, (warning, []))[1].extend(names)


TargetWarnings = dict[str, tuple[EigenfitWarning, list[str]]]  # by text, with their targets


def issue_once(warnings: TargetWarnings, count: int) -> None:
    """Give each warning once. It names its targets, unless it is about all `count` of them."""
    for warning, names in warnings.values():
        cause = warning.cause if len(names) == count else _about(warning.cause, names)
        issue(EigenfitWarning(cause, *warning.remedies, rows=warning.rows))


def _about(text: str, names: Sequence[str]) -> str:
    return f"{text} This is about the target{'s' * (len(names) > 1)} {listed(names)}."
