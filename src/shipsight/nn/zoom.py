"""Glance at the whole picture, zoom in on what draws attention, and pool both views."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.locate import attention_box, centrality, opened_out
from shipsight.nn.network import Network, Output
from shipsight.nn.patches import cells_of, cut, grid_for, mirrored
from shipsight.nn.pooling import CovariancePooling
from shipsight.nn.vit import PatchTransformer, View

# Beside the three pooled parts, which each have length 1.
_SUMMARY_WEIGHT = 0.6


class Sighting(NamedTuple):
    """All that the frozen backbone makes of a picture. It doesn't depend on the training set, so it can be cached."""

    tokens: Tensor  # batch × taps × patches of both views × width
    weights: Tensor  # batch × patches of both views
    summary: Tensor  # batch × width
    box: Tensor  # batch × 4


class ZoomNetwork(Network):
    def __init__(self, vit: Any, classes: int, glance_tokens: int, zoom_tokens: int, axes: int) -> None:
        super().__init__(vit.pretrained_cfg["mean"], vit.pretrained_cfg["std"])
        self.glance_tokens, self.zoom_tokens = glance_tokens, zoom_tokens
        taps = tuple(len(vit.blocks) - back for back in (4, 2, 0))
        self.backbone = PatchTransformer(vit, taps)
        # Rounded once, so that a model holds the same values whichever precision a machine runs it in.
        self.backbone.use_precision(torch.bfloat16)
        self.pooling = CovariancePooling(len(taps), vit.embed_dim, axes)
        self.classifier = nn.Linear(self.pooling.out_features + vit.embed_dim, classes)
        self.gist = slice(self.pooling.out_features, None)

    def use_precision(self, dtype: torch.dtype) -> None:
        self.backbone.use_precision(dtype)

    def forward(self, images: list[Tensor]) -> Output:
        sighting = self.sight(images)
        features = self.describe(sighting)
        return Output(self.classifier(features), features, sighting.box)

    def sight(self, images: list[Tensor]) -> Sighting:
        pictures = [image.permute(2, 0, 1).contiguous().float() for image in images]
        whole = torch.tensor([0.0, 0.0, 1.0, 1.0], device=self.mean.device).expand(len(images), 4)
        glance, cells, grids = self._look(pictures, whole, self.glance_tokens, mirror=False)
        prior = centrality(cells)
        boxes = torch.stack([attention_box(glance.attention[at], prior[at], *grid) for at, grid in enumerate(grids)])
        # The zoom is mirrored: the pair then sees both headings, and it still adds something when the box is the frame.
        zoom, _, _ = self._look(pictures, opened_out(boxes, whole), self.zoom_tokens, mirror=True)
        return Sighting(
            tokens=torch.cat([glance.tokens, zoom.tokens], dim=2),
            weights=torch.cat([F.normalize(glance.attention * prior, p=1), zoom.attention], dim=1) / 2,
            summary=F.normalize(glance.summary + zoom.summary, dim=1),
            box=boxes,
        )

    def describe(self, sighting: Sighting) -> Tensor:
        pooled = self.pooling(sighting.tokens.float(), sighting.weights)
        return torch.cat([pooled, _SUMMARY_WEIGHT * sighting.summary], dim=1)

    def _look(
        self, pictures: list[Tensor], boxes: Tensor, count: int, mirror: bool
    ) -> tuple[View, Tensor, list[tuple[Tensor, Tensor]]]:
        patches, cells, grids, side = [], [], [], self.backbone.patch_side
        for index, picture in enumerate(pictures):
            size = torch.stack([picture.new_full((), picture.shape[axis]) for axis in (2, 1)])
            corner, extent = boxes[index, :2] * size, (boxes[index, 2:] - boxes[index, :2]) * size
            grids.append(grid_for(extent[0] / extent[1], count))
            cells.append(cells_of(*grids[-1], count))
            patches.append(cut(picture, corner.repeat(2) + cells[-1] * extent.repeat(2), side, side))
        seen, places = self.normalise(torch.stack(patches)), torch.stack(cells)
        view = self.backbone(seen.flip(-1), mirrored(places)) if mirror else self.backbone(seen, places)
        return view, places, grids
