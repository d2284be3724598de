"""Cuts any box of a picture into a fixed number of patches, on a grid that follows the box's shape.

The grid is data, not a tensor shape. So portrait and landscape photos share a batch and an exported graph, and a
photo's tokens never depend on the other photos in its set.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import roi_align

# The third strongest of some 270 cells is their 99th percentile.
_PEAK_RANK, _THRESHOLD, _SOFTNESS, _GROWTH_STEPS = 3, 0.3, 0.2, 30


def grid_for(aspect: Tensor, patches: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of near-square cells that fill a box of this width over height."""
    rows = (patches / aspect).sqrt().round().clamp(2, patches // 2).long()
    return rows, patches // rows


def cells_of(rows: Tensor, columns: Tensor, patches: int) -> Tensor:
    """patches × 4 corners in fractions of the box, row by row. The few patches left over repeat the first cells."""
    index = torch.arange(patches, device=rows.device) % (rows * columns)
    row, column = index // columns, index % columns
    return torch.stack([column / columns, row / rows, (column + 1) / columns, (row + 1) / rows], dim=1)


def mirrored(cells: Tensor) -> Tensor:
    x0, y0, x1, y1 = cells.unbind(-1)
    return torch.stack([1 - x1, y0, 1 - x0, y1], dim=-1)


def cut(picture: Tensor, boxes: Tensor, side: int) -> Tensor:
    """Resamples boxes (in pixels) of a channels × height × width picture. Shrinking averages, so it doesn't alias."""
    return roi_align(picture[None], F.pad(boxes, (1, 0)), [side, side], sampling_ratio=0, aligned=True)


def attention_box(attention: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The box, in fractions, around the connected region that holds the strongest attention.

    The region has soft edges, so noise in the attention moves the box by a little and not by a whole cell.
    """
    index = torch.arange(attention.shape[0], device=attention.device)
    row, column = index // columns, index % columns
    on_grid = row < rows
    row_gap, column_gap = (row[:, None] - row).abs(), (column[:, None] - column).abs()
    touching = ((row_gap <= 1) & (column_gap <= 1) & on_grid & on_grid[:, None]).float()

    blurred = (touching * (2 - row_gap) * (2 - column_gap)) @ attention
    strongest = blurred.topk(_PEAK_RANK).values
    mask = ((blurred / strongest[-1] - _THRESHOLD) / _SOFTNESS + 0.5).clamp(0, 1)
    region = (blurred >= strongest[0]).float()
    for _ in range(_GROWTH_STEPS):
        region = torch.minimum((touching * region).amax(1), mask)

    def extent(place: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        lines = index[:, None]
        started, unfinished = ((place <= lines) * region).amax(1), ((place >= lines) * region).amax(1)
        return ((1 - started) * (index < length)).sum() / length, unfinished.sum() / length

    (x0, x1), (y0, y1) = extent(column, columns), extent(row, rows)
    return torch.stack([x0, y0, x1, y1])
