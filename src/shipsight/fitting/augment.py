"""Augments a whole batch with one resampling. All randomness comes from the generator that is passed in."""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Augmentation = Literal["both", "online", "offline", "none"]

# The first paper's sixfold set. Columns: degrees, mirror, contrast, brightness.
OFFLINE_COPIES = np.array(
    [[0, 1, 1, 1], [15, 1, 1, 1], [-15, 1, 1, 1], [0, -1, 1, 1], [0, 1, 1.3, 1], [0, 1, 1, 1.3]], dtype=float
)
_SMALLEST_CROP, _DEGREES, _JITTER = 0.75, 5, 0.2


def augment(
    pixels: Tensor, kind: Augmentation, random: np.random.Generator, size: tuple[int, int] | None = None
) -> Tensor:
    """batch × 3 × height × width, from 0 to 255. The views have the same width and height, or those of `size`.

    Drawing one offline copy per example samples the sixfold set.
    """
    if kind == "none":
        return pixels.float()
    count, channels, height, width = pixels.shape
    copies = random.integers(len(OFFLINE_COPIES) if kind != "online" else 1, size=count)
    degrees, mirror, contrast, brightness = OFFLINE_COPIES[copies].T
    crop: np.ndarray = np.ones(count)
    shift: np.ndarray = np.zeros((2, count))
    if kind != "offline":
        degrees += random.uniform(-_DEGREES, _DEGREES, count)
        mirror *= random.choice([-1, 1], count)
        contrast *= random.uniform(1 - _JITTER, 1 + _JITTER, count)
        brightness *= random.uniform(1 - _JITTER, 1 + _JITTER, count)
        crop = random.uniform(_SMALLEST_CROP, 1, count)
        shift = (1 - crop) * random.uniform(-1, 1, (2, count))

    cos, sin = crop * np.cos(np.radians(degrees)), crop * np.sin(np.radians(degrees))
    # The grid runs from -1 to 1 along both sides, so a true rotation must allow for their lengths.
    affine = np.array([[mirror * cos, -sin * height / width, shift[0]], [mirror * sin * width / height, cos, shift[1]]])

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float().to(pixels.device)

    shape = [count, channels, *reversed(size or (width, height))]
    grid = F.affine_grid(tensor(affine).permute(2, 0, 1), shape, align_corners=False)
    moved = F.grid_sample(pixels.float(), grid, padding_mode="reflection", align_corners=False)
    mean = moved.mean((1, 2, 3), keepdim=True)
    toned = (mean + (moved - mean) * tensor(contrast).view(-1, 1, 1, 1)) * tensor(brightness).view(-1, 1, 1, 1)
    return toned.clamp(0, 255)
