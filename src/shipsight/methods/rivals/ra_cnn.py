"""Recurrent attention CNN (Fu et al., 2017): three networks, each shown a learned zoom of the one before."""

import math
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple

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

_SCALES, _RANKING_MARGIN, _MASK_SHARPNESS = 3, 0.05, 10
# A square is its centre and half-side, in a picture that runs from -1 to 1 both ways.
_LEAST_HALF, _FIRST_HALF, _MOST_HALF = 1 / 3, 0.6, 0.9
_CHANNEL_GROUPS, _FUSED_LENGTH = 16, 10


class RaCnnConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("vgg19.tv_in1k")

    view_scale: float = Field(1, ge=0.25, le=1)  # of the zoomed views, beside `size`


class Proposal(nn.Module):
    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.groups = math.gcd(like.shape[1], _CHANNEL_GROUPS)
        self.layers = nn.Sequential(nn.Linear(self.groups * like[0, 0].numel(), 128), nn.Tanh(), nn.Linear(128, 3))

    def forward(self, maps: Tensor) -> Tensor:
        coarse = maps.float().unflatten(1, (self.groups, -1)).mean(2).flatten(1)
        raw = self.layers(F.layer_norm(coarse, coarse.shape[1:])).float().sigmoid()
        half = _LEAST_HALF + (_MOST_HALF - _LEAST_HALF) * raw[:, 2:]
        return torch.cat([(1 - half) * (2 * raw[:, :2] - 1), half], dim=1)


def zoomed(batch: Tensor, squares: Tensor, width: int, height: int) -> Tensor:
    """Masks each square with a soft boxcar and enlarges it. Sampling keeps the gradient that slicing would cut."""
    x, y, half = squares.split(1, dim=1)

    def boxcar(middle: Tensor, length: int) -> Tensor:
        offset, sharpness = centres(length, batch.device) - middle, _MASK_SHARPNESS * length / 2
        return (sharpness * (offset + half)).sigmoid() - (sharpness * (offset - half)).sigmoid()

    mask = boxcar(y, batch.shape[2])[:, None, :, None] * boxcar(x, batch.shape[3])[:, None, None, :]
    return resample(batch * mask, x + half * centres(width, batch.device), y + half * centres(height, batch.device))


def strongest_square(maps: Tensor) -> Tensor:
    rows, columns = (max(1, round(_FIRST_HALF * side)) for side in maps.shape[2:])
    response = F.avg_pool2d(maps.float().abs().mean(1), (rows, columns), 1)
    place = response.flatten(1).argmax(1)
    x = (2 * (place % response.shape[2]) + columns) / maps.shape[3] - 1
    y = (2 * (place // response.shape[2]) + rows) / maps.shape[2] - 1
    return torch.stack([x, y, torch.full_like(x, _FIRST_HALF)], dim=1)


def ranking_loss(logits: list[Tensor], labels: Tensor) -> Tensor:
    """Each scale should be surer of the true class than the one before."""
    true = torch.cat([item.float().softmax(1).gather(1, labels[:, None]) for item in logits], dim=1)
    return (_RANKING_MARGIN - true.diff(dim=1)).clamp(min=0).sum(1).mean()


class Pass(NamedTuple):
    maps: list[Tensor]
    squares: list[Tensor]
    middle: Tensor  # of the first scale


class RecurrentAttention(ScoringBody):
    resamples_input = True

    def __init__(self, config: RaCnnConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        assert config.size
        self.view = round(config.view_scale * config.size[0]), round(config.view_scale * config.size[1])
        self.trunks = nn.ModuleList(deepcopy(trunk) for _ in range(_SCALES))
        self.proposals = nn.ModuleList(Proposal(trunk.probe(size)[1]) for size in (config.size, self.view))
        self.classifiers = nn.ModuleList(nn.Linear(trunk.width, classes) for _ in range(_SCALES))
        self.fused = nn.Linear(_SCALES * trunk.width, classes)

    def forward(self, batch: Tensor) -> Features:
        scales = self.recur(batch)
        centre, half = (scales.squares[0][:, :2] + 1) / 2, scales.squares[0][:, 2:] / 2
        joined = _joined(scales.maps)
        box = torch.cat([centre - half, centre + half], dim=1)
        return Features(self.fused(joined), joined, box=box, middle=scales.middle)

    def recur(self, batch: Tensor) -> Pass:
        middle, maps = self.trunks[0](batch)
        scales = Pass([maps], [], middle)
        for propose, trunk in zip(self.proposals, self.trunks[1:], strict=True):
            scales.squares.append(propose(scales.maps[-1].detach()))
            batch = zoomed(batch, scales.squares[-1], *self.view)
            scales.maps.append(trunk(batch)[1])
        return scales

    def by_scale(self, maps: list[Tensor]) -> list[Tensor]:
        return [classify(averaged(item)) for classify, item in zip(self.classifiers, maps, strict=True)]

    def class_loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        maps = self.recur(batch).maps
        return torch.stack(
            [F.cross_entropy(item, labels) for item in [*self.by_scale(maps), self.fused(_joined(maps))]]
        ).sum()

    def response_loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        maps, squares, _ = self.recur(batch)
        return F.mse_loss(torch.cat(squares), torch.cat([strongest_square(item) for item in maps[:-1]]))

    def rank_loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        return ranking_loss(self.by_scale(self.recur(batch).maps), labels)


def _joined(maps: list[Tensor]) -> Tensor:
    return _FUSED_LENGTH * torch.cat([F.normalize(averaged(item).float(), dim=1) for item in maps], dim=1)


def _stages(network: Classifier, config: RaCnnConfig, _: Job) -> list[Stage]:
    body, fresh = network.body, 1 / config.usual_rate()
    classifiers, proposals = [body.trunks, body.classifiers, body.fused], [body.proposals]
    return [
        own_stage("Aiming the proposals", network, config, proposals, body.response_loss, 0.15, fresh, logits=None),
        own_stage("Training the three scales", network, config, classifiers, body.class_loss, 0.7),
        own_stage("Ranking the scales", network, config, proposals, body.rank_loss, 0.15, fresh / 10),
        own_stage("Training the scales again", network, config, classifiers, body.class_loss, 0.3, 0.3),
    ]


RA_CNN = trunk_method(
    "ra-cnn",
    "Three scales, each a learned zoom of the last, under a ranking loss.",
    RaCnnConfig,
    RecurrentAttention,
    _stages,
)
