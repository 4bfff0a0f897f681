"""The paper's network as a PyTorch module, and its projection as a loss for any network."""

import math
from contextlib import nullcontext

from eigenfit._arguments import integer, number
from eigenfit._gdp.network import paired_width
from eigenfit._gdp.projection import Projection

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "eigenfit.torch needs PyTorch. Install it with: pip install 'eigenfit[torch]'", name="torch"
    ) from error

__all__ = ["AugmentedReLU", "ProjectedLoss"]


class AugmentedReLU(torch.nn.Module):
    """Equation 1, which maps unit rows (n, d) to outputs (n,):

        √m f(x) = Σ signs · max(weights·x, 0) + Σ augmented_weights · 1{initial_weights·x ≥ 0}

    Neurons start in pairs with equal weights and opposite signs, so f starts at zero. The weights
    are drawn from PyTorch's generator, on its default device and in its default type.

    Parameters
    ----------
    d : int
        The number of coordinates.
    width : even int
    init_scale : float
        κ, the standard deviation of the initial weights.
    augmented : bool
        Without the augmented feature, `augmented_weights` is unused and stays zero.

    Attributes
    ----------
    weights, augmented_weights : the parameters, (width, d) and (width,)
    initial_weights, signs : the buffers, (width, d) and (width,)
    """

    def __init__(
        self, d: int, width: int, *, init_scale: float = 1.0, augmented: bool = True
    ) -> None:
        super().__init__()
        self.d, self.width, self.augmented = integer("d", d, 1), paired_width(width), augmented
        pairs = number("init_scale", init_scale) * torch.randn(self.width // 2, self.d)
        signs = 2.0 * torch.randint(2, (self.width // 2,)) - 1
        self.register_buffer("initial_weights", pairs.repeat_interleave(2, dim=0))
        self.register_buffer("signs", torch.stack([signs, -signs], dim=1).flatten())
        self.weights = torch.nn.Parameter(self.initial_weights.clone())
        self.augmented_weights = torch.nn.Parameter(torch.zeros(self.width), augmented)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        if X.shape[-1:] != (self.d,):
            raise ValueError(f"X must have the shape (rows, {self.d}); got {tuple(X.shape)}.")
        outputs = torch.relu(X @ self.weights.T) @ self.signs
        if self.augmented:
            active = X @ self.initial_weights.T >= 0
            outputs = outputs + active.to(outputs.dtype) @ self.augmented_weights
        return outputs / math.sqrt(self.width)

    def extra_repr(self) -> str:
        return f"d={self.d}, width={self.width}, augmented={self.augmented}"


class ProjectedLoss(torch.nn.Module):
    """loss(outputs, targets) = uᵀPu / 2n, where u = outputs − targets and P = Q Qᵀ.

    Plain SGD on it is equation 8. It takes all the projection's rows at once, in their order,
    as (n,) or as (n, targets), whose losses are added. It works in float32 at least.

    Parameters
    ----------
    projection : from `spectral_projection`
    precondition : bool
        Use Q diag(1 / eigenvalues) Qᵀ for P. A network whose NTK is the projection's kernel then
        learns every direction at the same rate.
    """

    def __init__(self, projection: Projection, *, precondition: bool = False) -> None:
        super().__init__()
        if not isinstance(projection, Projection):
            raise ValueError(
                "projection must be the result of eigenfit.spectral_projection(X, degree=...); "
                f"got {type(projection).__name__}."
            )
        self.precondition = precondition
        scales = projection.eigenvalues**-0.5 if precondition else 1.0
        # P = factor factorᵀ
        self.register_buffer("factor", torch.tensor(projection.basis * scales))

    def forward(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        n = len(self.factor)
        if outputs.shape[:1] != (n,) or targets.shape[:1] != (n,):
            raise ValueError(
                f"The projection has {n:,} rows, but outputs and targets have the shapes "
                f"{tuple(outputs.shape)} and {tuple(targets.shape)}. Pass all the rows that it was "
                "made from, in their order; for minibatches, make a projection for each."
            )
        if outputs.numel() != targets.numel():
            raise ValueError(
                f"outputs and targets must have as many columns; got the shapes "
                f"{tuple(outputs.shape)} and {tuple(targets.shape)}."
            )
        # Half precision would overflow in the sum, and integers would truncate the factor.
        dtype = torch.promote_types(torch.result_type(outputs, targets), torch.float32)
        # Reshaped, since (n, 1) minus (n,) would broadcast to (n, n).
        residuals = outputs.reshape(n, -1).to(dtype) - targets.reshape(n, -1).to(dtype)
        device = residuals.device.type
        may_autocast = torch.amp.is_autocast_available(device)
        with torch.autocast(device, enabled=False) if may_autocast else nullcontext():
            return (self.factor.to(residuals).T @ residuals).square().sum() / (2 * n)

    def extra_repr(self) -> str:
        rows, rank = self.factor.shape
        return f"rows={rows}, rank={rank}, precondition={self.precondition}"
