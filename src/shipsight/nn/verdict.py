"""Turns a network's raw output into calibrated probabilities and an unknown score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from shipsight.core.metadata import Calibration, Scale
from shipsight.nn.network import Network
from shipsight.nn.novelty import Novelty

_FAR, _FAR_WEIGHT = 3.0, 3.0
_BLANK_SCORE = 100.0


class Verdict(NamedTuple):
    probabilities: Tensor  # batch × classes
    unknown_score: Tensor  # batch
    box: Tensor | None  # batch × 4, in fractions of the picture


def unknown_score(scores: Tensor, variance: Tensor, distance: Tensor, calibration: Calibration) -> Tensor:
    """High when no class scores well, or when the training photos don't explain this one. In standard deviations."""

    def standard(values: Tensor, scale: Scale) -> Tensor:
        return (values - scale.mean) / scale.spread

    # The first two terms tell new vessels from known ones, but both level off. Distance catches what is no vessel.
    far = _FAR_WEIGHT * (standard(distance, calibration.distance) - _FAR).clamp(min=0)
    return standard(variance, calibration.variance) - standard(scores.amax(1), calibration.top_score) + far


class CalibratedNetwork(nn.Module):
    def __init__(self, network: Network, novelty: Novelty, calibration: Calibration) -> None:
        super().__init__()
        self.network = network
        self.novelty = novelty
        self.calibration = calibration

    def forward(self, images: list[Tensor]) -> Verdict:
        scores, embedding, box = self.network(images)
        variance, distance = self.novelty(embedding)
        probabilities = torch.softmax(scores / self.calibration.temperature, dim=1)
        # A covered lens or a dead feed must be flagged even by a network too weak to tell it from water.
        spans = [(image.amax(0).float().amax(0) - image.amin(0).float().amin(0)).amax(0) for image in images]
        blank = torch.stack(spans) < self.calibration.blank_below
        strangeness = unknown_score(scores, variance, distance, self.calibration) + _BLANK_SCORE * blank
        return Verdict(probabilities, strangeness, box)
