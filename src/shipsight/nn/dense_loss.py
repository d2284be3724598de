"""What a dense detector learns: each target's best cells, their overlap with it, and its edges."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from shipsight.core.boxes import centres_of, overlaps
from shipsight.nn.dense import STRIDE, Cells, widened

TARGET, PADDING, IGNORED = 1, 0, -1  # a box's fifth number
_CELLS_A_TARGET, _LEAST_QUALITY, _SCORE_WEIGHT = 9, 0.15, 2


class Assignment(NamedTuple):
    """Each is batch × cells, and is 0 for a cell that has no target."""

    weight: Tensor  # 1 for a target's best cell
    quality: Tensor  # the overlap of the cell's box with its target
    target: Tensor  # its place among the boxes


@torch.no_grad()
def assign(cells: Cells, boxes: Tensor) -> Assignment:
    """Task-aligned: a target takes the central cells that already score it highest and fit it best."""
    edges = boxes[..., None, :4]
    half = ((edges[..., 2:] - edges[..., :2]) / 2).clamp(min=STRIDE - 0.1)
    offsets = (cells.centres - centres_of(edges)).abs() / half
    fit = overlaps(widened(edges), widened(cells.boxes[:, None]))
    merit = cells.logits[:, None].sigmoid().sqrt() * (fit + 0.05) ** 3 * (-offsets.square().sum(3)).exp() + 1e-12
    best = (merit * (offsets.amax(3) < 1) * (boxes[..., 4:] == TARGET)).topk(_CELLS_A_TARGET, dim=2)
    chosen = torch.zeros_like(merit).scatter_(2, best.indices, best.values)
    merit, target = chosen.max(1)
    weight = (merit / best.values[..., 0].gather(1, target).clamp(min=1e-20)) ** 0.3
    return Assignment(weight, fit.gather(1, target[:, None])[:, 0].clamp(min=_LEAST_QUALITY) * (merit > 0), target)


def dense_loss(cells: Cells, boxes: Tensor) -> Tensor:
    """Quality focal loss on the scores, and GIoU and L1 on the edges. `boxes` are batch × most × 5."""
    weight, quality, target = assign(cells, boxes)
    positive, reach = weight > 0, widened(boxes[..., None, :4])
    inside = ((cells.centres > reach[..., :2]) & (cells.centres < reach[..., 2:])).all(3)
    counted = positive | ~(inside & (boxes[..., 4:] == IGNORED)).any(1)
    entropy = F.binary_cross_entropy_with_logits(cells.logits, quality, reduction="none")
    scores = (entropy * (cells.logits.sigmoid() - quality).square() * counted).sum() / positive.sum().clamp(min=1)

    found, true = cells.boxes[positive], boxes[..., :4].gather(1, target[..., None].expand(-1, -1, 4))[positive]
    ordered = torch.cat([torch.minimum(*found.split(2, dim=1)), torch.maximum(*found.split(2, dim=1))], dim=1)
    found, ordered, true = widened(found), widened(ordered), widened(true)
    distance = ((found - true).abs() / (true[:, 2:] - true[:, :2]).repeat(1, 2)).mean(1)
    edges = ((generalized_box_iou_loss(ordered, true) + distance) * weight[positive]).sum()
    return _SCORE_WEIGHT * scores + edges / weight.sum().clamp(min=1)
