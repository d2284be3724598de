"""Why a model gave an answer. A map covers the whole photo, at its own resolution, with values from 0 to 1."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shipsight.core.images import Box
from shipsight.core.results import Prediction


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
    evidence: np.ndarray  # for the predicted class
    attention: dict[str, np.ndarray] = field(default_factory=dict)
    channel_weights: dict[str, np.ndarray] = field(default_factory=dict)  # 1 leaves a channel as it was
    similar: list[Neighbour] = field(default_factory=list)


def as_map(values: np.ndarray) -> np.ndarray:
    positive = values.clip(min=0)
    return positive / max(positive.max(), 1e-12)


def extent_of(evidence: np.ndarray) -> Box:
    """The box, in fractions, around the cells that hold at least a third of the peak."""
    rows, columns = np.nonzero(evidence >= evidence.max() / 3)
    height, width = evidence.shape
    x0, y0, x1, y1 = columns.min() / width, rows.min() / height, (columns.max() + 1) / width, (rows.max() + 1) / height
    return float(x0), float(y0), float(x1), float(y1)
