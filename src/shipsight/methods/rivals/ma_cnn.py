"""Multi-attention CNN (Zheng et al., 2017): channels that peak together form a part, and each part is classified."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.fitting.gradient.clustering import k_means
from shipsight.fitting.gradient.stages import Batches, Stage, own_stage
from shipsight.fitting.job import Job
from shipsight.fitting.settings import published
from shipsight.methods.gradient import OwnLossConfig, trunk_method
from shipsight.nn.encoders.body import Features, ScoringBody
from shipsight.nn.encoders.trunk import Trunk, averaged
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.patches import unit_places

_PARTS, _DIVERSITY_WEIGHT, _DIVERSITY_MARGIN = 4, 2, 0.02


class MaCnnConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("vgg19.tv_in1k")


def distance_loss(parts: Tensor) -> Tensor:
    """Each of batch × parts × height × width maps should gather around its peak."""
    places, flat = unit_places(parts), parts.flatten(2)
    return (flat * (places - places[flat.argmax(2)][:, :, None]).square().sum(3)).mean()


def diversity_loss(parts: Tensor) -> Tensor:
    """No two should be strong in one place."""
    first, second = parts.topk(2, dim=1).values.split(1, dim=1)
    strongest_other = torch.where(parts == first, second, first)
    return (parts * (strongest_other - _DIVERSITY_MARGIN)).mean()


class MultiAttention(ScoringBody):
    membership: Tensor

    def __init__(self, config: MaCnnConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        channels, hidden = trunk.width, trunk.width // 8
        self.trunk = trunk
        self.groupings = nn.ModuleList(
            nn.Sequential(nn.Linear(channels, hidden), nn.Tanh(), nn.Linear(hidden, channels)) for _ in range(_PARTS)
        )
        # The last is for the whole picture.
        self.classifiers = nn.ModuleList(nn.Linear(channels, classes) for _ in range(_PARTS + 1))
        self.register_buffer("membership", torch.zeros(_PARTS, channels))

    def forward(self, batch: Tensor) -> Features:
        middle, maps = self.trunk(batch)
        parts = self.parts(maps)
        attention = {f"Part {at + 1}": parts[:, at] for at in range(_PARTS)}
        return Features(self.by_part(maps, parts).mean(2), averaged(maps), (maps,), attention, middle=middle)

    def group_logits(self, maps: Tensor) -> Tensor:
        return torch.stack([group(averaged(maps)) for group in self.groupings], dim=1).float()

    def parts(self, maps: Tensor) -> Tensor:
        summed = (self.group_logits(maps).sigmoid() @ maps.float().flatten(2)).float()
        low, high = summed.amin(2, keepdim=True), summed.amax(2, keepdim=True)
        return ((summed - low) / (high - low + 1e-6)).unflatten(2, maps.shape[2:])

    def by_part(self, maps: Tensor, parts: Tensor) -> Tensor:
        """batch × classes × classifiers."""
        weights = parts.flatten(2) / (parts.flatten(2).sum(2, keepdim=True) + 1e-6)
        pooled = [*(weights @ maps.float().flatten(2).mT).unbind(1), averaged(maps)]
        return torch.stack([classify(item) for classify, item in zip(self.classifiers, pooled, strict=True)], dim=2)

    def cluster_channels(self, batches: Batches) -> None:
        peaks = []
        for (batch,), _ in batches:
            _, maps = self.trunk(batch)
            peaks.append(unit_places(maps)[maps.flatten(2).argmax(2)].transpose(0, 1).flatten(1))
        _, groups = k_means(torch.cat(peaks, dim=1), _PARTS)
        self.membership.copy_(F.one_hot(groups, _PARTS).T)

    def membership_loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        logits = self.group_logits(self.trunk(batch)[1])
        return F.binary_cross_entropy_with_logits(logits, self.membership.expand_as(logits))

    def grouping_loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        parts = self.parts(self.trunk(batch)[1])
        return distance_loss(parts) + _DIVERSITY_WEIGHT * diversity_loss(parts)

    def class_loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        _, maps = self.trunk(batch)
        logits = self.by_part(maps, self.parts(maps.detach()))
        return F.cross_entropy(logits, labels[:, None].expand(-1, logits.shape[2]))


def _stages(network: Classifier, config: MaCnnConfig, _: Job) -> list[Stage]:
    body, fresh = network.body, 1 / config.usual_rate()
    classifiers, groupings = [body.trunk, body.classifiers], [body.groupings]
    return [
        own_stage(
            "Clustering channels",
            network,
            config,
            groupings,
            body.membership_loss,
            0.15,
            3 * fresh,
            logits=None,
            initialise=body.cluster_channels,
        ),
        own_stage("Training the parts", network, config, classifiers, body.class_loss, 0.7),
        own_stage("Grouping channels", network, config, groupings, body.grouping_loss, 0.15, fresh / 3),
        own_stage("Training the parts again", network, config, classifiers, body.class_loss, 0.3, 0.3),
    ]


MA_CNN = trunk_method(
    "ma-cnn", "Four parts from clustered channels, each with its own classifier.", MaCnnConfig, MultiAttention, _stages
)
