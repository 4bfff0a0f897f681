"""The network at infinite width, where training is a filter and needs no steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenfit._backend.basis import Basis, combine
from eigenfit._backend.resources import FLOAT_BYTES
from eigenfit._backend.rows import Block
from eigenfit._backend.threads import spans
from eigenfit._gdp.descent import MAX_PLAIN_STEPS, Monitor, Schedule, Trained
from eigenfit._gdp.eigenvectors import kernel_product
from eigenfit._gdp.projection import NTK, Subspace, learnable_directions
from eigenfit._gdp.sphere_data import SphereData, sum_blocks
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._kernels.profiles import PROFILES
from eigenfit._solvers.solution import Expansion
from eigenfit._solvers.spectrum import Spectrum
from eigenfit._types import Array


@dataclass(frozen=True)
class Limit:
    """An infinitely wide network, as coordinates along the eigenvectors of its kernel.

    Each coordinate trains independently of the others, from 0 towards its target.
    """

    eigenvalues: Array
    targets: Array
    basis: Basis
    coefficients: Callable[[Array], Array]  # of the basis, at some coordinates
    loss: Callable[[Array], float]

    def train(self, schedule: Schedule, monitor: Monitor | None) -> Trained:
        """Return the function after the schedule's steps, in closed form."""
        fastest = schedule.speeds(self.eigenvalues).max(initial=0)
        if schedule.rate * fastest >= 2:
            raise schedule.diverged(f"it must stay below {2 / fastest:.3g}")
        n_steps = schedule.n_steps or schedule.steps_to_converge(self.eigenvalues)

        def learned(steps: int) -> Array:
            return np.asarray(self.targets * schedule.share_learned(self.eigenvalues, steps))

        losses = np.array([self.loss(learned(t + 1)) for t in range(min(n_steps, MAX_PLAIN_STEPS))])
        if monitor:
            for t in range(n_steps + 1):
                if monitor(so_far := Trained(self._at(learned(t)), t, losses[:t], is_partial=True)):
                    return so_far
        final = self.targets if schedule.n_steps is None else learned(n_steps)
        return Trained(self._at(final), n_steps, losses)

    def _at(self, coordinates: Array) -> Expansion:
        return Expansion(self.basis, self.coefficients(coordinates)[:, None], np.zeros(1))


def eigenvector_limit(data: SphereData, subspace: Subspace) -> Limit:
    """Return the limit for a subspace Q that is spanned by eigenvectors of the network's kernel.

    The network's outputs at the rows then stay in that span.
    """
    e = np.asarray(subspace.eigenvalues)
    targets, square = _target_sums(data, subspace)

    def loss(c: Array) -> float:
        return max(float(square - 2 * c @ targets + c @ c), 0) / 2

    if isinstance(subspace.basis, KernelColumns):  # landmarks, which stand in for all the rows
        return Limit(e, targets, subspace.basis, subspace.coefficients, loss)
    return _kernel_expansion(data, NTK, subspace, targets, loss)


def compressed_limit(
    data: SphereData, subspace: Subspace, *, augmented: bool, to_convergence: bool
) -> tuple[Limit, Subspace]:
    """Return the limit for any subspace Q, and Q rotated to the eigenvectors of QᵀWKWQ."""
    kernel = NTK if augmented else PROFILES["ntk_unaugmented"]
    compressed, images_gram, images_y = _compress(data, kernel, subspace)
    most = learnable_directions(
        data.d, subspace.rank, augmented=augmented, to_convergence=to_convergence
    )
    subspace = subspace.diagonalising(compressed, most)
    to_outputs = compressed.eigenvectors[:, : subspace.rank] / np.asarray(subspace.eigenvalues)
    outputs_gram, outputs_y = to_outputs.T @ images_gram @ to_outputs, images_y @ to_outputs
    targets, square = _target_sums(data, subspace)

    def loss(c: Array) -> float:
        return max(float(square - 2 * c @ outputs_y + c @ outputs_gram @ c), 0) / 2

    return _kernel_expansion(data, kernel, subspace, targets, loss), subspace


def _target_sums(data: SphereData, subspace: Subspace) -> tuple[Array, float]:
    """Return QᵀWy and yᵀWy."""

    def of_block(block: Block) -> Array:
        y = block.y[:, 0]
        return np.append(subspace.adjoint(y, block), block.weights @ y**2)

    sums = sum_blocks(data.rows, of_block, data.source.resources.block_rows(subspace.basis.size))
    return sums[:-1], float(sums[-1])


def _kernel_expansion(
    data: SphereData,
    kernel: Kernel,
    subspace: Subspace,
    targets: Array,
    loss: Callable[[Array], float],
) -> Limit:
    """Return the limit whose function at the coordinates c is k(·, X) W Q (c / e)."""
    rows, e = data.all_rows, np.asarray(subspace.eigenvalues)
    parts = spans(len(rows.X), data.source.resources.block_rows(subspace.basis.size))

    def coefficients(c: Array) -> Array:
        values = [subspace.apply(c / e, rows.where(part)) for part in parts]
        return np.asarray(rows.weights * np.concatenate(values))

    return Limit(e, targets, KernelColumns(kernel, rows.X), coefficients, loss)


def _compress(
    data: SphereData, kernel: Kernel, subspace: Subspace
) -> tuple[Spectrum, Array, Array]:
    """Return the spectrum of QᵀWA, and AᵀWA and AᵀWy for the loss, where A = KWQ.

    Only one panel of the rows of Q is held at a time.
    """
    resources, rank = data.source.resources, subspace.rank
    panel_rows = min(resources.memory, 10**9) // (FLOAT_BYTES * 8 * subspace.basis.size)
    panels = [data.all_rows.where(part) for part in spans(data.source.count, max(1, panel_rows))]

    def weighted(panel: Block) -> Array:
        return np.asarray(panel.weights[:, None] * subspace.at(panel))

    compressed, images_gram = np.zeros((2, rank, rank))
    images_y = np.zeros(rank)
    for panel in panels:
        WQ = weighted(panel)
        image = kernel_product(kernel, panel.X, WQ, resources)
        for other in panels:
            if other is not panel:
                image += combine(
                    KernelColumns(kernel, other.X), weighted(other), panel.X, resources
                )
        compressed += WQ.T @ image
        images_gram += image.T @ (panel.weights[:, None] * image)
        images_y += (panel.weights * panel.y[:, 0]) @ image
    return Spectrum.of(compressed, 1), images_gram, images_y
