"""Signs that rows are not independent: runs along a track or in time, stations, tight clusters.

Each sign gives the groups that it suggests. Whether they matter is for validation to say.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import squareform

from eigenfit._backend.distances import squared_euclidean
from eigenfit._backend.resources import FLOAT_BYTES
from eigenfit._backend.rows import ArrayRows, MappedRows, read
from eigenfit._backend.threads import spans
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._messages import Remedy, warn
from eigenfit._solvers.held_out import Validation
from eigenfit._types import Array
from eigenfit._validation.scores import Scores

_MUCH_LARGER = 1.5
_MATERIAL = 0.05  # of the target's spread
_FEWEST_ROWS = 30
_FEWEST_GROUPS = 5
_RUNS, _RUN_ROWS = 10, (100, 500)
_JUMP = 5  # a step this many times the usual one starts a new track
_CLUSTER_GAP = 3  # between clusters, over the longest link within one
_EXAMINED_ROWS = 1000
_BLOCKS = 8


class Structure(NamedTuple):
    """Groups of rows that depend on each other."""

    description: str  # of the rows
    unit: str  # what the groups are called
    groups: Array  # by position
    is_series: bool = False  # they are arbitrary cuts in one unbroken run, or in a few
    are_tracks: bool = False


def structures(data: TrainingSet) -> Iterator[Structure]:
    """Yield the groups that the user's rows suggest. Only rows in memory are examined."""
    source, resources = data.source, data.resources
    while isinstance(source, MappedRows):  # such as labels that were spread over columns
        source = source.source
    if not isinstance(source, ArrayRows):
        return
    X = source.X
    # A calendar would only add jumps.
    is_own = [label.part is None for label in data.labels or ()][: X.shape[1]]
    most = min(_EXAMINED_ROWS, math.isqrt(resources.memory // (8 * FLOAT_BYTES)))
    size = min(len(X), most, resources.room_for(8 * X.shape[1]))
    chosen = np.sort(np.random.default_rng(0).choice(len(X), size, replace=False))
    scattered = np.concatenate([read(X, slice(row, row + 1)) for row in chosen])
    columns = np.flatnonzero((np.ptp(scattered, axis=0) > 0) & (is_own or True))
    if size < _FEWEST_ROWS or not len(columns):
        return
    for sign in (_stations, _runs, _clusters):
        found = sign(X, scattered, columns)
        groups = np.zeros(1) if found is None else found.groups[data.sample.positions]
        if found and np.ptp(groups) and not _are_the_targets(groups, data.sample):
            yield found


def file_blocks(data: TrainingSet) -> Array | None:
    """Return each position's block in file order, or None for a few rows or a sorted target."""
    sample, length = data.sample, data.source.shape[0]
    single = sample[sample.copies == 1] if (sample.copies == 1).mean() > 0.5 else sample
    y = single.y[np.argsort(single.positions)]
    steps, levels = np.diff(y, axis=0), len(np.unique(y, axis=0))
    is_in_runs = steps.any(axis=1).sum() < levels <= len(y) / 4  # as sorted labels are
    is_sorted = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all() or is_in_runs
    blocks = (_BLOCKS * np.arange(length) // length).astype(np.int8)
    is_scored = len(sample) >= _FEWEST_ROWS and np.ptp(blocks[sample.positions]) and not is_sorted
    return blocks if is_scored else None


def is_in_random_order(data: TrainingSet) -> bool:
    """Return whether no column, and no target, is correlated between successive rows."""
    sample, source = data.sample[np.argsort(data.sample.positions)], data.source
    runs = [sample.X, sample.y]
    if isinstance(source, ArrayRows) and not data.is_all_sampled:
        size = min(_EXAMINED_ROWS, data.resources.room_for(8 * data.row_floats))
        runs += [read(each, slice(size)) for each in (source.X, source.y)]
    for values in runs:
        centred = values - values.mean(axis=0)
        products = centred[1:] * centred[:-1]
        # Either estimate of the sum's variance is too small for some rare indicators.
        variances = (products**2).sum(axis=0), (centred**2).sum(axis=0) ** 2 / len(values)
        if (products.sum(axis=0) ** 2 > 16 * np.maximum(*variances))[
            np.ptp(values, axis=0) > 0
        ].any():
            return False
    return True


def is_much_worse(structure: Structure, grouped: Validation, own: Scores, error: float) -> bool:
    """Return whether groups, whose error is given, are far harder to predict than single rows.

    A series goes by its median run, since its first and its last are extrapolated.
    """
    if structure.is_series:
        losses, codes = grouped.losses.values, np.asarray(grouped.sample.groups)
        sizes = np.bincount(codes)
        typical = np.median(np.bincount(codes, losses)[sizes > 0] / sizes[sizes > 0])
        error *= own.error_at(typical / (losses.mean() or 1)) / (own.error or 1)
    return error > max(_MUCH_LARGER * own.error, _MATERIAL * own.baseline)


def _are_the_targets(groups: Array, sample: Sample) -> bool:
    """Return whether most of several targets, such as classes, vary mainly in one group each."""
    squares = sample.weights[:, None] * (sample.y - np.average(sample.y, 0, sample.weights)) ** 2
    by_group = np.zeros((groups.max() + 1, squares.shape[1]))
    np.add.at(by_group, groups, squares)
    return squares.shape[1] > 2 and bool(np.mean(2 * by_group.max(0) > by_group.sum(0)) > 0.5)


def warn_of_structure(structure: Structure, metric: str, own: float, grouped: float) -> None:
    remedy = "to measure a forecast, fit on the earlier rows and test on the later ones"
    warn(
        f"The rows {structure.description}, so a row that is left out still has its neighbours. "
        f"The validation {metric} of {own:.3g} holds only among them: with whole {structure.unit} "
        f"left out, it is {grouped:.3g}.",
        Remedy("give {} to choose the model for new ones", "groups"),
        *[remedy] * structure.is_series,
    )


def _stations(X: Array, scattered: Array, columns: Array) -> Structure | None:
    """Return stations: repeated values in two columns that determine each other.

    Columns that rise together are one quantity in two forms, and do not count.
    """
    by_partition: dict[bytes, int] = {}
    for column in columns:
        _, firsts, ranks = np.unique(scattered[:, column], return_index=True, return_inverse=True)
        if not _FEWEST_GROUPS <= len(firsts) < len(scattered):
            continue
        other = by_partition.setdefault(firsts[ranks].tobytes(), column)
        order = np.argsort(scattered[firsts, other])
        if abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.9:
            values = np.concatenate(list(_blocks(X, np.array([column]), len(scattered))))
            groups = np.unique(values[:, 0], return_inverse=True)[1]
            is_repeated = 3 * groups.max() < len(X)
            return (
                Structure("are readings at stations", "stations", groups) if is_repeated else None
            )
    return None


def _runs(X: Array, scattered: Array, columns: Array) -> Structure | None:
    spread = scattered[:, columns].std(axis=0)
    start = max(len(X) - len(scattered), 0) // 2
    window = X[start : start + len(scattered), columns] / spread
    if not (_follows_a_track(window) or any(map(_is_clock, window.T))):
        return None
    steps = (np.diff(block, axis=0) for block in _blocks(X, columns, len(scattered), overlap=1))
    squares = np.concatenate([((step / spread) ** 2).sum(axis=1) for step in steps])
    tracks = np.append(0, np.cumsum(squares > _JUMP**2 * np.median(squares[squares > 0])))
    sizes, length = np.bincount(tracks), -(-len(X) // _RUNS)
    has_tracks = len(sizes) >= _FEWEST_GROUPS and sizes.max() <= len(X) / 3
    if has_tracks:
        # Whole tracks, with short ones joined to their successors.
        groups = (np.cumsum(sizes) - sizes)[tracks] // min(length, _RUN_ROWS[0])
    else:
        groups = np.arange(len(X)) // min(length, _RUN_ROWS[1])
    description = "follow each other along tracks or in time"
    return Structure(description, "runs of rows", groups, not has_tracks, has_tracks)


def _follows_a_track(rows: Array) -> bool:
    """Return whether a row's nearest neighbour is often the next row, at a steady distance."""
    rows = rows[np.append(True, np.diff(rows, axis=0).any(axis=1))]
    if len(rows) < _FEWEST_ROWS:
        return False
    squares = _squared_distances(rows)
    steps = np.sqrt(np.diagonal(squares, 1))
    np.fill_diagonal(squares, np.inf)
    is_adjacent = np.abs(squares.argmin(axis=1) - np.arange(len(rows))) <= 2
    return bool(is_adjacent.mean() > 0.4) and _is_steady(steps)


def _is_clock(values: Array) -> bool:
    steps = np.diff(values)
    steps = steps[steps != 0] * np.sign(values[-1] - values[0])
    return len(steps) >= _FEWEST_ROWS and bool((steps > 0).mean() > 0.99) and _is_steady(steps, 1.5)


def _is_steady(steps: Array, factor: float = 5) -> bool:
    """Return whether few steps differ from the one before by this factor.

    Independent rows that were sorted have exponential steps, a third of which differ 5-fold.
    """
    longer, shorter = np.maximum(steps[1:], steps[:-1]), np.minimum(steps[1:], steps[:-1])
    return bool((longer > factor * shorter).mean() < 0.2)


def _clusters(X: Array, scattered: Array, columns: Array) -> Structure | None:
    """Return tight clusters, by single linkage cut at its widest gap. Categories do not count."""
    from scipy.cluster.hierarchy import fcluster, linkage

    levels = np.array([len(np.unique(column)) for column in scattered.T])
    is_code = (levels < 20) & (scattered == np.rint(scattered)).all(axis=0)
    columns = columns[((levels >= _FEWEST_GROUPS) & ~is_code)[columns]]
    if levels[columns].max(initial=0) < 20:
        return None
    spread = scattered[:, columns].std(axis=0)
    points = np.unique(scattered[:, columns] / spread, axis=0)
    tree = linkage(np.sqrt(squareform(_squared_distances(points), checks=False)), "single")
    # From clusters of two rows on average, down to the fewest that can be validated.
    heights = tree[len(points) // 2 : len(tree) - _FEWEST_GROUPS + 2, 2]
    gaps = heights[1:] / heights[:-1]
    if gaps.max(initial=0) < _CLUSTER_GAP:
        return None
    labels = fcluster(tree, heights[gaps.argmax()], "distance") - 1
    if np.bincount(labels).max() > len(points) / 3:
        return None
    index, blocks = KDTree(points), _blocks(X, columns, len(scattered))
    nearest = np.concatenate([index.query(block / spread)[1] for block in blocks])
    return Structure("lie in tight clusters", "clusters", labels[nearest])


def _blocks(X: Array, columns: Array, size: int, overlap: int = 0) -> Iterator[Array]:
    """Yield some columns in blocks of rows, so that a mapped file does not stay in memory."""
    for rows in spans(len(X), size):
        yield read(X, slice(rows.start, rows.stop + overlap))[:, columns]


def _squared_distances(points: Array) -> Array:
    points, squares = points - points.mean(axis=0), np.empty((len(points), len(points)))
    squared_euclidean(np.ascontiguousarray(points), np.ascontiguousarray(points.T), squares)
    return squares


def warn_if_groups_are_few(data: TrainingSet) -> None:
    if data.groups is not None and (count := int(data.groups.max()) + 1) < _FEWEST_GROUPS:
        warn(
            f"There are only {count} groups, too few to tell how a new one will differ. The "
            "validation, and how sure the model says it is, may both be far off.",
            Remedy("give more and smaller {}", "groups"),
        )
