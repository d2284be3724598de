"""What a stage of training is given, and what it hands to the calibrator."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from shipsight.core.backend import Reading
from shipsight.core.errors import ImageError, ShipsightError
from shipsight.core.images import load_photo
from shipsight.core.progress import Progress
from shipsight.data.examples import Example
from shipsight.training.pretrained import Weights

# Training photos remembered for the unknown score, at most.
MEMORY_SIZE = 1024


@dataclass(frozen=True, slots=True)
class Sample:
    example: Example
    label: int
    group: int
    burst: int  # The part of its group that is much the same picture. A named group may hold several.
    digest: str
    aspect: float = 1  # width over height
    contrast: int = 255  # the widest span of levels in a channel
    guessed: bool = False  # The label is a teacher's, so it says nothing of accuracy.
    teacher_saw: bool = False  # The teacher was trained on it.
    lesson: Reading | None = field(default=None, compare=False)  # what a teacher makes of it

    def pixels(self, side: int) -> Tensor:
        try:
            return torch.from_numpy(load_photo(self.example.path, self.example.region, side).pixels)
        except ImageError as error:
            raise ShipsightError(f"{self.example.path} changed during training: {error}") from None


def labels_of(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.label for sample in samples], int)


def groups_of(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.group for sample in samples], int)


def bursts_of(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.burst for sample in samples], int)


@dataclass(frozen=True)
class Job:
    train: list[Sample]  # in order of content, so names and listing order don't change the model
    val: list[Sample]  # shares no group with `train`
    classes: list[str]
    seed: int
    device: torch.device
    weights: Weights
    progress: Progress
    out: Path | None = None  # Checkpoints and logs go beside it.
    leftovers: list[Path] = field(default_factory=list)  # to delete once the model is safely written
    score_all: bool = False  # Every photo needs a left-out score, however many there are.


@dataclass(frozen=True)
class Evidence:
    """The output for samples whose group the scoring classifier was not fitted on, and embeddings to remember."""

    samples: list[Sample]
    scores: Tensor
    embeddings: Tensor
    remembered: list[Sample]
    memory: Tensor
    basis: str  # completes "Estimated by ..."
    fallback_temperature: float  # for a set too small to leave any photo out
    held_out: bool = True  # False where such a set had to be scored by a classifier fitted on it
    boxes: np.ndarray | None = None  # around the photos' subjects, in fractions, where the method finds them
    burst_scores: Tensor | None = None  # with only each sample's burst left out, where the method can tell
    untaught_scores: Tensor | None = None  # for the estimate, where a teacher has had a hand in `scores`
