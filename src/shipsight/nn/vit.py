"""Runs a timm vision transformer on patches laid out on any grid."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.compiler import is_exporting

from shipsight.nn.network import cast_matrices, mixed_precision
from shipsight.nn.patches import cut


class View(NamedTuple):
    tokens: Tensor  # batch × taps × patches × width, layer-normed
    attention: Tensor  # batch × patches: the last block's class-token attention, summing to 1
    summary: Tensor  # batch × width: the class token


class _Centred(nn.Module):
    """Softmax ignores a shift common to all keys. Without it the logits are smaller, and lose less in bfloat16."""

    def forward(self, keys: Tensor) -> Tensor:
        return keys - keys.mean(-2, keepdim=True)


def cast_blocks(blocks: Any, dtype: torch.dtype) -> None:
    cast_matrices(blocks, dtype)
    for attn in (block.attn for block in blocks):
        # On a CPU the fused kernel gains nothing from bfloat16, and plain products take half its time.
        plain = dtype == torch.bfloat16 and attn.qkv.weight.is_cpu
        attn.fused_attn, attn.k_norm = not plain, _Centred() if plain else nn.Identity()


class PatchTransformer(nn.Module):
    def __init__(self, vit: Any, taps: tuple[int, ...]) -> None:
        super().__init__()
        self.vit = vit
        self.taps = taps
        self.patch_side: int = vit.patch_embed.patch_size[0]
        self._positions_by_grid: dict[bytes, Tensor] = {}

    def use_precision(self, dtype: torch.dtype) -> None:
        cast_blocks(self.vit.blocks, dtype)

    def forward(self, patches: Tensor, cells: Tensor) -> View:
        """patches: batch × count × 3 × side × side; cells: batch × count × 4, where each lies in its view."""
        vit, embed = self.vit, self.vit.patch_embed.proj
        tokens = F.linear(patches.flatten(2), embed.weight.flatten(1), embed.bias)
        tokens = tokens + self._positions(cells).view_as(tokens)
        first = (vit.cls_token + vit.pos_embed[:, :1]).expand(tokens.shape[0], -1, -1)
        tokens = torch.cat([first, tokens], dim=1)

        dtype, tapped = vit.blocks[0].attn.qkv.weight.dtype, []
        for depth, block in enumerate(vit.blocks, 1):
            entering = tokens
            with mixed_precision(tokens.device, dtype):
                tokens = block(tokens)
            if depth in self.taps:
                tapped.append(vit.norm(tokens[:, 1:]))
        return View(torch.stack(tapped, dim=1), _class_attention(vit.blocks[-1], entering), vit.norm(tokens[:, 0]))

    def _positions(self, cells: Tensor) -> Tensor:
        """Resampling them takes a twentieth of a photo's time on a CPU, and there are only a few dozen grids."""
        key = cells.numpy().tobytes() if cells.is_cpu and len(cells) == 1 and not is_exporting() else None
        if key in self._positions_by_grid:
            return self._positions_by_grid[key]
        side = self.vit.patch_embed.grid_size[0]
        positions = cut(self.vit.pos_embed[0, 1:].T.reshape(-1, side, side), cells.flatten(0, 1) * side, 1, 1)
        if key:
            self._positions_by_grid[key] = positions
        return positions


def _class_attention(block: Any, tokens: Tensor) -> Tensor:
    attn, tokens = block.attn, block.norm1(tokens)
    to_query, to_key = (part.float() for part in attn.qkv.weight.chunk(3)[:2])
    query = F.linear(tokens[:, :1], to_query, attn.qkv.bias.float().chunk(3)[0]).view(len(tokens), attn.num_heads, -1)
    # One query needs no keys: carry it back through the key weights. The key bias cancels in the softmax.
    probe = torch.einsum("bhd,hdw->bhw", query * attn.scale, to_key.unflatten(0, (attn.num_heads, -1)))
    attention = (probe @ tokens.mT).softmax(-1)[..., 1:].mean(1)
    return attention / attention.sum(1, keepdim=True)
