"""How good a view a picture gives, whatever is in it. Everything is in tensors, so that it exports."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.nn.patches import planar, size_of

# About what the networks see. Blur that is finer than this costs them nothing.
_SIZE = (128, 192)


class ViewQuality(NamedTuple):
    span: Tensor  # the widest range of levels in a channel
    side: Tensor  # the longer one, in pixels
    contrast: Tensor  # the range of levels, less noise and glints. Haze and darkness lower it.
    sharpness: Tensor  # fine detail over coarse. Blur and enlargement lower it, and contrast doesn't.


def view_quality(images: list[Tensor]) -> ViewQuality:
    return ViewQuality(*map(torch.stack, zip(*map(_measures, images), strict=True)))


def _measures(image: Tensor) -> tuple[Tensor, ...]:
    picture = planar(image)
    levels, green = picture[:, ::2], picture[1:2]  # Every other row is plenty to tell a picture from none.
    small = F.interpolate(green[None], _SIZE, mode="bilinear", antialias=True)
    return (
        (levels.amax((1, 2)) - levels.amin((1, 2))).amax(0),
        size_of(green).amax(0),
        small.amax((0, 1, 2, 3)) - small.amin((0, 1, 2, 3)),
        _curvature(small) / _curvature(F.avg_pool2d(small, 4)).clamp(min=1e-3),
    )


def _curvature(maps: Tensor) -> Tensor:
    down, across = (lines[..., 2:] - 2 * lines[..., 1:-1] + lines[..., :-2] for lines in (maps.mT, maps))
    return (down.square().mean() + across.square().mean()).sqrt()
