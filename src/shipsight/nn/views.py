"""Encodes two views of each picture: a glance at all of it, and a zoom on its subject.

The zoom is mirrored: the pair then sees both headings, and it still adds something when the box is the frame.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.core.boxes import centrality, centres_of
from shipsight.nn.encoders.dinov2 import DinoEncoder
from shipsight.nn.encoders.siglip import SiglipEncoder
from shipsight.nn.encoders.vit import Tokens
from shipsight.nn.locate import attention_box, opened_out
from shipsight.nn.patches import planar, whole_frames

_MARGIN = 0.15  # SigLIP does better with some water around the box.


class EncodedViews(NamedTuple):
    """All that a frozen encoder makes of a picture. It doesn't depend on the training set, so it can be cached."""

    tokens: Tensor  # batch × taps × patches of both views × width
    weights: Tensor  # batch × patches of both views
    cells: Tensor  # batch × patches of both views × 4: where each lies, in fractions of the picture
    summary: Tensor  # batch × width
    box: Tensor  # batch × 4, around the subject
    glance_summary: Tensor  # batch × width, of any length

    @classmethod
    def of(cls, glance: Tokens, box: Tensor) -> EncodedViews:
        """The glance alone."""
        weights = F.normalize(glance.attention * _prior(glance), p=1)
        return cls(glance.patches, weights, glance.cells, F.normalize(glance.summary, dim=1), box, glance.summary)

    def with_zoom(self, zoom: Tokens, zoomed: Tensor) -> EncodedViews:
        """`zoomed` is the part of the picture that the zoom shows."""
        corner, extent = zoomed[:, None, :2].repeat(1, 1, 2), (zoomed[:, 2:] - zoomed[:, :2])[:, None].repeat(1, 1, 2)
        return self._replace(
            tokens=torch.cat([self.tokens, zoom.patches], dim=2),
            weights=torch.cat([self.weights, zoom.attention], dim=1) / 2,
            cells=torch.cat([self.cells, corner + zoom.cells * extent], dim=1),
            summary=F.normalize(self.glance_summary + zoom.summary, dim=1),
        )

    def without_zoom(self, glance_tokens: int) -> EncodedViews:
        return self._replace(
            tokens=self.tokens[:, :, :glance_tokens],
            weights=2 * self.weights[:, :glance_tokens],
            cells=self.cells[:, :glance_tokens],
            summary=F.normalize(self.glance_summary, dim=1),
        )


class AttentionZoom(nn.Module):
    """Zooms in on what draws attention in the glance."""

    def __init__(self, encoder: DinoEncoder, glance_tokens: int, zoom_tokens: int) -> None:
        super().__init__()
        self.encoder, self.glance_tokens, self.zoom_tokens = encoder, glance_tokens, zoom_tokens

    def forward(self, pictures: list[Tensor]) -> EncodedViews:
        return self.zoom(pictures, self.glance(pictures))

    def glance(self, pictures: list[Tensor]) -> EncodedViews:
        glance, grids = self.encoder(pictures, whole_frames(pictures), self.glance_tokens)
        prior = _prior(glance)
        boxes = torch.stack([attention_box(glance.attention[at], prior[at], *grid) for at, grid in enumerate(grids)])
        return EncodedViews.of(glance, boxes)

    def zoom(self, pictures: list[Tensor], glance: EncodedViews) -> EncodedViews:
        zoomed = opened_out(glance.box)
        return glance.with_zoom(self.encoder(pictures, zoomed, self.zoom_tokens, mirror=True)[0], zoomed)


class BoxZoom(nn.Module):
    """Zooms in on boxes that it is given."""

    def __init__(self, encoder: SiglipEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pictures: list[Tensor], boxes: Tensor) -> EncodedViews:
        zoomed = opened_out(boxes)
        margin = _MARGIN * (zoomed[:, 2:] - zoomed[:, :2])
        zoomed = (zoomed + torch.cat([-margin, margin], dim=1)).clamp(0, 1)
        glance, zoom = self.encoder(pictures, whole_frames(pictures)), self.encoder(pictures, zoomed, mirror=True)
        return EncodedViews.of(glance, boxes).with_zoom(zoom, zoomed)


class ViewEncoders(nn.Module):
    """The first finds the subject, and any others follow its box."""

    def __init__(self, locator: AttentionZoom, *followers: BoxZoom) -> None:
        super().__init__()
        self.locator, self.followers = locator, nn.ModuleList(followers)

    def forward(self, images: list[Tensor]) -> list[EncodedViews]:
        pictures = list(map(planar, images))
        located = self.locator(pictures)
        return [located, *(follower(pictures, located.box) for follower in self.followers)]


def _prior(glance: Tokens) -> Tensor:
    return centrality(centres_of(glance.cells), torch.sin)
