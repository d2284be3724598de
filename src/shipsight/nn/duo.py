"""The zoom network with SigLIP 2 as a second backbone, and the class names as a prior."""

from typing import Any

import torch
from torch import Tensor

from shipsight.nn.locate import opened_out
from shipsight.nn.network import Output
from shipsight.nn.patches import cells_of, mirrored, planar
from shipsight.nn.pooling import CovariancePooling
from shipsight.nn.siglip import LOGIT_SCALE, ImageTower
from shipsight.nn.zoom import Sighting, ZoomNetwork, taps_of

_MARGIN = 0.15  # SigLIP does better with some water around the box.
_PRIOR_SHARPNESS = LOGIT_SCALE / 2


class DuoNetwork(ZoomNetwork):
    balance: Tensor
    names: Tensor
    trust: Tensor

    def __init__(self, vit: Any, siglip: Any, classes: int, glance_tokens: int, zoom_tokens: int, axes: int) -> None:
        pooling = CovariancePooling(len(taps_of(siglip)), siglip.embed_dim, axes)
        super().__init__(vit, classes, glance_tokens, zoom_tokens, axes, pooling.out_features)
        self.tower, self.tower_pooling = ImageTower(siglip, taps_of(siglip)), pooling
        self.register_buffer("balance", torch.ones(()))  # gives both backbones' features the same variance
        self.register_buffer("names", torch.zeros(classes, siglip.embed_dim))
        self.register_buffer("trust", torch.zeros(()))  # in the names

    @property
    def poolings(self) -> list[CovariancePooling]:
        return [self.pooling, self.tower_pooling]

    def use_precision(self, dtype: torch.dtype) -> None:
        super().use_precision(dtype)
        self.tower.use_precision(dtype)

    def sight(self, images: list[Tensor]) -> list[Sighting]:
        (first,), pictures = super().sight(images), list(map(planar, images))
        whole = torch.tensor([0.0, 0.0, 1.0, 1.0], device=self.mean.device).expand(len(images), 4)
        zoomed = opened_out(first.box, whole)
        margin = _MARGIN * (zoomed[:, 2:] - zoomed[:, :2])
        wide = (zoomed + torch.cat([-margin, margin], dim=1)).clamp(0, 1)
        embed = self.tower.vit.patch_embed
        grid = torch.tensor(embed.grid_size, device=self.mean.device)
        cells = cells_of(grid[0], grid[1], embed.num_patches).expand(len(images), -1, -1)
        views = self.tower(pictures, whole), self.tower(pictures, wide, mirror=True)
        return [first, Sighting.of(*views, (cells, mirrored(cells)), first.box, wide)]

    def describe(self, sightings: list[Sighting]) -> Tensor:
        second = self.tower_pooling(sightings[1].tokens.float(), sightings[1].weights)
        return torch.cat([super().describe(sightings), self.balance * second], dim=1)

    def by_name(self, summaries: Tensor) -> Tensor:
        """How likely each class is, going by its name alone."""
        return (_PRIOR_SHARPNESS * summaries @ self.names.T).softmax(1)

    def conclude(self, sightings: list[Sighting]) -> Output:
        output = super().conclude(sightings)
        return output._replace(scores=output.scores + self.trust * self.by_name(sightings[1].summary))
