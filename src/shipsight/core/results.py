"""What training, prediction and evaluation report. Each `--json` output is one of these."""

from typing import Literal, get_args

from pydantic import BaseModel

from shipsight.core.images import Box
from shipsight.core.metrics import Interval, Verdict
from shipsight.core.words import count

UnknownReason = Literal["blank", "too_small", "no_vessel", "unfamiliar"]
UNKNOWN_REASONS = get_args(UnknownReason)  # Exported graphs give a place in this, so the order is fixed.
# These two blame the view, and say nothing of what is in it.
POOR_VIEWS = ("blank", "too_small")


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
    calibrated: bool = True
    unknown_reason: UnknownReason | None = None


class Scene(Prediction):
    """Every detected vessel, the main one first. The other keys are its own, or the whole photo's if there is none."""

    vessels: list[Prediction]


Answer = Prediction | Unreadable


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


class ExportReport(BaseModel):
    """The export beside the original. The accuracies are None unless new labelled photos were given."""

    int8: bool
    megabytes: float
    photos: int
    on_drawings: bool
    left_out: int  # photos that the model was trained on, with their groups
    agreement: float | None  # the share of photos with the same label
    macro_accuracy: float | None = None
    original_macro_accuracy: float | None = None
    photos_per_second: float
    original_photos_per_second: float
    unreadable: list[Unreadable] = []


class LabelledPhoto(BaseModel):
    path: str
    label: str
    split: str | None
    box: Box | None


class Suspect(LabelledPhoto):
    suggested: str
    suspicion: float  # the left-out probability of the suggestion, less that of the label


class ClassCount(BaseModel):
    label: str
    train: int
    val: int
    test: int
    groups: int
    checked: bool  # False if its labels could not be checked, so that it can have no suspects


class Proposal(BaseModel):
    path: str
    proposed: str
    confidence: float
    unknown: bool
    unknown_reason: UnknownReason | None = None
    worth: float  # Higher is more worth a person's time.
    group: str | None = None


class Audit(BaseModel):
    photos: int
    classes: list[ClassCount]
    unreadable: list[Unreadable]
    duplicates: list[list[LabelledPhoto]]  # byte for byte
    near_duplicates: list[list[LabelledPhoto]]  # resized, mirrored or recompressed
    leaks: list[list[LabelledPhoto]]  # groups that lie in more than one split
    conflicts: list[list[LabelledPhoto]]  # copies with different labels
    suspects: list[Suspect]  # likeliest first
    proposals: list[Proposal] = []  # most worth labelling first
    notes: list[str]

    def findings(self) -> list[tuple[str, str, list[list[LabelledPhoto]]]]:
        """Each kind's title, what to do about it, and its sets of photos."""
        return [
            ("Conflicting labels", "One picture has two labels. Keep the right one.", self.conflicts),
            (
                "Leaks between splits",
                "Copies, or one group, lie in two splits. That flatters test figures.",
                self.leaks,
            ),
            ("Duplicates", "The files are identical. Training already counts each set as one group.", self.duplicates),
            ("Near-duplicates", "One is a resized, mirrored or recompressed copy of another.", self.near_duplicates),
        ]


class TrackRecord(BaseModel):
    track: int
    first_seen: float  # seconds from the start
    last_seen: float
    label: str
    confidence: float
    unknown: bool
    unknown_score: float
    looks: int
    crop: str
    source: str
    time: str | None  # when it was first seen, in UTC, for a live source
    unknown_reason: UnknownReason | None = None
