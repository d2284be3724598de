"""Finds the subject of a picture from attention over its patches. Everything is in tensors, so that it exports."""

import torch
from torch import Tensor

from shipsight.nn.patches import whole_frames

# The third strongest of some 270 cells is their 99th percentile.
_PEAK_RANK = 3
_THRESHOLD, _SOFTNESS, _GROWTH_STEPS = 0.45, 0.2, 30
# Between these shares of the picture, a box opens out to the whole frame.
_SMALL, _LARGE = 0.2, 0.6


def attention_box(attention: Tensor, prior: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The box, in fractions, around the connected region that holds the strongest attention under `prior`.

    The region has soft edges, so noise in the attention moves the box by a little and not by a whole cell.
    """
    index = torch.arange(attention.shape[0], device=attention.device)
    row, column = index // columns, index % columns
    on_grid = row < rows
    row_gap, column_gap = (row[:, None] - row).abs(), (column[:, None] - column).abs()
    touching = ((row_gap <= 1) & (column_gap <= 1) & on_grid & on_grid[:, None]).float()

    blurred = (touching * (2 - row_gap) * (2 - column_gap)) @ attention
    region = (index == (blurred * prior).argmax()).float()
    peak = torch.minimum(blurred.topk(_PEAK_RANK).values[-1], (region * blurred).sum())
    mask = ((blurred / peak - _THRESHOLD) / _SOFTNESS + 0.5).clamp(0, 1)
    for _ in range(_GROWTH_STEPS):
        region = torch.minimum((touching * region).amax(1), mask)

    def extent(place: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        lines = index[:, None]
        started, unfinished = ((place <= lines) * region).amax(1), ((place >= lines) * region).amax(1)
        return ((1 - started) * (index < length)).sum() / length, unfinished.sum() / length

    (x0, x1), (y0, y1) = extent(column, columns), extent(row, rows)
    return torch.stack([x0, y0, x1, y1])


def opened_out(boxes: Tensor) -> Tensor:
    """On a large subject, attention marks only parts, and there is little background to lose by keeping it all."""
    area = (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdim=True)
    return boxes + (whole_frames([boxes]) - boxes) * ((area - _SMALL) / (_LARGE - _SMALL)).clamp(0, 1)
