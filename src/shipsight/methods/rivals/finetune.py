"""The control: any timm backbone, plainly tuned."""

from typing import Any, ClassVar

import torch
from timm.models import ResNet
from torch import Tensor

from shipsight.core.errors import ShipsightError, first_line
from shipsight.fitting.gradient.stages import tuning_stage
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import AnyBackboneConfig, published
from shipsight.methods.gradient import gradient_method
from shipsight.nn.encoders.body import Body, Features


class FinetuneConfig(AnyBackboneConfig):
    """The shared settings, and no more. A checkpoint is named after its method's own class."""

    PAPER: ClassVar[dict[str, Any]] = published("resnet50.tv_in1k")


class Plain(Body):
    def __init__(self, config: FinetuneConfig, backbone: Any, classes: int, _: Weights) -> None:
        super().__init__()
        assert config.size
        width, height = config.size
        self.backbone = backbone
        self.middle_width = self.backbone.layer4[0].conv1.in_channels if isinstance(backbone, ResNet) else 0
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
        if self.middle_width:
            maps, (middle, _) = self.backbone.forward_intermediates(batch, indices=2)
        else:
            maps, middle = self.backbone.forward_features(batch), None
        vector = self.backbone.forward_head(maps)
        convolutional = maps.ndim == 4 and not hasattr(self.backbone, "patch_embed")
        return Features(vector, vector, (maps,) if convolutional else (), middle=middle)


FINETUNE = gradient_method(
    "finetune",
    "Any timm backbone, plainly tuned. The control in comparisons.",
    FinetuneConfig,
    Plain,
    lambda network, config, job: [tuning_stage(network, config, [network.body])],
)
