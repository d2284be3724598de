"""DINOv2 on a fixed number of patches, whose grid follows the shape of the box that is encoded."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.nn.encoders.backbones import pixel_statistics
from shipsight.nn.encoders.vit import Tokens, ViTEncoder
from shipsight.nn.patches import cells_of, cut, grid_for, mirrored, size_of


def resample_positions(table: Tensor, cells: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The mean of a square table of position embeddings (places × width) over each cell of one grid.

    Averaging down and then across takes a tenth of the time of cutting out each cell.
    """
    side, index = math.isqrt(table.shape[0]), torch.arange(len(cells), device=cells.device)
    places, unit = torch.eye(side, device=cells.device), torch.ones_like(cells[:, 0])
    x0, y0, x1, y1 = (cells * side).unbind(1)
    down = cut(places[:, :, None], torch.stack([0 * unit, y0, unit, y1], dim=1), 1, 1).flatten(1)
    across = cut(places[:, None, :], torch.stack([x0, 0 * unit, x1, unit], dim=1), 1, 1).flatten(1)
    by_row = down[index % columns == 0] @ table.reshape(side, -1)
    grid = across[index < columns] @ by_row.unflatten(1, (side, table.shape[1]))
    return grid.flatten(0, 1).index_select(0, index % (rows * columns))


class DinoEncoder(ViTEncoder):
    mean: Tensor
    std: Tensor

    def __init__(self, vit: Any, taps: tuple[int, ...] | None = None) -> None:
        super().__init__(vit, taps)
        for name, values in pixel_statistics(vit).items():
            self.register_buffer(name, values, persistent=False)

    def forward(
        self, pictures: list[Tensor], boxes: Tensor, count: int, mirror: bool = False
    ) -> tuple[Tokens, list[tuple[Tensor, Tensor]]]:
        """`count` tokens for one box (in fractions) of each planar picture, and the rows and columns of each grid."""
        patches, cells, grids, side = [], [], [], self.vit.patch_embed.patch_size[0]
        for index, picture in enumerate(pictures):
            size = size_of(picture)
            corner, extent = boxes[index, :2] * size, (boxes[index, 2:] - boxes[index, :2]) * size
            grids.append(grid_for(extent[0] / extent[1], count))
            cells.append(cells_of(*grids[-1], count))
            patches.append(cut(picture, corner.repeat(2) + cells[-1] * extent.repeat(2), side, side))
        pixels, places = (torch.stack(patches) - self.mean) / self.std, torch.stack(cells)
        embedded = (
            self._embed(pixels.flip(-1), mirrored(places), grids) if mirror else self._embed(pixels, places, grids)
        )
        tapped, entering, last = self.run_blocks(embedded)
        attention = _class_attention(self.vit.blocks[-1], entering)
        return Tokens(torch.stack(tapped, dim=1), attention, self.vit.norm(last[:, 0]), places), grids

    def _embed(self, patches: Tensor, cells: Tensor, grids: list[tuple[Tensor, Tensor]]) -> Tensor:
        vit, projection = self.vit, self.vit.patch_embed.proj
        tokens = F.linear(patches.flatten(2), projection.weight.flatten(1), projection.bias)
        table = vit.pos_embed[0, 1:]
        tokens = tokens + torch.stack([resample_positions(table, cells[at], *grid) for at, grid in enumerate(grids)])
        class_token = (vit.cls_token + vit.pos_embed[:, :1]).expand(tokens.shape[0], -1, -1)
        return torch.cat([class_token, tokens], dim=1)


def _class_attention(block: Any, tokens: Tensor) -> Tensor:
    attn, tokens = block.attn, block.norm1(tokens)
    to_query, to_key = (part.float() for part in attn.qkv.weight.chunk(3)[:2])
    query = F.linear(tokens[:, :1], to_query, attn.qkv.bias.float().chunk(3)[0]).view(len(tokens), attn.num_heads, -1)
    # One query needs no keys: carry it back through the key weights. The key bias cancels in the softmax.
    probe = torch.einsum("bhd,hdw->bhw", query * attn.scale, to_key.unflatten(0, (attn.num_heads, -1)))
    attention = (probe @ tokens.mT).softmax(-1)[..., 1:].mean(1)
    return attention / attention.sum(1, keepdim=True)
