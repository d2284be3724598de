"""A ResNet whose upper blocks run as one or more gated streams on a shared, frozen base."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from shipsight.nn.encoders.body import Body, Features
from shipsight.nn.gates import ChannelGate, Gate

# Makes one stream's gates for a number of channels.
Gating = Callable[[int], list[nn.Module]]


class GatedResNet(Body):
    def __init__(self, resnet: Any, frozen: int, gatings: Sequence[Gating], every_unit: bool) -> None:
        super().__init__()
        stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
        blocks = [stem, resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
        channels = [stage["num_chs"] for stage in resnet.feature_info]

        def stream(gating: Gating) -> nn.Sequential:
            layers: list[nn.Module] = []
            for depth in range(frozen, len(blocks)):
                block = deepcopy(blocks[depth])
                for units in list(block) if every_unit and depth else [block]:
                    layers += [units, *(gating(channels[depth]) if depth else [])]
            return nn.Sequential(*layers)

        # Gates in the base would change what it computes, so it has none, and every stream can share it.
        self.base = nn.Sequential(*blocks[:frozen])
        self.streams = nn.ModuleList(map(stream, gatings if frozen < len(blocks) else gatings[:1]))
        self.width = resnet.num_features * len(self.streams)
        self.middle_width, self._contour_width = channels[-2], channels[1]

    def forward(self, batch: Tensor) -> Features:
        shared, ends, attention, by_width = batch, [], {}, {}
        for block in self.base:
            shared = block(shared)
            by_width[shared.shape[1]] = shared
        for stream in self.streams:
            maps = shared
            for layer in stream.children():
                if not isinstance(layer, Gate):
                    maps = layer(maps)
                    by_width[maps.shape[1]] = maps
                    continue
                weights = layer.weights(maps)
                maps, where = maps * weights, f"{maps.shape[1]} channels"
                if isinstance(layer, ChannelGate):
                    attention[f"Channel attention, {where}"] = weights.flatten(1)
                    attention[f"After channel attention, {where}"] = maps.detach().mean(1)
                else:
                    attention[f"Spatial attention, {where}"] = weights[:, 0]
            ends.append(maps)
        # The first paper shows the shallowest residual block's response beside its attention.
        if self._contour_width in by_width and not self.streams.training:
            attention = {"Contours": by_width[self._contour_width].detach().mean(1)} | attention
        vector = torch.cat([maps.mean((2, 3)) for maps in ends], dim=1)
        return Features(vector, vector, tuple(ends), attention, middle=by_width[self.middle_width])
