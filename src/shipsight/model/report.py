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


class TrainingReport(BaseModel):
    method: str
    photos: int
    groups: int
    estimated_macro_accuracy: float | None
    interval: Interval | None
    calibrated: bool = True
    basis: str
    per_class: list[ClassEstimate]
    # What follows describes one run and names the user's files, so it is not stored in the model.
    seconds: float = 0
    notes: list[str] = []
    unreadable: list[Unreadable] = []
