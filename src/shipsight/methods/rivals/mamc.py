"""Multi-attention multi-class constraint (Sun et al., 2018): two excitations, pulled apart by an N-pair loss."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.fitting.gradient.stages import Stage, own_stage
from shipsight.fitting.job import Job
from shipsight.fitting.settings import published
from shipsight.methods.gradient import OwnLossConfig, trunk_method
from shipsight.nn.encoders.body import Body, Features
from shipsight.nn.encoders.trunk import Trunk, averaged
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.precision import full_precision

_BRANCHES, _WIDTH, _REDUCTION, _CONSTRAINT_WEIGHT = 2, 1024, 16, 0.5


class MamcConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("resnet101.tv_in1k")


class OneSqueezeMultiExcitation(Body):
    width = _BRANCHES * _WIDTH

    def __init__(self, config: MamcConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        channels, hidden = trunk.width, trunk.width // _REDUCTION
        self.trunk = trunk
        self.excitations = nn.ModuleList(
            nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels), nn.Sigmoid())
            for _ in range(_BRANCHES)
        )
        self.projections = nn.ModuleList(nn.Linear(channels, _WIDTH) for _ in range(_BRANCHES))

    def forward(self, batch: Tensor) -> Features:
        middle, maps = self.trunk(batch)
        squeezed = averaged(maps)
        gates = [excite(squeezed) for excite in self.excitations]
        vector = torch.cat([project(gate * squeezed) for project, gate in zip(self.projections, gates, strict=True)], 1)
        attention = {f"Excitation {at}": (gate[..., None, None] * maps).mean(1) for at, gate in enumerate(gates, 1)}
        return Features(vector, squeezed, (maps,), attention, middle=middle)


def relations(labels: Tensor, branches: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Masks over pairs of features, photo by photo: same attention and class, same attention only, same class only,
    and neither."""
    index = torch.arange(len(labels) * branches, device=labels.device)
    attention, label = index % branches, labels[index // branches]
    same_attention, same_class = attention[:, None] == attention, label[:, None] == label
    return (
        same_attention & same_class & (index[:, None] != index),
        same_attention & ~same_class,
        ~same_attention & same_class,
        ~same_attention & ~same_class,
    )


def constraint_loss(features: Tensor, labels: Tensor) -> Tensor:
    """`features` are batch × branches × width."""
    with full_precision(features):
        unit = F.normalize(features.float().flatten(0, 1), dim=1)
        similarity = unit @ unit.T
        both, attention_only, class_only, neither = relations(labels, features.shape[1])

        def term(positives: Tensor, negatives: Tensor) -> Tensor:
            rivals = (similarity.exp() * negatives).sum(1, keepdim=True)
            return (torch.log1p(rivals * (-similarity).exp()) * positives).sum(1)

        return (
            term(both, attention_only | class_only | neither)
            + term(attention_only, neither)
            + term(class_only, neither)
        ).mean()


def _stages(network: Classifier, config: MamcConfig, _: Job) -> list[Stage]:
    def loss(batch: Tensor, labels: Tensor) -> Tensor:
        vector = network.body(batch).vector
        constraint = constraint_loss(vector.unflatten(1, (_BRANCHES, -1)), labels)
        return F.cross_entropy(network.head(vector), labels) + _CONSTRAINT_WEIGHT * constraint

    return [own_stage("Fine-tuning", network, config, [network.body, network.head], loss, pairs=True)]


MAMC = trunk_method(
    "mamc",
    "Two channel excitations under a multi-attention multi-class constraint.",
    MamcConfig,
    OneSqueezeMultiExcitation,
    _stages,
)
