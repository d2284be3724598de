"""Trilinear attention sampling (Zheng et al., 2019): resamples a picture densely where attention is."""

from copy import deepcopy
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from shipsight.fitting.gradient.stages import Stage, own_stage
from shipsight.fitting.job import Job
from shipsight.fitting.settings import published
from shipsight.methods.gradient import OwnLossConfig, trunk_method
from shipsight.nn.encoders.body import Features, ScoringBody
from shipsight.nn.encoders.trunk import Trunk, averaged
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.patches import centres, resample
from shipsight.nn.precision import full_precision

_SHARPNESS, _TEMPERATURE = 7, 10
_EVEN_SHARE = 0.4  # of the samples, spread evenly so that no part of the picture vanishes


class TasnConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("resnet50.tv_in1k")

    view_scale: float = Field(1, ge=0.25, le=1)  # of the resampled views, beside `size`


def trilinear(maps: Tensor) -> Tensor:
    """Each channel's map becomes a mixture of the channels that are strong where it is."""
    with full_precision(maps):
        flat = maps.detach().float().flatten(2)
        return (((_SHARPNESS * flat).softmax(2) @ flat.mT).softmax(2) @ flat).view_as(maps)


def sample_places(profile: Tensor, count: int) -> Tensor:
    """The inverse of each profile's cumulative distribution at even steps, from -1 to 1."""
    profile = profile.clamp(min=0) + 1e-9
    density = (1 - _EVEN_SHARE) * profile / profile.sum(1, keepdim=True) + _EVEN_SHARE / profile.shape[1]
    before = density.cumsum(1) - density
    steps = (centres(count, profile.device)[:, None] + 1) / 2
    return 2 * ((steps - before[:, None]) / density[:, None]).clamp(0, 1).mean(2) - 1


def attended(batch: Tensor, attention: Tensor, width: int, height: int) -> Tensor:
    return resample(batch, sample_places(attention.amax(1), width), sample_places(attention.amax(2), height))


class TrilinearSampling(ScoringBody):
    resamples_input = True

    def __init__(self, config: TasnConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        assert config.size
        self.view = round(config.view_scale * config.size[0]), round(config.view_scale * config.size[1])
        self.watcher, self.trunk = deepcopy(trunk), trunk
        self.watcher_head, self.structure_head, self.detail_head = (nn.Linear(trunk.width, classes) for _ in range(3))

    def forward(self, batch: Tensor) -> Features:
        middle, maps = self.watcher(batch)
        structure = trilinear(maps).mean(1)
        vector = averaged(self.trunk(attended(batch, structure, *self.view))[1])
        return Features(
            self.structure_head(vector), vector, attention={"Trilinear attention": structure}, middle=middle
        )

    def loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        _, maps = self.watcher(batch)
        attention = trilinear(maps)
        one_channel = attention[torch.arange(len(batch)), torch.randint(attention.shape[1], (len(batch),))]
        views = torch.cat([attended(batch, item, *self.view) for item in (attention.mean(1), one_channel)])
        structure, detail = averaged(self.trunk(views)[1]).chunk(2)
        logits = [self.watcher_head(averaged(maps)), self.structure_head(structure), self.detail_head(detail)]
        taught = (logits[2].detach().float() / _TEMPERATURE).softmax(1)
        distillation = F.cross_entropy(logits[1] / _TEMPERATURE, taught)
        return torch.stack([F.cross_entropy(item, labels) for item in logits]).sum() + distillation


def _stages(network: Classifier, config: TasnConfig, _: Job) -> list[Stage]:
    return [own_stage("Fine-tuning", network, config, [network.body], network.body.loss)]


TASN = trunk_method(
    "tasn",
    "Trilinear attention resamples the picture, and details are distilled into it.",
    TasnConfig,
    TrilinearSampling,
    _stages,
)
