"""The default method in miniature: one pass of a MobileNet, pooled by covariance where a linear read-out points."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.network import Inspection, Network, Output, lead_of_best, softened
from shipsight.nn.patches import planar, unit_places
from shipsight.nn.pooling import CovariancePooling
from shipsight.nn.trunk import averaged

_TAPS = (2, 3, 4, 5)  # with strides of 8, 16, 16 and 32
_LEAST_WEIGHT = 0.005
_EMBEDDING_WIDTH = 1200


class MobileNetwork(Network):
    gist_weight: Tensor
    unrelated_cosine = 0.45

    def __init__(self, backbone: Any, classes: int, size: tuple[int, int], axes: int) -> None:
        super().__init__(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        self.size, self.working_side = size, max(size)
        self.body = nn.ModuleList([nn.Sequential(backbone.conv_stem, backbone.bn1), *backbone.blocks[: _TAPS[-1] + 1]])
        self.body.to(memory_format=torch.channels_last).eval()
        with torch.no_grad():
            maps = self.look(torch.zeros(1, 3, 64, 64))
        poolings = [CovariancePooling(1, item.shape[1], min(axes, item.shape[1])) for item in maps]
        self.poolings: Any = nn.ModuleList(poolings)
        self.subject = nn.Linear(self.clues(maps).shape[2], 1)
        self.classifier = nn.Linear(sum(pooling.out_features for pooling in poolings), classes)
        self.gist_width = maps[-1].shape[1]
        self.gist = slice(-self.gist_width, None)
        self.register_buffer("gist_weight", torch.ones(()))

    def use_precision(self, dtype: torch.dtype) -> None:
        """It is small enough to stay in float32."""

    def forward(self, images: list[Tensor]) -> Output:
        maps = self.look(torch.stack([self.resize(image) for image in images]))
        return self.conclude(maps, self.attend(maps))

    def resize(self, image: Tensor) -> Tensor:
        return F.interpolate(planar(image)[None], self.size[::-1], mode="bilinear", antialias=True)[0]

    def look(self, pixels: Tensor) -> list[Tensor]:
        maps = [self.normalise(pixels).contiguous(memory_format=torch.channels_last)]
        for stage in self.body:
            maps.append(stage(maps[-1]))
        return maps[-len(_TAPS) :]

    def clues(self, maps: list[Tensor]) -> Tensor:
        """batch × places × width: what the read-out sees of each place."""
        fine = maps[-2]
        local = torch.cat([fine, F.interpolate(maps[-1], fine.shape[2:], mode="bilinear")], dim=1).flatten(2).mT
        return torch.cat([local, local.abs(), _centrality(fine)[:, None].expand(local.shape[0], -1, -1)], dim=2)

    def attend(self, maps: list[Tensor]) -> Tensor:
        """batch × 1 × height × width."""
        inside = self.subject(self.clues(maps))[..., 0].clamp(0, 1)
        return (inside.square() * _centrality(maps[-2]) + _LEAST_WEIGHT).unflatten(1, (1, *maps[-2].shape[2:]))

    def describe(self, maps: list[Tensor], attention: Tensor) -> Tensor:
        weights = [F.interpolate(attention, scale_factor=2), attention, attention, F.avg_pool2d(attention, 2)]
        parts = zip(self.poolings, maps, weights, strict=True)
        return torch.cat(
            [pool(tokens_of(item), F.normalize(weight.flatten(1), p=1)) for pool, item, weight in parts], dim=1
        )

    def embed(self, features: Tensor, maps: list[Tensor]) -> Tensor:
        """An even sample of the features, which keeps the file small, and then the gist: the last stage's mean.

        Covariances tell one vessel from another, but not a vessel from a car.
        """
        sample = features[:, :: max(1, features.shape[1] // _EMBEDDING_WIDTH)]
        return torch.cat([sample, self.gist_weight * averaged(maps[-1])], dim=1)

    def conclude(self, maps: list[Tensor], attention: Tensor) -> Output:
        features = self.describe(maps, attention)
        # The box that an even spread of the same mean and variance would fill.
        shares, places = F.normalize(attention.flatten(1).square(), p=1), unit_places(attention)
        middle = shares @ places
        half = (3 * (shares @ places.square() - middle.square()).clamp(min=1e-3)).sqrt()
        return Output(
            self.classifier(features),
            self.embed(features, maps),
            torch.cat([middle - half, middle + half], dim=1).clamp(0, 1),
        )

    def inspect(self, image: Tensor) -> Inspection:
        maps = self.look(self.resize(image)[None])
        attention = self.attend(maps)
        with torch.enable_grad():
            output = self.conclude(maps, attention.requires_grad_())
            (slope,) = torch.autograd.grad(lead_of_best(output.scores), attention)
        return Inspection(output, softened((attention * slope)[0, 0]), {"Attention": attention[0, 0]}, {})


def tokens_of(maps: Tensor) -> Tensor:
    return maps.flatten(2).mT[:, None]


def _centrality(maps: Tensor) -> Tensor:
    return (torch.pi * unit_places(maps)).sin().prod(1)
