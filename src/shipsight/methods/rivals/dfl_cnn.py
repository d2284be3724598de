"""Discriminative filter learning (Wang et al., 2018): a bank of 1×1 filters, each a detector of one class's patches."""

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

_FILTERS_PER_CLASS, _PATCHES_PER_PHOTO = 10, 4
_STREAM_WEIGHTS = (1, 1, 0.1)


class DflConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("resnet50.tv_in1k")


class FilterBank(ScoringBody):
    def __init__(self, config: DflConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        self.trunk, self.classes = trunk, classes
        self.whole = nn.Linear(trunk.width, classes)
        self.filters = nn.Conv2d(trunk.middle_width, _FILTERS_PER_CLASS * classes, 1)
        self.patches = nn.Linear(_FILTERS_PER_CLASS * classes, classes)

    def forward(self, batch: Tensor) -> Features:
        middle, last = self.trunk(batch)
        streams = self.streams(middle, last)
        logits = torch.stack([weight * item for weight, item in zip(_STREAM_WEIGHTS, streams, strict=True)]).sum(0)
        return Features(
            logits, averaged(last), attention={"Strongest patch filter": self.filters(middle).amax(1)}, middle=middle
        )

    def streams(self, middle: Tensor, last: Tensor) -> list[Tensor]:
        """The whole picture's logits, the patches' and the side branch's, which ties each filter to its class."""
        responses = self.filters(middle).amax((2, 3))
        return [self.whole(averaged(last)), self.patches(responses), responses.unflatten(1, (self.classes, -1)).mean(2)]

    def loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        streams = self.streams(*self.trunk(batch))
        return torch.stack(
            [weight * F.cross_entropy(item, labels) for weight, item in zip(_STREAM_WEIGHTS, streams, strict=True)]
        ).sum()

    def initialise(self, batches: Batches) -> None:
        """Each class's filters start as k-means centres of its strongest local features, whitened and normalised."""
        found = [(_strongest_patches(self.trunk(batch)[0]).cpu(), labels.cpu()) for (batch,), labels in batches]
        patches, labels = (torch.cat(parts) for parts in zip(*found, strict=True))
        mean, spread = patches.mean((0, 1)), patches.std((0, 1))
        spread = spread + spread.mean() / 10
        for label in labels.unique().tolist():
            centres, _ = k_means((patches[labels == label].flatten(0, 1) - mean) / spread, _FILTERS_PER_CLASS)
            # The whitening is folded into the filter, at a scale that gives responses of a few units.
            weight = F.normalize(centres, dim=1) / spread * 4 / len(mean) ** 0.5
            own = slice(label * _FILTERS_PER_CLASS, (label + 1) * _FILTERS_PER_CLASS)
            self.filters.weight[own].copy_(weight[..., None, None])
            self.get_parameter("filters.bias")[own].copy_(-weight @ mean)


def _strongest_patches(maps: Tensor) -> Tensor:
    """batch × patches × channels. Only local peaks count, so that the patches don't overlap."""
    norms = maps.float().norm(dim=1, keepdim=True)
    peaks = (norms * (norms == F.max_pool2d(norms, 3, 1, 1))).flatten(1)
    places = peaks.topk(min(_PATCHES_PER_PHOTO, peaks.shape[1])).indices
    return maps.float().flatten(2).mT.take_along_dim(places[..., None], dim=1)


def _stages(network: Classifier, config: DflConfig, _: Job) -> list[Stage]:
    body = network.body
    return [own_stage("Fine-tuning", network, config, [body], body.loss, initialise=body.initialise)]


DFL_CNN = trunk_method(
    "dfl-cnn", "A global stream beside a bank of class-specific patch detectors.", DflConfig, FilterBank, _stages
)
