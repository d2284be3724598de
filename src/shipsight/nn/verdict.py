"""Turns a network's raw output into calibrated probabilities and an unknown score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from shipsight.core.metadata import Calibration, Scale
from shipsight.nn.network import Network, Output
from shipsight.nn.novelty import Novelty
from shipsight.nn.patches import planar

_FAR, _FAR_WEIGHT = 3.0, 3.0
_BLANK_SCORE = 100.0


class Verdict(NamedTuple):
    logits: Tensor  # batch × classes, calibrated
    unknown_score: Tensor  # batch
    box: Tensor | None  # batch × 4, in fractions of the picture


def unknown_score(scores: Tensor, variance: Tensor, distance: Tensor, calibration: Calibration) -> Tensor:
    """High when no class scores well, or when the training photos don't explain this one. In standard deviations."""

    def standard(values: Tensor, scale: Scale) -> Tensor:
        return (values - scale.mean) / scale.spread

    # The first two terms tell new vessels from known ones, but both level off. Distance catches what is no vessel.
    far = _FAR_WEIGHT * (standard(distance, calibration.distance) - _FAR).clamp(min=0)
    return standard(variance, calibration.variance) - standard(scores.amax(1), calibration.top_score) + far


def _span(image: Tensor) -> Tensor:
    """The widest range of levels in a channel. Every other row is plenty to tell a picture from none."""
    levels = planar(image[::2])
    return (levels.amax((1, 2)) - levels.amin((1, 2))).amax(0)


class CalibratedNetwork(nn.Module):
    def __init__(self, network: Network, novelty: Novelty, calibration: Calibration) -> None:
        super().__init__()
        self.network = network
        self.novelty = novelty
        self.calibration = calibration

    def forward(self, images: list[Tensor]) -> Verdict:
        return self.judge(images, self.network(images))

    def judge(self, images: list[Tensor], output: Output) -> Verdict:
        scores, embedding, box = output
        variance, distance = self.novelty(embedding)
        # A covered lens or a dead feed must be flagged even by a network too weak to tell it from water.
        blank = torch.stack(list(map(_span, images))) < self.calibration.blank_below
        strangeness = unknown_score(scores, variance, distance, self.calibration) + _BLANK_SCORE * blank
        return Verdict(scores / self.calibration.temperature, strangeness, box)
