"""Why a model gave an answer. A map covers the whole photo, at its own resolution, with values from 0 to 1."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shipsight.core.boxes import Box
from shipsight.inference.answers import Prediction


@dataclass(frozen=True)
class Neighbour:
    path: Path
    region: Box | None
    label: str
    similarity: float


@dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    pixels: np.ndarray
    box: Box  # in fractions: the model's own, or else around the strongest evidence
    evidence: np.ndarray  # the saliency map for the predicted class
    attention: dict[str, np.ndarray] = field(default_factory=dict)
    channel_weights: dict[str, np.ndarray] = field(default_factory=dict)  # 1 leaves a channel as it was
    similar: list[Neighbour] = field(default_factory=list)
