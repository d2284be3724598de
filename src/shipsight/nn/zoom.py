"""Glance at the whole picture, zoom in on what draws attention, and pool both views."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.locate import attention_box, centrality, opened_out
from shipsight.nn.network import Inspection, Network, Output, lead_of_best, softened
from shipsight.nn.patches import cells_of, cut, grid_for, mirrored, paint, planar, size_of
from shipsight.nn.pooling import CovariancePooling
from shipsight.nn.vit import PatchTransformer, View

# Beside the three pooled parts, which each have length 1.
_SUMMARY_WEIGHT = 0.6
_MAP_CELLS, _MAP_BLUR, _PEAK_RANK = 2000, 1.3, 6


class Sighting(NamedTuple):
    """All that a frozen backbone makes of a picture. It doesn't depend on the training set, so it can be cached."""

    tokens: Tensor  # batch × taps × patches of both views × width
    weights: Tensor  # batch × patches of both views
    cells: Tensor  # batch × patches of both views × 4: where each lies, in fractions of the picture
    summary: Tensor  # batch × width
    box: Tensor  # batch × 4

    @classmethod
    def of(cls, glance: View, zoom: View, cells: tuple[Tensor, Tensor], box: Tensor, zoomed: Tensor) -> "Sighting":
        """`cells` are in fractions of each view, and `zoomed` is the part of the picture that the zoom shows."""
        corner, extent = zoomed[:, None, :2].repeat(1, 1, 2), (zoomed[:, 2:] - zoomed[:, :2])[:, None].repeat(1, 1, 2)
        return cls(
            tokens=torch.cat([glance.tokens, zoom.tokens], dim=2),
            weights=torch.cat([F.normalize(glance.attention * centrality(cells[0]), p=1), zoom.attention], dim=1) / 2,
            cells=torch.cat([cells[0], corner + cells[1] * extent], dim=1),
            summary=F.normalize(glance.summary + zoom.summary, dim=1),
            box=box,
        )


def taps_of(vit: Any) -> tuple[int, ...]:
    return tuple(len(vit.blocks) - back for back in (4, 2, 0))


class ZoomNetwork(Network):
    unrelated_cosine = 0.12

    def __init__(
        self, vit: Any, classes: int, glance_tokens: int, zoom_tokens: int, axes: int, more_features: int = 0
    ) -> None:
        super().__init__(vit.pretrained_cfg["mean"], vit.pretrained_cfg["std"])
        self.glance_tokens, self.zoom_tokens = glance_tokens, zoom_tokens
        self.backbone = PatchTransformer(vit, taps_of(vit))
        # Rounded once, so that a model holds the same values whichever precision a machine runs it in.
        self.backbone.use_precision(torch.bfloat16)
        self.pooling = CovariancePooling(len(taps_of(vit)), vit.embed_dim, axes)
        self.gist = slice(self.pooling.out_features, self.pooling.out_features + vit.embed_dim)
        self.classifier = nn.Linear(self.gist.stop + more_features, classes)

    @property
    def poolings(self) -> list[CovariancePooling]:
        """One for each sighting."""
        return [self.pooling]

    def use_precision(self, dtype: torch.dtype) -> None:
        self.backbone.use_precision(dtype)

    def forward(self, images: list[Tensor]) -> Output:
        return self.conclude(self.sight(images))

    def sight(self, images: list[Tensor]) -> list[Sighting]:
        """One for each backbone."""
        pictures = list(map(planar, images))
        whole = torch.tensor([0.0, 0.0, 1.0, 1.0], device=self.mean.device).expand(len(images), 4)
        glance, cells, grids = self._look(pictures, whole, self.glance_tokens, mirror=False)
        prior = centrality(cells)
        boxes = torch.stack([attention_box(glance.attention[at], prior[at], *grid) for at, grid in enumerate(grids)])
        zoomed = opened_out(boxes, whole)
        # The zoom is mirrored: the pair then sees both headings, and it still adds something when the box is the frame.
        zoom, zoom_cells, _ = self._look(pictures, zoomed, self.zoom_tokens, mirror=True)
        return [Sighting.of(glance, zoom, (cells, zoom_cells), boxes, zoomed)]

    def describe(self, sightings: list[Sighting]) -> Tensor:
        pooled = self.pooling(sightings[0].tokens.float(), sightings[0].weights)
        return torch.cat([pooled, _SUMMARY_WEIGHT * sightings[0].summary], dim=1)

    def conclude(self, sightings: list[Sighting]) -> Output:
        features = self.describe(sightings)
        return Output(self.classifier(features), features, sightings[0].box)

    def inspect(self, image: Tensor) -> Inspection:
        """A patch's evidence is how much the best class's lead grows with that patch's weight in the pooling."""
        sightings = self.sight([image])
        with torch.enable_grad():
            weights = [sighting.weights.requires_grad_() for sighting in sightings]
            output = self.conclude(sightings)
            slopes = torch.autograd.grad(lead_of_best(output.scores), weights)
        rows, columns = map(int, grid_for(torch.tensor(image.shape[1] / image.shape[0]), _MAP_CELLS))
        evidence = (torch.cat(weights, 1) * torch.cat(slopes, 1))[0].clamp(min=0)
        # A transformer parks its working notes in a patch or two of background, which would outshine the rest.
        evidence = evidence.clamp(max=evidence.topk(_PEAK_RANK).values[-1])
        cells = torch.cat([sighting.cells[0] for sighting in sightings])
        views = {
            "Attention at a glance": slice(self.glance_tokens),
            "Attention in the zoom": slice(self.glance_tokens, weights[0].shape[1]),
        }
        return Inspection(
            output,
            softened(paint(evidence, cells, rows, columns), _MAP_BLUR),
            {name: paint(weights[0][0, part], cells[part], rows, columns) for name, part in views.items()},
            {},
        )

    def _look(
        self, pictures: list[Tensor], boxes: Tensor, count: int, mirror: bool
    ) -> tuple[View, Tensor, list[tuple[Tensor, Tensor]]]:
        patches, cells, grids, side = [], [], [], self.backbone.patch_side
        for index, picture in enumerate(pictures):
            size = size_of(picture)
            corner, extent = boxes[index, :2] * size, (boxes[index, 2:] - boxes[index, :2]) * size
            grids.append(grid_for(extent[0] / extent[1], count))
            cells.append(cells_of(*grids[-1], count))
            patches.append(cut(picture, corner.repeat(2) + cells[-1] * extent.repeat(2), side, side))
        seen, places = self.normalise(torch.stack(patches)), torch.stack(cells)
        view = self.backbone(seen.flip(-1), mirrored(places)) if mirror else self.backbone(seen, places)
        return view, places, grids
