"""Finds the subject of a picture in convolutional feature maps, with a linear read-out."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.core.boxes import centrality
from shipsight.nn.patches import unit_places

_LEAST_WEIGHT = 0.005


class SubjectAttention(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        """It reads an encoder's last two maps, of these widths."""
        super().__init__()
        self.linear = nn.Linear(2 * sum(widths[-2:]) + 1, 1)

    def local_features(self, maps: list[Tensor]) -> Tensor:
        """batch × places × width."""
        fine = maps[-2]
        local = torch.cat([fine, F.interpolate(maps[-1], fine.shape[2:], mode="bilinear")], dim=1).flatten(2).mT
        return torch.cat([local, local.abs(), _prior(fine)[:, None].expand(local.shape[0], -1, -1)], dim=2)

    def forward(self, maps: list[Tensor]) -> Tensor:
        """batch × 1 × height × width."""
        inside = self.linear(self.local_features(maps))[..., 0].clamp(0, 1)
        return (inside.square() * _prior(maps[-2]) + _LEAST_WEIGHT).unflatten(1, (1, *maps[-2].shape[2:]))


def spread_box(attention: Tensor) -> Tensor:
    """The box, in fractions, that an even spread of the same mean and variance would fill."""
    shares, places = F.normalize(attention.flatten(1).square(), p=1), unit_places(attention)
    middle = shares @ places
    half = (3 * (shares @ places.square() - middle.square()).clamp(min=1e-3)).sqrt()
    return torch.cat([middle - half, middle + half], dim=1).clamp(0, 1)


def _prior(maps: Tensor) -> Tensor:
    return centrality(unit_places(maps), torch.sin)
