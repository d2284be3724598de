"""The first paper (Guo et al., 2020): a ResNet with channel and spatial gates, frozen early blocks and N-pair loss."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from timm.models import ResNet
from torch import nn

from shipsight.core.errors import ShipsightError
from shipsight.fitting.gradient.stages import Stage, classifier_stage, tuning_stage
from shipsight.fitting.job import Job
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import GradientConfig, published, usual_size
from shipsight.methods.gradient import gradient_method
from shipsight.nn.encoders.gated_resnet import GatedResNet
from shipsight.nn.gates import ChannelGate, SpatialGate
from shipsight.nn.heads import LossName
from shipsight.nn.networks.classifier import Classifier

_BLOCKS, _CELL = 5, 32


class AttentionConfig(GradientConfig):
    PAPER: ClassVar[dict[str, Any]] = published("resnet50.tv_in1k")
    # Crops magnify. With smaller views, vessels look about as large in training as they will afterwards.
    USUAL: ClassVar[dict[str, Any]] = {"view_share": 0.8, "schedule": "trapezoid", "label_smoothing": 0.1}
    BACKBONES: ClassVar[str] = "^(wide_|se)?resne"

    backbone: str = "resnet50.a1_in1k"
    loss: LossName = "n-pair"
    frozen_blocks: int = Field(default_factory=lambda given: 3 if given.get("pretrained") else 0, ge=0, le=_BLOCKS)
    attention: Literal["both", "channel", "spatial", "none"] = "both"
    layout: Literal["streams", "trunk"] = "streams"
    gates_after: Literal["block", "unit"] = "block"
    spatial_join: Literal["concat", "sum"] = "concat"
    gate_gain: float = Field(2, gt=0)
    view_share: float = Field(1, ge=0.25, le=1)  # of each side of `size`, for the views that it is tuned on

    def fitted_to(self, job: Job) -> Self:
        size = self.size or usual_size(job, round(224 / self.view_share), _CELL)
        return super().fitted_to(job).model_copy(update={"size": size})

    def view(self) -> tuple[int, int] | None:
        assert self.size
        width, height = (_CELL * max(1, round(side * self.view_share / _CELL)) for side in self.size)
        return (width, height) if self.view_share < 1 else None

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
    return [replace(tuning_stage(network, config, [network.body.get_submodule("streams")]), view=config.view())]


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
