"""What training, prediction and evaluation report. Each `--json` output is one of these."""

from pydantic import BaseModel

from shipsight.core.images import Box
from shipsight.core.metrics import Interval


class Unreadable(BaseModel):
    path: str | None
    error: str


class Candidate(BaseModel):
    label: str
    confidence: float


class Prediction(BaseModel):
    path: str | None  # None for an image that was given in memory
    label: str
    confidence: float
    unknown: bool
    unknown_score: float
    box: Box | None
    top: list[Candidate]


class ClassEstimate(BaseModel):
    label: str
    photos: int
    groups: int
    accuracy: float | None  # None where no photo of the class could be left out
    interval: Interval | None
    too_few: bool
    confused_with: str | None


class TrainingReport(BaseModel):
    method: str
    photos: int
    groups: int
    estimated_macro_accuracy: float | None
    interval: Interval | None
    basis: str
    per_class: list[ClassEstimate]
    # What follows describes one run and names the user's files, so it is not stored in the model.
    seconds: float = 0
    notes: list[str] = []
    unreadable: list[Unreadable] = []


class ClassResult(BaseModel):
    label: str
    photos: int
    accuracy: float
    interval: Interval
    precision: float | None  # None where the class was never predicted
    f1: float
    unknown_share: float


class UntaughtClass(BaseModel):
    label: str
    photos: int
    unknown_share: float
    usually_called: str


class Evaluation(BaseModel):
    """The headline figures cover photos of classes that the model knows, and are None if there are none."""

    photos: int
    accuracy: float | None = None
    macro_accuracy: float | None = None
    macro_f1: float | None = None
    intervals: dict[str, Interval] = {}
    calibration_error: float | None = None
    unknown_share: float | None = None
    per_class: list[ClassResult] = []
    classes: list[str]
    confusion_matrix: list[list[int]]  # rows are true classes, columns predicted, both in the order of `classes`
    unseen_classes: list[UntaughtClass]
    trained_on: int
    macro_accuracy_on_new_photos: float | None = None
    notes: list[str]
    unreadable: list[Unreadable]
