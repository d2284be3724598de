"""The second paper's branches: VGG's five stages, or its first two followed by IncepA, IncepB and IncepC."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

SHARED_STAGES = 2


def vgg_branch(vgg: Any) -> nn.Sequential:
    """Five stages, each starting with the pooling before it. The last pooling is dropped, for a stride of 16."""
    stages: list[list[nn.Module]] = [[]]
    for layer in vgg.features:
        if isinstance(layer, nn.MaxPool2d):
            stages.append([])
        stages[-1].append(layer)
    return nn.Sequential(*(nn.Sequential(*layers) for layers in stages[:-1]))


def inception_branch(vgg: nn.Sequential, stacks: int) -> nn.Sequential:
    modules = [Incep(128, 256, 3, 1), Incep(256, 512, 5, stacks), Incep(512, 512, 7, stacks)]
    return nn.Sequential(*deepcopy(vgg[:SHARED_STAGES]), *(nn.Sequential(nn.MaxPool2d(2), item) for item in modules))


class Incep(nn.Module):
    """A 1×1 path, a pooled path, and a path of `stacks` factorised kernel × kernel convolutions, concatenated."""

    def __init__(self, channels: int, width: int, kernel: int, stacks: int) -> None:
        super().__init__()
        half, quarter = width // 2, width // 4
        factorised = [_convolution(half, half, shape) for _ in range(stacks) for shape in ((1, kernel), (kernel, 1))]
        self.paths = nn.ModuleList(
            [
                _convolution(channels, quarter),
                nn.Sequential(nn.AvgPool2d(3, 1, 1), _convolution(channels, quarter)),
                nn.Sequential(_convolution(channels, half), *factorised),
            ]
        )

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([path(maps) for path in self.paths], dim=1)


def _convolution(channels: int, width: int, shape: tuple[int, int] = (1, 1)) -> nn.Sequential:
    conv = nn.Conv2d(channels, width, shape, padding=(shape[0] // 2, shape[1] // 2), bias=False)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True))
