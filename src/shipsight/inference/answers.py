"""What a model says of a photo."""

from pydantic import Field

from shipsight.core.boxes import Box
from shipsight.core.errors import Unreadable
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.core.records import Record
from shipsight.model.calibration import UnknownReason

_SHOWN = 24


class Candidate(Record):
    label: str
    confidence: float


class Prediction(Record):
    path: str | None  # None for an image that was given in memory
    label: str
    confidence: float
    unknown: bool
    unknown_score: float
    box: Box | None
    top: list[Candidate]
    calibrated: bool = True
    unknown_reason: UnknownReason | None = None
    probabilities: dict[str, float] = Field(default={}, exclude=True, repr=False)  # of every class; not in JSON


class Vessel(Prediction):
    """A target that was found. One that is too small to name has no label, and a confidence of 0."""

    label: str | None  # type: ignore[assignment]
    detection_score: float


class Scene(Vessel):
    """Every target, the main one first. The other keys are its own. With none, there is no label and no box."""

    vessels: list[Vessel]


Answer = Prediction | Unreadable


class Answers(list[Answer]):
    """A list that a notebook shows with its photos."""

    def _repr_html_(self) -> str:
        from shipsight.reports.pages import render, thumbnails

        first = self[:_SHOWN]
        pictures = thumbnails([Crop(answer.path or "") for answer in first], Progress())
        return render("answers", shown=zip(first, pictures, strict=True), more=len(self) - len(first)).decode()
