"""The feature maps of a frozen MobileNetV3. It is small enough to stay in float32."""

from typing import Any

import torch
from torch import Tensor, nn

from shipsight.nn.encoders.base import Encoder

_TAPS = (2, 3, 4, 5)  # with strides of 8, 16, 16 and 32


class MobileNetEncoder(Encoder):
    def __init__(self, backbone: Any) -> None:
        super().__init__()
        stem = nn.Sequential(backbone.conv_stem, backbone.bn1)
        self.stages = nn.ModuleList([stem, *backbone.blocks[: _TAPS[-1] + 1]])
        self.to(memory_format=torch.channels_last).eval()
        with torch.no_grad():
            self.widths = [maps.shape[1] for maps in self(torch.zeros(1, 3, 64, 64))]

    def forward(self, batch: Tensor) -> list[Tensor]:
        maps = [batch.contiguous(memory_format=torch.channels_last)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-len(_TAPS) :]
