"""What every method's network takes and returns."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from shipsight.core.images import WORKING_SIDE


class Output(NamedTuple):
    scores: Tensor  # batch × classes, uncalibrated
    embedding: Tensor  # batch × width; what novelty is measured in
    box: Tensor | None = None  # batch × 4, in fractions of the picture


class Network(nn.Module):
    """Takes whole pictures (each height × width × 3, uint8, any size), so preprocessing exports with it."""

    mean: Tensor
    std: Tensor
    working_side: int = WORKING_SIDE
    gist: slice = slice(None)  # the part of the embedding that best tells a vessel from anything else

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))

    def normalise(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std

    def forward(self, images: list[Tensor]) -> Output:
        raise NotImplementedError

    def use_precision(self, dtype: torch.dtype) -> None:
        """Sets the type of the heavy arithmetic. The weights' values stay the same."""
        raise NotImplementedError


def cast_matrices(module: nn.Module, dtype: torch.dtype) -> None:
    """Casts the layers that do the heavy arithmetic once, which autocast would do on every call."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.to(dtype)


def mixed_precision(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
