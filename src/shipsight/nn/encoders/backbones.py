"""timm architectures, built by name without touching the network."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError


def build_backbone(name: str, **options: Any) -> Any:
    """It ends at its pooled features."""
    # `is_model` ignores what follows a dot, and timm would fetch a name with a `source:` prefix.
    if ":" in name or not timm.is_model(name):
        raise ShipsightError(f"'{name}' is not a timm model; names look like resnet50.a1_in1k")
    try:
        if not name.startswith("vgg"):
            return timm.create_model(name, pretrained=False, num_classes=0, **options)
        # Nine tenths of VGG's weights are in dense layers, which fix its input size.
        vgg = timm.create_model(name, pretrained=False, num_classes=0, mlp_ratio=1 / 4096, **options)
    except RuntimeError as error:
        raise ShipsightError(f"'{name}' is not a timm model: {error}") from None
    vgg.pre_logits = nn.Identity()
    return vgg


def pixel_statistics(backbone: Any) -> dict[str, Tensor]:
    """The `mean` and `std` that it was trained with, for planar pixels from 0 to 255."""
    return {name: 255 * torch.tensor(backbone.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std")}
