"""Turns a network's raw output into calibrated probabilities and an unknown score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from shipsight.core.metadata import Calibration
from shipsight.nn.network import Network
from shipsight.nn.novelty import Novelty


class Verdict(NamedTuple):
    probabilities: Tensor  # batch × classes
    unknown_score: Tensor  # batch
    box: Tensor | None  # batch × 4, in fractions of the picture


def unknown_score(scores: Tensor, novelty: Tensor, calibration: Calibration) -> Tensor:
    """High when no class scores well, or when the training photos don't explain this one. In standard deviations."""
    doubt = (calibration.top_score.mean - scores.amax(1)) / calibration.top_score.spread
    return doubt + (novelty - calibration.novelty.mean) / calibration.novelty.spread


class CalibratedNetwork(nn.Module):
    def __init__(self, network: Network, novelty: Novelty, calibration: Calibration) -> None:
        super().__init__()
        self.network = network
        self.novelty = novelty
        self.calibration = calibration

    def forward(self, images: list[Tensor]) -> Verdict:
        scores, embedding, box = self.network(images)
        probabilities = torch.softmax(scores / self.calibration.temperature, dim=1)
        return Verdict(probabilities, unknown_score(scores, self.novelty(embedding), self.calibration), box)
