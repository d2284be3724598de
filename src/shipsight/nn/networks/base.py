"""What every method's network takes and returns."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from shipsight.core.images import WORKING_SIDE
from shipsight.nn.encoders.backbones import pixel_statistics


class Output(NamedTuple):
    logits: Tensor  # batch × classes, uncalibrated
    embedding: Tensor  # batch × width; what novelty is measured in
    box: Tensor | None = None  # batch × 4, in fractions of the picture


class Inspection(NamedTuple):
    """One picture's output, with maps that each cover the whole picture."""

    output: Output
    saliency: Tensor | None  # for the class asked about, or the likeliest; None where the network can't say
    attention: dict[str, Tensor]
    channel_weights: dict[str, Tensor]


class Network(nn.Module):
    """Takes whole pictures (each height × width × 3, uint8, any size), so preprocessing exports with it."""

    mean: Tensor
    std: Tensor
    working_side: int = WORKING_SIDE
    # The generic features: the part of the embedding that best tells a vessel from anything else.
    generic: slice = slice(None)
    # Below this cosine with the training photos' mean generic features, a distant picture is of something else.
    unrelated_cosine: float = 1

    def __init__(self, backbone: Any) -> None:
        """`backbone` is the timm model whose pixel statistics the network uses."""
        super().__init__()
        for name, values in pixel_statistics(backbone).items():
            self.register_buffer(name, values)

    def normalise(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std

    def forward(self, images: list[Tensor]) -> Output:
        raise NotImplementedError

    def inspect(self, image: Tensor, label: int | None = None) -> Inspection:
        return Inspection(self([image]), None, {}, {})
