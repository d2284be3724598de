"""The default method in miniature: one pass of a MobileNet, pooled by covariance where a linear read-out points."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.encoders.mobilenet import MobileNetEncoder
from shipsight.nn.encoders.trunk import averaged
from shipsight.nn.networks.base import Inspection, Network, Output
from shipsight.nn.patches import planar
from shipsight.nn.pooling import CovariancePooling
from shipsight.nn.saliency import contributions, softened
from shipsight.nn.subject import SubjectAttention, spread_box

_EMBEDDING_WIDTH = 1200


class MobileNetwork(Network):
    generic_weight: Tensor
    unrelated_cosine = 0.45

    def __init__(self, backbone: Any, classes: int, size: tuple[int, int], axes: int) -> None:
        super().__init__(backbone)
        self.size, self.working_side = size, max(size)
        self.encoder = MobileNetEncoder(backbone)
        widths = self.encoder.widths
        self.attention = SubjectAttention(widths)
        poolings = [CovariancePooling(1, width, min(axes, width)) for width in widths]
        self.poolings: Any = nn.ModuleList(poolings)
        self.classifier = nn.Linear(sum(pooling.out_features for pooling in poolings), classes)
        self.generic = slice(-widths[-1], None)
        self.register_buffer("generic_weight", torch.ones(()))

    def forward(self, images: list[Tensor]) -> Output:
        maps = self.encode(torch.stack([self.resize(image) for image in images]))
        return self.classify(maps, self.attention(maps))

    def resize(self, image: Tensor) -> Tensor:
        return F.interpolate(planar(image)[None], self.size[::-1], mode="bilinear", antialias=True)[0]

    def encode(self, pixels: Tensor) -> list[Tensor]:
        return self.encoder(self.normalise(pixels))

    def pool(self, maps: list[Tensor], attention: Tensor) -> Tensor:
        weights = [F.interpolate(attention, scale_factor=2), attention, attention, F.avg_pool2d(attention, 2)]
        parts = zip(self.poolings, maps, weights, strict=True)
        return torch.cat(
            [pool(tokens_of(item), F.normalize(weight.flatten(1), p=1)) for pool, item, weight in parts], dim=1
        )

    def classify(self, maps: list[Tensor], attention: Tensor) -> Output:
        features = self.pool(maps, attention)
        # An even sample of the features keeps the file small. Covariances tell one vessel from another, but not a
        # vessel from a car, so the last stage's mean follows.
        sample = features[:, :: max(1, features.shape[1] // _EMBEDDING_WIDTH)]
        embedding = torch.cat([sample, self.generic_weight * averaged(maps[-1])], dim=1)
        return Output(self.classifier(features), embedding, spread_box(attention))

    def inspect(self, image: Tensor, label: int | None = None) -> Inspection:
        maps = self.encode(self.resize(image)[None])
        attention = self.attention(maps)
        with torch.enable_grad():
            output = self.classify(maps, attention.requires_grad_())
        (saliency,) = contributions(output.logits, [attention], label)
        return Inspection(output, softened(saliency[0, 0]), {"Attention": attention[0, 0]}, {})


def tokens_of(maps: Tensor) -> Tensor:
    return maps.flatten(2).mT[:, None]
