"""A dense detector: a MobileNetV4 and a small feature pyramid, whose every cell gives one score and one box."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.encoders.backbones import pixel_statistics
from shipsight.nn.folding import freeze_batch_norms

STRIDE, COARSEST_STRIDE = 8, 32
_WIDTH = 64
_FIRST_SCORE, _FIRST_REACH = 0.01, 3.3  # The reach is in cells.


class Cells(NamedTuple):
    logits: Tensor  # batch × cells: of the overlap that the cell's box has with a target
    boxes: Tensor  # batch × cells × 4, in pixels
    centres: Tensor  # cells × 2


def widened(boxes: Tensor) -> Tensor:
    """For measuring overlap. One pixel's error would otherwise halve a speck's."""
    return boxes + boxes.new_tensor([-2, -2, 2, 2])


def _layer(width: int, kernel: int, *after: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(width, _WIDTH, kernel, 1, kernel // 2, bias=False), nn.BatchNorm2d(_WIDTH), *after)


class DenseDetector(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        for name, values in pixel_statistics(backbone).items():
            self.register_buffer(name, values)
        blocks = backbone.blocks
        self.stages = nn.ModuleList([nn.Sequential(backbone.conv_stem, backbone.bn1, *blocks[:2]), *blocks[2:4]])
        freeze_batch_norms(self.stages)
        self.laterals = nn.ModuleList(_layer(info["num_chs"], 1) for info in backbone.feature_info[-3:-1])
        self.laterals.append(_layer(blocks[3][-1].pw_proj.conv.out_channels, 1))
        self.mixers = nn.ModuleList(_layer(_WIDTH, 3, nn.ReLU(inplace=True)) for _ in self.stages)
        self.head = nn.Conv2d(_WIDTH, 5, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias = nn.Parameter(torch.tensor([math.log(_FIRST_SCORE), *[math.log(_FIRST_REACH)] * 4]))
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Cells:
        """batch × 3 × height × width, from 0 to 255, with sides in multiples of the coarsest stride."""
        maps = [(pixels.contiguous(memory_format=torch.channels_last) - self.mean) / self.std]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        merged = self.mixers[-1](self.laterals[-1](maps[-1]))
        for level in (1, 0):
            above = F.interpolate(merged, scale_factor=2, mode="bilinear")
            merged = self.mixers[level](self.laterals[level](maps[level + 1]) + above)
        outputs = self.head(merged).flatten(2).mT
        y, x = torch.meshgrid(*(torch.arange(side, device=pixels.device) for side in merged.shape[2:]), indexing="ij")
        centres = STRIDE * (torch.stack([x, y], dim=2).flatten(0, 1) + 0.5)
        # An edge may lie a cell to the wrong side, as a speck may hold no cell's centre.
        reach = STRIDE * (outputs[..., 1:].clamp(max=5).exp() - 1)
        return Cells(outputs[..., 0], torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=2), centres)
