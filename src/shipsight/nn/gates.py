"""The first paper's attention gates.

With a gain of 2 and a zeroed last layer, a new gate is exactly the identity, so pretrained features pass unharmed.
"""

import torch
from torch import Tensor, nn

_REDUCTION = 16


class Gate(nn.Module):
    def __init__(self, gain: float, last: nn.Linear | nn.Conv2d) -> None:
        super().__init__()
        self.gain = gain
        for parameter in last.parameters():
            nn.init.zeros_(parameter)

    def logits(self, maps: Tensor) -> Tensor:
        raise NotImplementedError

    def weights(self, maps: Tensor) -> Tensor:
        return self.gain * self.logits(maps).sigmoid()

    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.weights(maps)


class ChannelGate(Gate):
    def __init__(self, channels: int, gain: float = 2) -> None:
        hidden = max(1, channels // _REDUCTION)
        last = nn.Linear(hidden, channels)
        super().__init__(gain, last)
        self.mlp = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), last)

    def logits(self, maps: Tensor) -> Tensor:
        return (self.mlp(maps.amax((2, 3))) + self.mlp(maps.mean((2, 3))))[..., None, None]


class SpatialGate(Gate):
    def __init__(self, summed: bool = False, gain: float = 2) -> None:
        conv = nn.Conv2d(1 if summed else 2, 1, 3, padding=1)
        super().__init__(gain, conv)
        self.conv, self.summed = conv, summed

    def logits(self, maps: Tensor) -> Tensor:
        pooled = torch.stack([maps.amax(1), maps.mean(1)], dim=1)
        return self.conv(pooled.sum(1, keepdim=True) if self.summed else pooled)
