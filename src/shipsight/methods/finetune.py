"""The control: any timm backbone, plainly tuned."""

from typing import Any

import torch
from torch import Tensor

from shipsight.core.errors import ShipsightError, first_line
from shipsight.methods.gradient import gradient_method
from shipsight.nn.backbones import build_backbone
from shipsight.nn.classifier import Body, Features
from shipsight.training.pretrained import Weights
from shipsight.training.settings import GradientConfig
from shipsight.training.stages import tuning_stage


class FinetuneConfig(GradientConfig):
    backbone: str = "resnet50.a1_in1k"

    def usual_rate(self) -> float:
        # Without batch norm to absorb it, a ResNet's rate wrecks pretrained features in a few steps.
        with torch.device("meta"):
            layers = build_backbone(self.backbone).modules()
        return 1 if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in layers) else 0.05


class Plain(Body):
    def __init__(self, config: FinetuneConfig, backbone: Any, _: Weights) -> None:
        super().__init__()
        assert config.size
        width, height = config.size
        self.backbone = backbone
        try:
            if hasattr(backbone, "set_input_size"):
                backbone.set_input_size(img_size=(height, width))
            with torch.no_grad():
                self.width = backbone.eval()(torch.zeros(1, 3, height, width)).shape[1]
        except (AssertionError, RuntimeError) as error:
            own = "x".join(map(str, backbone.pretrained_cfg["input_size"][:0:-1]))
            raise ShipsightError(
                f"{config.backbone} can't take {width}x{height} ({first_line(error)}); try --size {own}"
            ) from None

    def forward(self, batch: Tensor) -> Features:
        vector = self.backbone(batch)
        return Features(vector, vector)


FINETUNE = gradient_method(
    "finetune",
    "Any timm backbone, plainly tuned. The control in comparisons.",
    FinetuneConfig,
    lambda config: build_backbone(config.backbone),
    Plain,
    lambda network, config, job: [tuning_stage(network, config, [network.body])],
)
