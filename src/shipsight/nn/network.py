"""What every method's network takes and returns."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shipsight.core.images import WORKING_SIDE


class Output(NamedTuple):
    scores: Tensor  # batch × classes, uncalibrated
    embedding: Tensor  # batch × width; what novelty is measured in
    box: Tensor | None = None  # batch × 4, in fractions of the picture


class Inspection(NamedTuple):
    """One picture's output, with maps that each cover the whole picture."""

    output: Output
    evidence: Tensor | None  # for the likeliest class; None where the network can't say
    attention: dict[str, Tensor]
    channel_weights: dict[str, Tensor]


class Network(nn.Module):
    """Takes whole pictures (each height × width × 3, uint8, any size), so preprocessing exports with it."""

    mean: Tensor
    std: Tensor
    working_side: int = WORKING_SIDE
    gist: slice = slice(None)  # the part of the embedding that best tells a vessel from anything else
    # Below this cosine with the training photos' mean gist, a distant picture is of something else altogether.
    unrelated_cosine: float = 1

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))

    def normalise(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std

    def forward(self, images: list[Tensor]) -> Output:
        raise NotImplementedError

    def inspect(self, image: Tensor) -> Inspection:
        return Inspection(self([image]), None, {}, {})

    def use_precision(self, dtype: torch.dtype) -> None:
        """Sets the type of the heavy arithmetic. The weights' values stay the same."""
        raise NotImplementedError


def lead_of_best(scores: Tensor) -> Tensor:
    """How far one picture's likeliest class is ahead of the average, which is what an evidence map explains."""
    return scores.max() - scores.mean()


def softened(evidence: Tensor, cells: float = 0.65) -> Tensor:
    """A map's positive part, blurred: one cell's value is noisy, and its neighbours saw the same things."""
    down, across = (torch.arange(side, device=evidence.device) / cells for side in evidence.shape)
    down, across = ((-(places[:, None] - places).square() / 2).exp() for places in (down, across))
    return down @ evidence.float().clamp(min=0) @ across


def cast_matrices(module: nn.Module, dtype: torch.dtype) -> None:
    """Casts the layers that do the heavy arithmetic once, which autocast would do on every call."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.to(dtype)


def mixed_precision(device: torch.device, dtype: torch.dtype) -> AbstractContextManager:
    return torch.autocast(device.type, dtype) if dtype == torch.bfloat16 else nullcontext()


def full_precision(tensor: Tensor) -> torch.autocast:
    return torch.autocast(tensor.device.type, enabled=False)
