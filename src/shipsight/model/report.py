"""What training estimated."""

import math

import numpy as np
from pydantic import BaseModel

from shipsight.core.errors import Unreadable
from shipsight.metrics import Interval, least_trusted


class ClassEstimate(BaseModel):
    label: str
    photos: int
    groups: int
    accuracy: float | None = None  # None where no photo of the class could be left out
    interval: Interval | None = None
    too_few: bool
    confused_with: str | None = None


class Trust(BaseModel):
    """Answers with at least this `confidence` are right this often."""

    accuracy: float
    confidence: float | None  # None if too few photos were right to show it
    share: float  # of the photos, that reach it

    @classmethod
    def among(cls, confidence: np.ndarray, correct: np.ndarray) -> list[Trust]:
        bars = {accuracy: least_trusted(confidence, correct, accuracy) for accuracy in (0.95, 0.99)}
        return [
            cls(accuracy=accuracy, confidence=bar, share=0 if bar is None else (confidence >= bar).mean())
            for accuracy, bar in bars.items()
        ]

    def __str__(self) -> str:
        if self.confidence is None:
            return f"These photos are too few, or too often wrong, to show when answers are {self.accuracy:.0%} right."
        bar = math.ceil(1000 * self.confidence) / 1000
        reach = f"{self.share:.0%} of photos reach it"
        return f"From a confidence of {bar:.1%}, answers are {self.accuracy:.0%} right. {reach}."


class Recall(BaseModel):
    name: str  # a class, or a range of sizes
    targets: int
    found: float
    interval: Interval


class Finding(BaseModel):
    """How well targets are found, whatever they are called. A box must overlap its target by half."""

    photos: int
    min_score: float
    recall: Recall
    by_size: list[Recall]
    false_alarms_a_photo: float


class TrainingReport(BaseModel):
    method: str
    photos: int
    groups: int
    estimated_macro_accuracy: float | None
    interval: Interval | None
    calibrated: bool = True
    basis: str
    per_class: list[ClassEstimate]
    trust: list[Trust] = []
    unlabelled: int = 0  # photos that it also learnt from
    finding: Finding | None = None  # on photos that the finder was not taught with
    finding_basis: str | None = None  # None if there is no finder
    # What follows describes one run and names the user's files, so it is not stored in the model.
    seconds: float = 0
    notes: list[str] = []
    unreadable: list[Unreadable] = []
