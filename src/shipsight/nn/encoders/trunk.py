"""A convolutional timm backbone as a source of feature maps."""

from typing import Any

import torch
from timm.models import VGG
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError
from shipsight.nn.encoders.inception import vgg_branch


class Trunk(nn.Module):
    """Gives its last two stages' maps: VGG's conv4_3 and conv5_3, or a ResNet's layer3 and layer4."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.is_vgg = isinstance(backbone, VGG)
        if not self.is_vgg and (hasattr(backbone, "patch_embed") or not hasattr(backbone, "forward_intermediates")):
            raise ShipsightError(
                f"this method needs a convolutional backbone, not {backbone.pretrained_cfg['architecture']}"
            )
        if not self.is_vgg:
            backbone.prune_intermediate_layers(1, prune_norm=True, prune_head=True)
        self.layers: Any = vgg_branch(backbone) if self.is_vgg else backbone
        self.middle_width, self.width = (maps.shape[1] for maps in self.probe((64, 64)))

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        if self.is_vgg:
            middle = self.layers[:-1](batch)
            return middle, self.layers[-1](middle)
        middle, last = self.layers.forward_intermediates(batch, indices=2, intermediates_only=True)
        return middle, last

    @torch.no_grad()
    def probe(self, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """The maps of a blank picture of this width and height, for their shapes."""
        return self.eval()(torch.zeros(1, 3, size[1], size[0]))


def averaged(maps: Tensor) -> Tensor:
    return maps.mean((2, 3))
