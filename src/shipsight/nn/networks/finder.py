"""Finds targets of any size: a search at several scales, and then closer looks at each candidate.

A look shows the detector its candidate at the one size that it judges best, whether that is a speck or fills the frame.
Everything is in tensors, so that it exports.
"""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import nms

from shipsight.core.boxes import centres_of, overlaps, sizes_of
from shipsight.nn.dense import COARSEST_STRIDE, DenseDetector, widened
from shipsight.nn.patches import cut, planar, size_of

MOST_TARGETS = 200
_MOST_CELLS = 2000
_SCALE_RATIO = 2.2
# In shares of the detector's crop: the coarsest scale's longer side, and the longest box that a finer scale may give.
_COARSEST, _LONGEST = 0.75, 0.8
_LEFT_TO_FINER = 14  # pixels
_LOOK_SIZE, _LOOK_LENGTH, _MOST_ZOOM = 0.33, 0.65, 4
_SAME_TARGET, _SAME_BOX, _NEAR = 0.45, 0.6, 0.3  # overlaps
# For each look: the least score that earns it, whether it is mirrored, and its share in the new score.
_LOOKS = ((0.24, True, 0.6), (0.26, False, 0.5))
_ALWAYS_LOOKED_AT, _FAINTEST = 5, 0.12  # The best few get their looks with less.


class Found(NamedTuple):
    """The best first, and padded with scores of 0."""

    boxes: Tensor  # targets × 4
    scores: Tensor


def look_scales(boxes: Tensor, crop: int) -> Tensor:
    """boxes × 2: how much a look enlarges each across and down. It takes half of the length out of a long hull."""
    extent = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)
    stretch = ((extent.flip(1) + 1) / (extent + 1)) ** 0.25
    by_size, by_length = _LOOK_SIZE / (extent[:, 0] * extent[:, 1]).sqrt(), _LOOK_LENGTH / (extent * stretch).amax(1)
    return (crop * torch.minimum(by_size, by_length)).clamp(max=_MOST_ZOOM)[:, None] * stretch


class FinderNetwork(nn.Module):
    def __init__(self, backbone: Any, side: int, crop: int) -> None:
        """`side` is the longer side of the finest scale, and `crop` that of the detector's training pictures."""
        super().__init__()
        self.detector, self.crop = DenseDetector(backbone), crop
        steps = max(1, round(math.log(side / (_COARSEST * crop), _SCALE_RATIO)))
        self.sides = [round(side * (_COARSEST * crop / side) ** (step / steps)) for step in range(steps + 1)]

    def forward(self, images: list[Tensor]) -> Found:
        """A batch of boxes, in fractions of each picture."""
        return Found(*map(torch.stack, zip(*map(self._find, images), strict=True)))

    def _find(self, image: Tensor) -> Found:
        pyramid = self.pyramid(image)
        found, size = self.search(pyramid), size_of(pyramid[0]).repeat(2)
        for least, mirror, share in _LOOKS:
            count = (found.scores > least).sum().clamp(min=_ALWAYS_LOOKED_AT).item()
            torch._check(count >= _ALWAYS_LOOKED_AT)
            torch._check(count <= MOST_TARGETS)
            candidates = Found(*(part.narrow(0, 0, count) for part in found))  # type: ignore[arg-type]
            boxes, scores = self._look(pyramid, candidates, mirror, share)
            boxes = torch.minimum(boxes.clamp(min=0), size)
            found = _distinct(boxes, scores * (candidates.scores > _FAINTEST) * (sizes_of(boxes) > 1), boxes)
        return Found(found.boxes / size, found.scores)

    def pyramid(self, image: Tensor) -> list[Tensor]:
        """The planar picture, and then each scale of it. None is enlarged."""
        pictures, (height, width, _) = [planar(image)], image.shape
        longer = torch.sym_max(height, width)
        for side in self.sides:
            size = [torch.sym_max(1, length * torch.sym_min(side, longer) // longer) for length in (height, width)]
            pictures.append(F.interpolate(pictures[-1][None], size, mode="bilinear", antialias=True)[0])
        return pictures

    def search(self, pyramid: list[Tensor]) -> Found:
        """Candidates, in the picture's pixels. Each scale gives only the sizes that it suits."""
        all_boxes, all_scores = [], []
        for level, picture in enumerate(pyramid[1:]):
            down, across = (_whole_cells(side) - side for side in picture.shape[1:])
            logits, (boxes,), _ = self.detector(F.pad(picture, (0, across, 0, down))[None])
            suits = sizes_of(boxes) > (_LEFT_TO_FINER if level else 1)
            if level + 1 < len(self.sides):
                suits = suits & ((boxes[:, 2:] - boxes[:, :2]).amax(1) < _LONGEST * self.crop)
            all_boxes.append(boxes * (size_of(pyramid[0]) / size_of(picture)).repeat(2))
            all_scores.append(logits[0].sigmoid() * suits)
        boxes, scores = _best(torch.cat(all_boxes), torch.cat(all_scores), _MOST_CELLS)
        found = _distinct(boxes, scores, widened(boxes))
        voted = _voted(found.boxes, boxes, scores * (scores > _FAINTEST))
        return Found(torch.minimum(voted.clamp(min=0), size_of(pyramid[0]).repeat(2)), found.scores)

    def _look(self, pyramid: list[Tensor], candidates: Found, mirror: bool, share: float) -> Found:
        before, scales = candidates.boxes, look_scales(candidates.boxes, self.crop)
        corner = centres_of(before) - self.crop / 2 / scales
        crops = self._crops(pyramid, torch.cat([corner, corner + self.crop / scales], dim=1), scales.amin(1) < 0.4)
        logits, boxes, _ = self.detector(crops.flip(3) if mirror else crops)
        if mirror:
            x0, y0, x1, y1 = boxes.unbind(2)
            boxes = torch.stack([self.crop - x1, y0, self.crop - x0, y1], dim=2)
        boxes = boxes / scales.repeat(1, 2)[:, None] + corner.repeat(1, 2)[:, None]
        nearness = overlaps(widened(before[:, None]), widened(boxes))
        scores = logits.sigmoid() * (nearness > _NEAR)
        best = (scores * nearness**0.3).argmax(1, keepdim=True)
        after = _voted(boxes.gather(1, best[..., None].expand(-1, -1, 4))[:, 0], boxes, scores)
        score = scores.gather(1, best)[:, 0]
        trust = 2 * score.square() / (2 * score.square() + candidates.scores.square() + 1e-9)
        return Found(before + trust[:, None] * (after - before), score**share * candidates.scores ** (1 - share))

    def _crops(self, pyramid: list[Tensor], windows: Tensor, large: Tensor) -> Tensor:
        """Cutting takes time by the window's area, so large ones come from a smaller scale."""
        picture, smaller = pyramid[0], pyramid[2]
        scaled = windows * (size_of(smaller) / size_of(picture)).repeat(2)
        unit = windows.new_tensor([0, 0, 1, 1])
        near = cut(picture, torch.where(large[:, None], unit, windows), self.crop, self.crop)
        far = cut(smaller, torch.where(large[:, None], scaled, unit), self.crop, self.crop)
        return torch.where(large[:, None, None, None], far, near)


def _whole_cells(side: int) -> Any:
    return COARSEST_STRIDE * torch.sym_max(2, (side + COARSEST_STRIDE - 1) // COARSEST_STRIDE)


def _best(boxes: Tensor, scores: Tensor, count: int) -> Found:
    scores, places = torch.cat([scores, scores.new_zeros(count)]).topk(count)
    return Found(torch.cat([boxes, boxes.new_zeros(count, 4)]).index_select(0, places), scores)


def _distinct(boxes: Tensor, scores: Tensor, compared: Tensor) -> Found:
    """Non-maximum suppression."""
    kept = torch.zeros_like(scores).index_fill(0, nms(compared, scores, _SAME_TARGET), 1)
    return _best(boxes, scores * kept, MOST_TARGETS)


def _voted(boxes: Tensor, voters: Tensor, scores: Tensor) -> Tensor:
    """Each box becomes the weighted mean of those that nearly match it."""
    weights = (overlaps(boxes[:, None], voters) > _SAME_BOX) * scores.square()
    return ((weights[..., None] * voters).sum(1) + 1e-6 * boxes) / (weights.sum(1, keepdim=True) + 1e-6)
