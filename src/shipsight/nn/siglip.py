"""SigLIP 2's image tower, whose embedding can be compared with that of a class's name."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.backbones import build_backbone
from shipsight.nn.network import Network, Output, mixed_precision
from shipsight.nn.patches import cut_fractions, planar
from shipsight.nn.vit import View, cast_blocks

# What the published model multiplies its cosines by.
LOGIT_SCALE = 112.67
_MEAN = _STD = (0.5, 0.5, 0.5)


def build_siglip() -> Any:
    return build_backbone("vit_base_patch16_siglip_224", act_layer="gelu_tanh")


class ImageTower(nn.Module):
    def __init__(self, vit: Any, taps: tuple[int, ...] = (12,)) -> None:
        super().__init__()
        self.vit, self.taps = vit, taps
        # Rounded once, so that a model holds the same values whichever precision a machine runs it in.
        self.use_precision(torch.bfloat16)

    def use_precision(self, dtype: torch.dtype) -> None:
        cast_blocks(self.vit.blocks, dtype)

    def forward(self, pictures: list[Tensor], boxes: Tensor, mirror: bool = False) -> View:
        """Each box is squeezed to a square. On a grid that follows the box's shape, SigLIP does far worse."""
        vit, tapped = self.vit, []
        batch = torch.stack(
            [cut_fractions(picture, boxes[at], *vit.patch_embed.img_size) for at, picture in enumerate(pictures)]
        )
        tokens = vit.patch_embed((batch.flip(-1) if mirror else batch) / 127.5 - 1) + vit.pos_embed
        for depth, block in enumerate(vit.blocks, 1):
            with mixed_precision(tokens.device, block.attn.qkv.weight.dtype):
                tokens = block(tokens)
            if depth in self.taps:
                tapped.append(vit.norm(tokens))
        pool = vit.attn_pool
        query = pool.q(pool.latent).view(pool.num_heads, 1, -1) * pool.scale
        probe = (query @ pool.kv.weight.chunk(2)[0].unflatten(0, (pool.num_heads, -1)))[:, 0]
        attention = (probe @ tapped[-1].mT).softmax(-1).mean(1)
        return View(torch.stack(tapped, dim=1), attention, F.normalize(pool(tapped[-1]), dim=1))


class NamesNetwork(Network):
    """Scores a picture by its cosine with each class's name."""

    names: Tensor
    working_side = 448

    def __init__(self, vit: Any, classes: int) -> None:
        super().__init__(_MEAN, _STD)
        self.tower = ImageTower(vit)
        self.register_buffer("names", torch.zeros(classes, vit.embed_dim))

    def use_precision(self, dtype: torch.dtype) -> None:
        self.tower.use_precision(dtype)

    def forward(self, images: list[Tensor]) -> Output:
        whole = torch.tensor([0.0, 0.0, 1.0, 1.0], device=self.mean.device).expand(len(images), 4)
        embedding = self.tower(list(map(planar, images)), whole).summary
        return Output(embedding @ self.names.T, embedding)
