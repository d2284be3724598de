"""Folds batch norm into the convolution before it, which saves a pass over every map."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class _Scaled(nn.Module):
    scale: Tensor

    def __init__(self, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale.view(-1, 1, 1, 1))

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.scale


@torch.no_grad()
def freeze_batch_norms(module: nn.Module) -> None:
    """The scales stay apart from the weights, so that one learning rate still suits every channel."""
    for parent in list(module.modules()):
        for (_, convolution), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                assert norm.running_mean is not None
                assert norm.running_var is not None
                scale = norm.weight / (norm.running_var + norm.eps).sqrt()
                convolution.bias = nn.Parameter(norm.bias - norm.running_mean * scale)
                parametrize.register_parametrization(convolution, "weight", _Scaled(scale))
                setattr(parent, name, getattr(norm, "act", nn.Identity()))  # timm's norms hold their activation.


def fold_batch_norms(module: nn.Module) -> None:
    """Leaves plain convolutions, for inference."""
    freeze_batch_norms(module)
    for layer in list(module.modules()):
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")
