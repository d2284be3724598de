"""Fully convolutional attention (Liu et al., 2016): where to look is a policy, learnt by REINFORCE."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.fitting.gradient.stages import Stage, own_stage
from shipsight.fitting.job import Job
from shipsight.fitting.settings import published
from shipsight.methods.gradient import OwnLossConfig, trunk_method
from shipsight.nn.encoders.body import Features, ScoringBody
from shipsight.nn.encoders.trunk import Trunk, averaged
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.patches import unit_places

# In pixels: the published 4 and 8 cells. As shares of a small input, each would shrink to one noisy cell.
_REGION_SIDES = (64, 128)
_POLICY_WIDTH = 64


class FcanConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("vgg16.tv_in1k")


def rewards(logits: Tensor, labels: Tensor) -> Tensor:
    """batch × glimpses, from batch × classes × steps logits whose first step is the whole picture.

    A glimpse earns 1 if the running mean is right and, after the first, has a lower loss than before.
    """
    steps = torch.arange(1, logits.shape[2] + 1, device=logits.device)
    running = (logits.detach().float().cumsum(2) / steps)[..., 1:]
    losses = F.cross_entropy(running, labels[:, None].expand(-1, running.shape[2]), reduction="none")
    improved = F.pad(losses.diff(dim=1) < 0, (1, 0), value=True)
    return ((running.argmax(1) == labels[:, None]) & improved).float()


def policy_loss(log_policies: Tensor, places: Tensor, earned: Tensor) -> Tensor:
    return -(earned * log_policies.gather(2, places[..., None])[..., 0]).sum(1).mean()


class Glimpses(ScoringBody):
    def __init__(self, config: FcanConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        assert config.size
        self.trunk, self.size = trunk, config.size
        self.policies = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(trunk.width, _POLICY_WIDTH, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(_POLICY_WIDTH, 1, 3, padding=1),
            )
            for _ in _REGION_SIDES
        )
        self.classifiers = nn.ModuleList(nn.Linear(trunk.width, classes) for _ in range(1 + len(_REGION_SIDES)))

    def forward(self, batch: Tensor) -> Features:
        middle, maps = self.trunk(batch)
        log_policies = self.log_policies(maps)
        attention = {
            f"Glimpse {at}": item.exp().unflatten(1, maps.shape[2:])
            for at, item in enumerate(log_policies.unbind(1), 1)
        }
        return Features(
            self.by_step(maps, log_policies.argmax(2)).mean(2), averaged(maps), attention=attention, middle=middle
        )

    def log_policies(self, maps: Tensor) -> Tensor:
        """batch × glimpses × places. Detached, as the policy's noisy gradient would otherwise swamp the features."""
        return torch.cat([policy(maps.detach()) for policy in self.policies], dim=1).flatten(2).float().log_softmax(2)

    def by_step(self, maps: Tensor, places: Tensor) -> Tensor:
        grid, pooled = unit_places(maps) * torch.tensor(self.size, device=maps.device), [averaged(maps)]
        for at, side in enumerate(_REGION_SIDES):
            inside = ((grid - grid[places[:, at]][:, None]).abs().amax(2) <= side / 2 + 0.5).float()
            pooled.append((maps.flatten(2) * inside[:, None]).sum(2) / inside.sum(1, keepdim=True))
        return torch.stack([classify(item) for classify, item in zip(self.classifiers, pooled, strict=True)], dim=2)

    def loss(self, batch: Tensor, labels: Tensor) -> Tensor:
        _, maps = self.trunk(batch)
        log_policies = self.log_policies(maps)
        places = torch.distributions.Categorical(logits=log_policies, validate_args=False).sample()
        logits = self.by_step(maps, places)
        by_class = logits.shape[2] * F.cross_entropy(logits, labels[:, None].expand(-1, logits.shape[2]))
        return by_class + policy_loss(log_policies, places, rewards(logits, labels))


def _stages(network: Classifier, config: FcanConfig, _: Job) -> list[Stage]:
    return [own_stage("Fine-tuning", network, config, [network.body], network.body.loss)]


FCAN = trunk_method("fcan", "Two glimpses whose places are learnt by reinforcement.", FcanConfig, Glimpses, _stages)
