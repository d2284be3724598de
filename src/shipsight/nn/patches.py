"""Cuts any box of a picture into a fixed number of patches, on a grid that follows the box's shape.

The grid is data, not a tensor shape. So portrait and landscape photos share a batch and an exported graph, and a
photo's tokens never depend on the other photos in its set.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import roi_align

from shipsight.core.boxes import WHOLE_FRAME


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


def planar(image: Tensor) -> Tensor:
    """height × width × 3 in, 3 × height × width of floats out."""
    return image.permute(2, 0, 1).contiguous().float()


def whole_frames(pictures: list[Tensor]) -> Tensor:
    return torch.tensor(WHOLE_FRAME, device=pictures[0].device).expand(len(pictures), 4)


def size_of(picture: Tensor) -> Tensor:
    """The width and height as data, so that an exported graph takes any."""
    return torch.stack([picture.new_full((), picture.shape[axis]) for axis in (2, 1)])


def cut_fractions(picture: Tensor, box: Tensor, height: int, width: int) -> Tensor:
    return cut(picture, (box * size_of(picture).repeat(2))[None], height, width)[0]


def coverage(cells: Tensor, height: int, width: int) -> Tensor:
    """cells × height × width: the share of each cell (corners in fractions) that lies in each square of a canvas."""
    down, across = _shares(cells, height, width)
    return down[:, :, None] * across[:, None, :]


def paint(values: Tensor, cells: Tensor, height: int, width: int) -> Tensor:
    """Spreads each value evenly over its cell."""
    down, across = _shares(cells, height, width)
    return (down.T * values) @ across


def _shares(cells: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    def along(starts: Tensor, ends: Tensor, length: int) -> Tensor:
        edges = torch.arange(length + 1, device=cells.device) / length
        return ((edges - starts[:, None]) / (ends - starts)[:, None]).clamp(0, 1).diff(dim=1)

    x0, y0, x1, y1 = cells.unbind(1)
    return along(y0, y1, height), along(x0, x1, width)


def centres(count: int, device: torch.device) -> Tensor:
    """The middles of `count` equal steps from -1 to 1."""
    return (2 * torch.arange(count, device=device) + 1) / count - 1


def unit_places(maps: Tensor) -> Tensor:
    """places × 2: x and y, from 0 to 1, of each place of a feature map."""
    y, x = torch.meshgrid(*(centres(side, maps.device) for side in maps.shape[-2:]), indexing="ij")
    return (torch.stack([x, y], dim=2).flatten(0, 1) + 1) / 2


def resample(batch: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Each picture at its own columns and rows, which run from -1 to 1."""
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=3)
    sampled = F.grid_sample(batch.float(), grid.float(), padding_mode="border", align_corners=False)
    return sampled.contiguous(memory_format=torch.channels_last)
