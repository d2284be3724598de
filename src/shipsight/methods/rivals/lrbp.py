"""Low-rank bilinear pooling (Kong and Fowlkes, 2017): scores the bilinear matrix without ever forming it."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from shipsight.fitting.gradient.stages import Batches, Stage, own_stage
from shipsight.fitting.job import Job
from shipsight.fitting.settings import published
from shipsight.methods.gradient import OwnLossConfig, trunk_method
from shipsight.nn.encoders.body import Features, ScoringBody
from shipsight.nn.encoders.trunk import Trunk, averaged
from shipsight.nn.losses import hinge_loss
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.pooling import rooted
from shipsight.nn.precision import full_precision

_PROJECTED, _HALF_RANK, _NORM, _DECAY = 100, 4, 10, 1e-4


class LrbpConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("vgg16.tv_in1k")


class LowRankClassifier(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.projection = nn.Parameter(torch.eye(channels)[:, :_PROJECTED].clone())
        # Each class's positive and negative factor, side by side.
        self.factors = nn.Parameter(0.01 * torch.randn(classes, self.projection.shape[1], 2 * _HALF_RANK))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, maps: Tensor) -> Tensor:
        with full_precision(maps):
            projected = self.projection.T @ normalised(maps)
            energy = torch.einsum("kpr,bpl->bkrl", self.factors, projected).square().sum(3)
            return energy[..., :_HALF_RANK].sum(2) - energy[..., _HALF_RANK:].sum(2) + self.bias

    def loss(self, maps: Tensor, labels: Tensor) -> Tensor:
        with full_precision(maps):
            plus, minus = self.factors.chunk(2, dim=2)
            # ‖UUᵀ‖ equals ‖UᵀU‖, which is the smaller matrix.
            size = sum((a.mT @ b).square().sum() for a, b in [(plus, plus), (minus, minus), (plus, minus)])
            return hinge_loss(self(maps), labels) + _DECAY * size

    def initialise(self, batches: Batches) -> None:
        """The projection starts as the leading eigenvectors of the features' Gram matrix."""
        local = (normalised(maps) for (maps,), _ in batches)
        gram = sum(torch.einsum("bcl,bdl->cd", part, part).cpu().double() for part in local)
        self.projection.copy_(torch.linalg.eigh(gram).eigenvectors[:, -self.projection.shape[1] :])


def normalised(maps: Tensor) -> Tensor:
    return _NORM * rooted(maps.float().flatten(1)).unflatten(1, (maps.shape[1], -1))


class LowRankBilinear(ScoringBody):
    def __init__(self, config: LrbpConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        self.trunk, self.classifier = trunk, LowRankClassifier(trunk.width, classes)

    def forward(self, batch: Tensor) -> Features:
        middle, maps = self.trunk(batch)
        return Features(self.classifier(maps), averaged(maps), (maps,), middle=middle)


def _stages(network: Classifier, config: LrbpConfig, _: Job) -> list[Stage]:
    trunk, classifier = network.body.trunk, network.body.classifier
    return [
        own_stage(
            "Training the classifier",
            network,
            config,
            [classifier],
            classifier.loss,
            length=2,
            rate=2 / config.usual_rate(),
            logits=lambda inputs: classifier(*inputs),
            encode=lambda batch: trunk(batch)[1:],
            initialise=classifier.initialise,
        ),
        own_stage(
            "Fine-tuning",
            network,
            config,
            [network.body],
            lambda batch, labels: classifier.loss(trunk(batch)[1], labels),
        ),
    ]


LRBP = trunk_method("lrbp", "Low-rank bilinear pooling, under a hinge loss.", LrbpConfig, LowRankBilinear, _stages)
