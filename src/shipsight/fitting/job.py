"""What a method is given to fit on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shipsight.core.boxes import Box
from shipsight.core.errors import ImageError, ShipsightError
from shipsight.core.images import load_photo
from shipsight.core.progress import Progress
from shipsight.data.examples import Example
from shipsight.fitting.pretrained import Weights


class TeacherOutput(NamedTuple):
    probabilities: np.ndarray
    box: Box | None  # in fractions


@dataclass(frozen=True, slots=True)
class Sample:
    example: Example
    label: int
    group: int
    burst: int  # The part of its group that is much the same picture. A named group may hold several.
    digest: str
    aspect: float = 1  # width over height
    contrast: int = 255  # the widest span of levels in a channel
    group_key: int = 0  # stands for the name of its group, in every run
    pseudo_labelled: bool = False  # The label is a teacher's, so it says nothing of accuracy.
    teacher_trained_on: bool = False
    teacher_output: TeacherOutput | None = field(default=None, compare=False)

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

    @property
    def log(self) -> Path | None:
        return self.out and self.out.with_name(f"{self.out.name}.metrics.jsonl")
