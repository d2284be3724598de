"""Second-order pooling of local features."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.precision import full_precision


def matrix_root(matrices: Tensor, steps: int = 6) -> Tensor:
    """The square root of symmetric positive matrices scaled to unit trace, by Newton-Schulz iteration."""
    identity = torch.eye(matrices.shape[-1], device=matrices.device, dtype=matrices.dtype)
    root = matrices / (matrices * identity).sum((-2, -1), keepdim=True).clamp(min=1e-12)
    inverse_root = identity
    for _ in range(steps):
        step = 1.5 * identity - 0.5 * inverse_root @ root
        root, inverse_root = root @ step, step @ inverse_root
    return root


class CovariancePooling(nn.Module):
    """For each tap: project on principal axes, take the weighted covariance, its root, and its upper triangle."""

    axes: Tensor
    upper: Tensor

    def __init__(self, taps: int, width: int, axes: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(taps, width, axes))
        row, column = torch.triu_indices(axes, axes)
        self.register_buffer("upper", row * axes + column, persistent=False)
        self.out_features = taps * len(self.upper)

    def forward(self, tokens: Tensor, weights: Tensor) -> Tensor:
        """tokens: batch × taps × count × width; weights: batch × count, summing to 1. Each tap's part has length 1."""
        weights = weights[:, None, :, None]
        projected = tokens @ self.axes
        projected = projected - (weights * projected).sum(2, keepdim=True)
        covariance = (weights * projected).mT @ projected
        return F.normalize(matrix_root(covariance).flatten(2).index_select(2, self.upper), dim=2).flatten(1)

    def fit(self, photos: list[Tensor], whitening: float) -> None:
        """Finds the axes from each photo's tokens (taps × count × width), with no use of labels."""
        self.fit_to(self.moments(photos) / len(photos), whitening)

    def moments(self, photos: list[Tensor]) -> Tensor:
        """taps × (1 + width) × width: the tokens' mean above their second moment, summed over the photos."""
        taps, width, _ = self.axes.shape
        total = torch.zeros(taps, 1 + width, width, dtype=torch.float64)
        for stored in photos:
            tokens = stored.float()
            total[:, :1] += tokens.mean(1, keepdim=True)
            total[:, 1:] += tokens.mT @ tokens / tokens.shape[1]
        return total

    def fit_to(self, moments: Tensor, whitening: float) -> None:
        mean, moment = moments[:, :1], moments[:, 1:]
        values, vectors = torch.linalg.eigh(moment - mean.mT @ mean)
        kept = slice(-self.axes.shape[-1], None)
        self.axes.copy_(vectors[..., kept] / values[:, None, kept].clamp(min=1e-6) ** whitening)


class TokenPooling(nn.Module):
    """One transformer's features: its patches' covariance, and its summary if that is given a weight."""

    scale: Tensor

    def __init__(self, taps: int, width: int, axes: int, summary_weight: float = 0) -> None:
        super().__init__()
        self.covariance, self.summary_weight = CovariancePooling(taps, width, axes), summary_weight
        self.out_features = self.covariance.out_features + (width if summary_weight else 0)
        self.register_buffer("scale", torch.ones(()))  # beside other encoders' features

    def forward(self, tokens: Tensor, weights: Tensor, summary: Tensor) -> Tensor:
        parts = [self.covariance(tokens.float(), weights)]
        if self.summary_weight:
            parts.append(self.summary_weight * summary)
        return self.scale * torch.cat(parts, dim=1)


def bilinear_pool(first: Tensor, second: Tensor) -> Tensor:
    """The mean outer product of two batch × channels × height × width maps, with signed root and L2 norm."""
    # Sums of products overflow half precision.
    with full_precision(first):
        first, second = first.float().flatten(2), second.float().flatten(2)
        return rooted((first @ second.mT).flatten(1) / first.shape[2])


def rooted(vectors: Tensor) -> Tensor:
    """The signed square root, at unit length."""
    # A plain root has infinite slope at the exact zeros that ReLU gives.
    return F.normalize(vectors * (vectors.abs() + 1e-6).rsqrt(), dim=1)
