"""Cuts any box of a picture into a fixed number of patches, on a grid that follows the box's shape.

The grid is data, not a tensor shape. So portrait and landscape photos share a batch and an exported graph, and a
photo's tokens never depend on the other photos in its set.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import roi_align


def grid_for(aspect: Tensor, patches: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of near-square cells that fill a box of this width over height."""
    rows = (patches / aspect).sqrt().round().clamp(2, patches // 2).long()
    return rows, torch.full_like(rows, patches) // rows


def cells_of(rows: Tensor, columns: Tensor, patches: int) -> Tensor:
    """patches × 4 corners in fractions of the box, row by row. The few patches left over repeat the first cells."""
    index = torch.arange(patches, device=rows.device) % (rows * columns)
    row, column = index // columns, index % columns
    return torch.stack([column / columns, row / rows, (column + 1) / columns, (row + 1) / rows], dim=1)


def mirrored(cells: Tensor) -> Tensor:
    x0, y0, x1, y1 = cells.unbind(-1)
    return torch.stack([1 - x1, y0, 1 - x0, y1], dim=-1)


def cut(picture: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Resamples boxes (in pixels) of a channels × height × width picture. Shrinking averages, so it doesn't alias."""
    return roi_align(picture[None], F.pad(boxes, (1, 0)), [height, width], sampling_ratio=0, aligned=True)
