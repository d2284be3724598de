"""Runs a timm vision transformer on patches laid out on any grid."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.network import cast_matrices, mixed_precision
from shipsight.nn.patches import cut


class View(NamedTuple):
    tokens: Tensor  # batch × taps × patches × width, layer-normed
    attention: Tensor  # batch × patches: the last block's class-token attention, summing to 1
    summary: Tensor  # batch × width: the class token


class PatchTransformer(nn.Module):
    def __init__(self, vit: Any, taps: tuple[int, ...]) -> None:
        super().__init__()
        self.vit = vit
        self.taps = taps
        self.patch_side: int = vit.patch_embed.patch_size[0]

    def use_precision(self, dtype: torch.dtype) -> None:
        cast_matrices(self.vit.blocks, dtype)

    def forward(self, patches: Tensor, cells: Tensor) -> View:
        """patches: batch × count × 3 × side × side; cells: batch × count × 4, where each lies in its view."""
        vit, embed = self.vit, self.vit.patch_embed.proj
        side = vit.patch_embed.grid_size[0]
        positions = cut(vit.pos_embed[0, 1:].T.reshape(-1, side, side), cells.flatten(0, 1) * side, 1, 1)
        tokens = F.linear(patches.flatten(2), embed.weight.flatten(1), embed.bias)
        tokens = tokens + positions.view_as(tokens)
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


def _class_attention(block: Any, tokens: Tensor) -> Tensor:
    attn, tokens = block.attn, block.norm1(tokens)
    to_query, to_key, _ = attn.qkv.weight.float().chunk(3)
    query = F.linear(tokens[:, :1], to_query, attn.qkv.bias.float().chunk(3)[0]).view(len(tokens), attn.num_heads, -1)
    # One query needs no keys: carry it back through the key weights. The key bias cancels in the softmax.
    probe = torch.einsum("bhd,hdw->bhw", query * attn.scale, to_key.unflatten(0, (attn.num_heads, -1)))
    attention = (probe @ tokens.mT).softmax(-1)[..., 1:].mean(1)
    return attention / attention.sum(1, keepdim=True)
