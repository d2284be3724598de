"""SigLIP 2's image tower, whose summary can be compared with the embedding of a class's name."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.nn.encoders.backbones import build_backbone
from shipsight.nn.encoders.vit import Tokens, ViTEncoder
from shipsight.nn.patches import cells_of, cut_fractions, mirrored

# What the published model multiplies its cosines by.
LOGIT_SCALE = 112.67


def build_siglip() -> Any:
    return build_backbone("vit_base_patch16_siglip_224", act_layer="gelu_tanh")


class SiglipEncoder(ViTEncoder):
    def forward(self, pictures: list[Tensor], boxes: Tensor, mirror: bool = False) -> Tokens:
        """Each box is squeezed to a square. On a grid that follows the box's shape, SigLIP does far worse."""
        embed, pool = self.vit.patch_embed, self.vit.attn_pool
        batch = torch.stack([cut_fractions(picture, boxes[at], *embed.img_size) for at, picture in enumerate(pictures)])
        tapped, _, _ = self.run_blocks(embed((batch.flip(-1) if mirror else batch) / 127.5 - 1) + self.vit.pos_embed)
        query = pool.q(pool.latent).view(pool.num_heads, 1, -1) * pool.scale
        probe = (query @ pool.kv.weight.chunk(2)[0].unflatten(0, (pool.num_heads, -1)))[:, 0]
        grid = torch.tensor(embed.grid_size, device=boxes.device)
        cells = cells_of(grid[0], grid[1], embed.num_patches).expand(len(pictures), -1, -1)
        return Tokens(
            torch.stack(tapped, dim=1),
            (probe @ tapped[-1].mT).softmax(-1).mean(1),
            F.normalize(pool(tapped[-1]), dim=1),
            mirrored(cells) if mirror else cells,
        )
