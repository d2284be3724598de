"""What training estimated."""

from pydantic import BaseModel

from shipsight.core.errors import Unreadable
from shipsight.metrics import Interval


class ClassEstimate(BaseModel):
    label: str
    photos: int
    groups: int
    accuracy: float | None = None  # None where no photo of the class could be left out
    interval: Interval | None = None
    too_few: bool
    confused_with: str | None = None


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
    finding: Finding | None = None  # on photos that the finder was not taught with
    finding_basis: str | None = None  # None if there is no finder
    # What follows describes one run and names the user's files, so it is not stored in the model.
    seconds: float = 0
    notes: list[str] = []
    unreadable: list[Unreadable] = []
