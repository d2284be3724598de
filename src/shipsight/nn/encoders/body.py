"""The part of a tuned network that comes before its head."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor

from shipsight.nn.encoders.base import Encoder
from shipsight.nn.precision import cast_matrices


class Features(NamedTuple):
    vector: Tensor  # batch × width, for the head
    summary: Tensor  # batch × a few thousand at most, for novelty
    # Each batch × channels × height × width over the whole picture, all of one size. Give them only if the vector
    # depends on the picture through these alone; without them, `explain` paints over parts of the picture instead.
    maps: tuple[Tensor, ...] = ()
    attention: Mapping[str, Tensor] = MappingProxyType({})  # each batch × height × width, or batch × channels
    box: Tensor | None = None
    # The maps of the stage before last. Tuning leaves them general enough to tell a vessel from anything else.
    middle: Tensor | None = None


class Body(Encoder):
    """Maps a normalised batch to `Features`."""

    width: int
    middle_width = 0  # 0 if it gives no `middle`, and its summary serves instead
    # Whether its own output decides where it samples the picture. That magnifies rounding, so it predicts in float32.
    resamples_input = False
    precision = torch.float32

    def set_precision(self, dtype: torch.dtype) -> None:
        self.precision = torch.float32 if self.resamples_input else dtype
        cast_matrices(self, self.precision)


class ScoringBody(Body):
    """A body with classifiers of its own. Its vector is the logits, and it needs no head."""
