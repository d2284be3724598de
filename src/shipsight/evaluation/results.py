"""What `evaluate` reports."""

from pydantic import BaseModel

from shipsight.core.errors import Unreadable
from shipsight.core.words import count
from shipsight.metrics import Interval, Verdict
from shipsight.model.report import Finding, Recall, Trust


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


class Change(BaseModel):
    """New accuracy less old, on the same photos."""

    photos: int
    old: float
    new: float
    change: float
    interval: Interval
    fixed: int
    broken: int


class Comparison(BaseModel):
    verdict: Verdict
    macro_accuracy: Change
    per_class: dict[str, Change]
    left_out: int  # photos that either model was trained on, with their groups
    only_old: list[str]  # classes
    only_new: list[str]


class Evaluation(BaseModel):
    """The headline figures cover new photos of classes that the model knows, and are None if there are none."""

    photos: int
    accuracy: float | None = None
    macro_accuracy: float | None = None
    macro_f1: float | None = None
    intervals: dict[str, Interval] = {}
    calibration_error: float | None = None
    unknown_share: float | None = None
    trust: list[Trust] = []
    per_class: list[ClassResult] = []
    classes: list[str]
    confusion_matrix: list[list[int]]  # rows are true classes, columns predicted, both in the order of `classes`
    unseen_classes: list[UntaughtClass]
    trained_on: int
    left_out: int  # those, with their groups
    on_training_photos: bool  # There were no others, so the figures are of these after all.
    macro_accuracy_on_new_photos: float | None = None
    against: Comparison | None = None
    notes: list[str]
    unreadable: list[Unreadable]

    def scope(self) -> str:
        """What the figures cover, in words."""
        kind = "training photo" if self.on_training_photos else "new photo" if self.left_out else "photo"
        partial = 0 < len(self.per_class) < len(self.classes)
        return count(self.photos, kind) + f" of {len(self.per_class)} of its {len(self.classes)} classes" * partial

    def _repr_html_(self) -> str:
        from shipsight.reports.pages import render

        return render("scores", result=self).decode()


class ClassDetection(Recall):
    """`found` is whatever the target was called."""

    named: float  # the share that were found and named rightly
    ap50: float | None  # None for a class that the model was never taught


class DetectionEvaluation(Finding):
    """Average precisions count boxes of any score, and the other figures those that reach `min_score`."""

    ap50: float  # of finding, whatever the label
    map50: float | None  # of finding and naming, over the classes that the model knows. None if there are none.
    map50_95: float | None
    named: float  # the share of targets that were found and named rightly
    per_class: list[ClassDetection]
    left_out: int  # photos that the model was trained on, with their groups
    on_training_photos: bool
    notes: list[str]
    unreadable: list[Unreadable]
