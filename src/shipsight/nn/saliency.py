"""Which parts of a picture put the likeliest class ahead."""

from collections.abc import Sequence

import torch
from torch import Tensor

from shipsight.nn.patches import grid_for, paint

_MAP_CELLS, _PATCH_BLUR, _PEAK_RANK = 2000, 1.3, 6


def contributions(logits: Tensor, inputs: Sequence[Tensor], label: int | None = None) -> list[Tensor]:
    """Each input times the gradient of how far a class, by default the likeliest, is ahead of the average."""
    with torch.enable_grad():
        gradients = torch.autograd.grad((logits.max() if label is None else logits[0, label]) - logits.mean(), inputs)
    return [values.float() * gradient for values, gradient in zip(inputs, gradients, strict=True)]


def softened(saliency: Tensor, cells: float = 0.65) -> Tensor:
    """A map's positive part, blurred: one cell's value is noisy, and its neighbours saw the same things."""
    down, across = (torch.arange(side, device=saliency.device) / cells for side in saliency.shape)
    down, across = ((-(places[:, None] - places).square() / 2).exp() for places in (down, across))
    return down @ saliency.float().clamp(min=0) @ across


def patch_map(values: Tensor, cells: Tensor, image: Tensor) -> Tensor:
    """Each patch's value over its cell, on a canvas of the image's shape."""
    rows, columns = map(int, grid_for(torch.tensor(image.shape[1] / image.shape[0]), _MAP_CELLS))
    return paint(values, cells, rows, columns)


def patch_saliency(values: Tensor, cells: Tensor, image: Tensor) -> Tensor:
    values = values.clamp(min=0)
    # A transformer parks its working notes in a patch or two of background, which would outshine the rest.
    values = values.clamp(max=values.topk(_PEAK_RANK).values[-1])
    return softened(patch_map(values, cells, image), _PATCH_BLUR)
