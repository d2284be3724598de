"""What the vision transformers share."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shipsight.nn.encoders.base import Encoder
from shipsight.nn.precision import cast_matrices, mixed_precision


class Tokens(NamedTuple):
    patches: Tensor  # batch × taps × patches × width, layer-normed
    attention: Tensor  # batch × patches: how much the summary draws on each, summing to 1
    summary: Tensor  # batch × width: the class token, or what stands for it
    cells: Tensor  # batch × patches × 4: where each lies, in fractions of the box that was encoded


class _Centred(nn.Module):
    """Softmax ignores a shift common to all keys. Without it the logits are smaller, and lose less in bfloat16."""

    def forward(self, keys: Tensor) -> Tensor:
        return keys - keys.mean(-2, keepdim=True)


class ViTEncoder(Encoder):
    """A frozen timm vision transformer that gives the tokens of a few of its last blocks."""

    def __init__(self, vit: Any, taps: tuple[int, ...] | None = None) -> None:
        """`taps` count blocks from 1."""
        super().__init__()
        self.vit, self.width = vit, vit.embed_dim
        self.taps = taps or tuple(len(vit.blocks) - back for back in (4, 2, 0))
        # Rounded once, so that a model holds the same values whichever precision a machine runs it in.
        self.set_precision(torch.bfloat16)

    def set_precision(self, dtype: torch.dtype) -> None:
        cast_matrices(self.vit.blocks, dtype)
        for attn in (block.attn for block in self.vit.blocks):
            # On a CPU the fused kernel gains nothing from bfloat16, and plain products take half its time.
            plain = dtype == torch.bfloat16 and attn.qkv.weight.is_cpu
            attn.fused_attn, attn.k_norm = not plain, _Centred() if plain else nn.Identity()

    def run_blocks(self, tokens: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """The tapped blocks' patch tokens, layer-normed, and the last block's input and output."""
        tapped = []
        for depth, block in enumerate(self.vit.blocks, 1):
            entering = tokens
            with mixed_precision(tokens.device, block.attn.qkv.weight.dtype):
                tokens = block(tokens)
            if depth in self.taps:
                tapped.append(self.vit.norm(tokens[:, self.vit.num_prefix_tokens :]))
        return tapped, entering, tokens
