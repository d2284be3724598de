"""The finder's settings, and how the boxes decide them."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field

from shipsight.core.boxes import sizes_of
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import Config, LocalPath
from shipsight.methods.finder.scenes import BoxedScene
from shipsight.nn.encoders.backbones import build_backbone
from shipsight.nn.networks.finder import FinderNetwork

# The finest scale leaves all but the smallest twentieth of the boxes at least this many pixels.
_LEAST_PIXELS, _SMALLEST_SHARE = 4.5, 0.05
# Boxes that people did not draw miss the small targets, and so say less of how fine a scale is needed.
_LEAST_SIDE, _LEAST_UNDRAWN_SIDE, _MOST_SIDE = 512, 960, 4096
_SPECK = 32  # pixels
# Specks have no detail for a large crop to show, and a backbone that learnt from photos has more to unlearn.
_FOR_SPECKS = {"crop": 64, "batch_size": 44, "backbone_share": 0.15}
_FOR_VESSELS = {"crop": 128, "batch_size": 16, "backbone_share": 0.05}


class FinderConfig(Config):
    backbone: Literal["mobilenetv4_conv_small.e2400_r224_in1k"] = "mobilenetv4_conv_small.e2400_r224_in1k"
    weights: LocalPath = None
    side: int | None = Field(None, ge=128, le=_MOST_SIDE)
    crop: int | None = Field(None, ge=64, le=256, multiple_of=32)
    steps: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2, le=1024)
    backbone_share: float | None = Field(None, ge=0, le=1)  # of the learning rate
    frames: int = Field(48, ge=1)  # of unlabelled footage
    learning_rate: float = Field(6e-3, gt=0)

    def fitted_to_boxes(self, scenes: Sequence[BoxedScene]) -> Self:
        sizes = np.concatenate([sizes_of(scene.boxes) for scene in scenes])
        longer = np.concatenate([np.full(len(scene.boxes), max(scene.size)) for scene in scenes])
        side = min(_LEAST_PIXELS / np.quantile(sizes / longer, _SMALLEST_SHARE), longer.max())
        least = _LEAST_SIDE if all(scene.boxed_by == "people" for scene in scenes) else _LEAST_UNDRAWN_SIDE
        chosen = {
            "side": round(np.clip(side, least, _MOST_SIDE)),
            "steps": round(np.clip(64 * math.sqrt(len(sizes)), 300, 4000)),
        } | (_FOR_SPECKS if np.median(sizes) < _SPECK else _FOR_VESSELS)
        return self.model_copy(update={key: value for key, value in chosen.items() if getattr(self, key) is None})


def finder_network(config: FinderConfig, weights: Weights) -> FinderNetwork:
    assert config.side
    assert config.crop
    backbone = build_backbone(config.backbone)
    weights.fill_backbone(backbone)
    return FinderNetwork(backbone, config.side, config.crop)
