"""The top eigenpairs of a kernel matrix, without storing the matrix unless it is small."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eigenfit._arguments import generator
from eigenfit._backend.basis import evaluate
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.threads import serial_blas, spans, thread_fold
from eigenfit._backend.tolerances import KRYLOV_DIRECTION
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.profiles import Profile
from eigenfit._messages import Remedy, warn
from eigenfit._solvers.spectrum import WORKSPACE, Spectrum, require_exact
from eigenfit._sphere.degrees import degree_within
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_TILE = 384
_MAX_BLOCKS = 6  # kept before the search space restarts
_MAX_PRODUCTS = 200
_LEAST_GAP = 1e-3  # closer eigenvalues count as tied


def kernel_product(kernel: Kernel, X: Array, V: Array, resources: Resources) -> Array:
    """Return K(X, X) @ V. Each tile below the diagonal is computed once and used twice."""
    tiles = spans(len(X), min(_TILE, resources.block_rows(_TILE)))
    pairs = [(rows, columns) for i, rows in enumerate(tiles) for columns in tiles[: i + 1]]

    def add_tile(total: Array | None, pair: tuple[slice, slice]) -> Array:
        total, (rows, columns) = np.zeros(V.shape) if total is None else total, pair
        tile = kernel(X[rows], X[columns])
        total[rows] += tile @ V[columns]
        if rows != columns:
            total[columns] += tile.T @ V[rows]
        advance(1)
        return total

    with task("Multiplying by the kernel", len(pairs)) as advance:
        return np.asarray(sum(thread_fold(add_tile, pairs, workers=resources.workers(4 * V.size))))


def is_dense(n: int, rank: int) -> bool:
    """Return whether decomposing the whole matrix is quicker than iterating for this rank."""
    return n < 500 or 10 * _block_width(rank) > n


def _block_width(rank: int) -> int:
    """Return the rank plus some spare vectors, which speed up the iteration."""
    return rank + max(8, rank // 8)


def top_spectrum(
    kernel: Kernel,
    X: Array,
    weights: Array,
    rank: int,
    resources: Resources,
    tolerance: float,
    remedy: Remedy | str,
) -> Spectrum:
    """Return the top eigenpairs of √w K √w, to within `tolerance` radians of their span."""
    (n, d), width = X.shape, _block_width(rank)
    root, total = np.sqrt(weights)[:, None], float(weights.sum())
    floats = (2 * _MAX_BLOCKS + 4) * n * width
    if is_dense(n, rank) and (resources.fits(WORKSPACE * n * n) or 3 * width > n):
        require_exact(resources, n, remedy)
        gram = kernel.gram(X)
        gram *= root
        gram *= root.T
        return Spectrum.of(gram, total).top(rank)
    resources.require(floats, f"Finding {rank:,} eigenvectors on {n:,} rows", remedy)

    def multiply(V: Array) -> Array:
        return np.asarray(root * kernel_product(kernel, X, root * V, resources))

    start = root
    if isinstance(kernel, Profile) and kernel.is_angular and d > 1:  # harmonics nearly span them
        start = root * evaluate(Harmonics(d, degree_within(d, rank)), X).T
    spare = generator(0, "spare vectors").standard_normal((n, width - start.shape[1]))
    # The small products between passes are not worth waking BLAS's threads, which then spin.
    with serial_blas():
        return replace(_iterate(multiply, np.hstack([start, spare]), rank, tolerance), n=total)


def _iterate(
    multiply: Callable[[Array], Array], block: Array, rank: int, tolerance: float
) -> Spectrum:
    """Return the top eigenpairs by block Krylov iteration, starting from `block`.

    Each round grows the search space by the residuals that are still large.
    """
    n, width = block.shape
    space, images, compressed = np.empty((n, 0)), np.empty((n, 0)), np.empty((0, 0))
    with task("Finding eigenvectors", None) as advance:
        for _ in range(_MAX_PRODUCTS):
            block = _orthonormal(block, against=space)
            image = multiply(block)
            space, images = np.hstack([space, block]), np.hstack([images, image])
            compressed = np.pad(compressed, (0, block.shape[1]))
            compressed[len(compressed) - block.shape[1] :] = image.T @ space  # the lower triangle
            ritz = Spectrum.of(compressed, n)
            values, rotation = ritz.eigenvalues[:width], ritz.eigenvectors[:, :width]
            vectors, vector_images = space @ rotation, images @ rotation
            residuals = vector_images - vectors * values
            gaps = np.maximum(values - values[min(rank, len(values) - 1)], _LEAST_GAP * values)
            unsettled = np.linalg.norm(residuals, axis=0) > tolerance * gaps + 100 * ritz.rounding
            advance(1)
            if not unsettled[:rank].any():
                break
            block = residuals[:, unsettled]
            if space.shape[1] + block.shape[1] > min(_MAX_BLOCKS * width, n):
                space, images, compressed = vectors, vector_images, np.diag(values)
        else:
            warn(
                f"The top {rank} eigenvectors did not settle, since their eigenvalues barely "
                "differ from the next.",
                Remedy("choose another {}", "rank"),
                Remedy("use {}", "projection='harmonic'"),
            )
    return Spectrum.from_pairs(values[:rank], vectors[:, :rank], n)


def _orthonormal(block: Array, *, against: Array) -> Array:
    """Return an orthonormal basis for what `block` adds to the span of `against`.

    The second round removes the rounding error of the first.
    """
    block = np.asarray(block / np.maximum(np.linalg.norm(block, axis=0), 1e-300))
    for _ in range(2):
        block = block - against @ (against.T @ block)
        squares, directions = np.linalg.eigh(block.T @ block)
        kept = squares > KRYLOV_DIRECTION * squares[-1]
        block = block @ (directions[:, kept] / np.sqrt(squares[kept]))
    return block
