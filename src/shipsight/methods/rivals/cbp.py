"""Compact bilinear pooling (Gao et al., 2016): a random projection whose dot products estimate the bilinear ones."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from shipsight.fitting.gradient.stages import Stage, classifier_stage, tuning_stage
from shipsight.fitting.job import Job
from shipsight.fitting.settings import ConvolutionalConfig, published
from shipsight.methods.gradient import trunk_method
from shipsight.nn.encoders.body import Body, Features
from shipsight.nn.encoders.trunk import Trunk, averaged
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.pooling import rooted
from shipsight.nn.precision import full_precision

# The pooled vector has length 1, so its classifier needs a far higher rate than the backbone.
_CLASSIFIER_RATE, _CLASSIFIER_EPOCHS = {"adam": 0.03, "sgd": 1.0}, 30


class CbpConfig(ConvolutionalConfig):
    PAPER: ClassVar[dict[str, Any]] = published("vgg16.tv_in1k")

    projection: Literal["tensor-sketch", "random-maclaurin"] = "tensor-sketch"
    dimensions: int = Field(8192, ge=16, le=65536, multiple_of=2)


def _signs(*shape: int) -> Tensor:
    return (2 * torch.randint(2, shape) - 1).to(torch.int8)


class RandomMaclaurin(nn.Module):
    signs: Tensor

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("signs", _signs(2, channels, dimensions))

    def forward(self, local: Tensor) -> Tensor:
        """batch × positions × channels in, the mean projection out."""
        first, second = self.signs.to(local.dtype)
        return ((local @ first) * (local @ second)).mean(1) / first.shape[1] ** 0.5


class TensorSketch(nn.Module):
    signs: Tensor
    buckets: Tensor

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__()
        self.dimensions = dimensions
        self.register_buffer("signs", _signs(2, channels))
        self.register_buffer("buckets", torch.randint(dimensions, (2, channels)))

    def forward(self, local: Tensor) -> Tensor:
        """The circular convolution of two count sketches, averaged over positions while it is still a spectrum."""
        empty = local.new_zeros(*local.shape[:2], self.dimensions)
        first, second = (
            torch.fft.rfft(empty.scatter_add(2, self.buckets[at].expand_as(local), local * self.signs[at]))
            for at in (0, 1)
        )
        spectrum = torch.view_as_complex(torch.view_as_real(first * second).mean(1))
        return torch.fft.irfft(spectrum, self.dimensions)


class CompactBilinear(Body):
    def __init__(self, config: CbpConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        kind = TensorSketch if config.projection == "tensor-sketch" else RandomMaclaurin
        self.trunk, self.projection, self.width = trunk, kind(trunk.width, config.dimensions), config.dimensions

    def forward(self, batch: Tensor) -> Features:
        middle, maps = self.trunk(batch)
        with full_precision(maps):
            return Features(rooted(self.projection(maps.float().flatten(2).mT)), averaged(maps), (maps,), middle=middle)


def _stages(network: Classifier, config: CbpConfig, _: Job) -> list[Stage]:
    return [
        classifier_stage(network, config, _CLASSIFIER_RATE[config.optimizer], _CLASSIFIER_EPOCHS),
        tuning_stage(network, config, [network.body]),
    ]


CBP = trunk_method(
    "cbp", "Compact bilinear pooling, by Tensor Sketch or Random Maclaurin.", CbpConfig, CompactBilinear, _stages
)
