"""The first paper (Guo et al., 2020): a ResNet with channel and spatial gates, frozen early blocks and N-pair loss."""

from functools import partial
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from timm.models import ResNet
from torch import nn

from shipsight.core.errors import ShipsightError
from shipsight.fitting.gradient.stages import Stage, classifier_stage, tuning_stage
from shipsight.fitting.job import Job
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import GradientConfig, published
from shipsight.methods.gradient import gradient_method
from shipsight.nn.encoders.gated_resnet import GatedResNet
from shipsight.nn.gates import ChannelGate, SpatialGate
from shipsight.nn.heads import LossName
from shipsight.nn.networks.classifier import Classifier

_BLOCKS = 5


class AttentionConfig(GradientConfig):
    PAPER: ClassVar[dict[str, Any]] = published("resnet50.tv_in1k")
    BACKBONES: ClassVar[str] = "^(wide_|se)?resne"

    backbone: str = "resnet50.a1_in1k"
    loss: LossName = "n-pair"
    frozen_blocks: int = Field(default_factory=lambda given: 3 if given.get("pretrained") else 0, ge=0, le=_BLOCKS)
    attention: Literal["both", "channel", "spatial", "none"] = "both"
    layout: Literal["streams", "trunk"] = "streams"
    gates_after: Literal["block", "unit"] = "block"
    spatial_join: Literal["concat", "sum"] = "concat"
    gate_gain: float = Field(2, gt=0)

    @model_validator(mode="after")
    def _nothing_random_is_frozen(self) -> Self:
        if self.frozen_blocks and not self.pretrained:
            raise ValueError("blocks can't be frozen without pretrained weights")
        return self


class ChannelConfig(AttentionConfig):
    attention: Literal["channel"] = "channel"


class SpatialConfig(AttentionConfig):
    attention: Literal["spatial"] = "spatial"


def _body(config: AttentionConfig, resnet: Any, classes: int, _: Weights) -> GatedResNet:
    if not isinstance(resnet, ResNet):
        raise ShipsightError(f"the attention methods need a ResNet backbone, not {config.backbone}")

    def gates(kinds: list[str], channels: int) -> list[nn.Module]:
        summed, gain = config.spatial_join == "sum", config.gate_gain
        made = {"channel": lambda: ChannelGate(channels, gain), "spatial": lambda: SpatialGate(summed, gain)}
        return [made[kind]() for kind in kinds if kind != "none"]

    kinds = {"both": ["channel", "spatial"], "none": ["none", "none"]}.get(config.attention, [config.attention])
    streams = [[kind] for kind in kinds] if config.layout == "streams" else [kinds]
    gatings = [partial(gates, stream) for stream in streams]
    return GatedResNet(resnet, config.frozen_blocks, gatings, config.gates_after == "unit")


def _stages(network: Classifier, config: AttentionConfig, _: Job) -> list[Stage]:
    assert config.learning_rate
    if config.frozen_blocks == _BLOCKS:
        return [classifier_stage(network, config, config.learning_rate, config.epochs, config.steps)]
    return [tuning_stage(network, config, [network.body.get_submodule("streams")])]


MULTI_ATTENTION, CA_RES, SA_RES = (
    gradient_method(name, summary, config, _body, _stages)
    for name, summary, config in [
        (
            "multi-attention",
            "First paper: ResNet-50 with channel and spatial attention, and N-pair loss.",
            AttentionConfig,
        ),
        ("ca-res", "Its ablation with channel attention only.", ChannelConfig),
        ("sa-res", "Its ablation with spatial attention only.", SpatialConfig),
    ]
)
