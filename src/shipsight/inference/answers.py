"""What a model says of a photo."""

from pydantic import BaseModel

from shipsight.core.boxes import Box
from shipsight.core.errors import Unreadable
from shipsight.model.calibration import UnknownReason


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


class Vessel(Prediction):
    """A target that was found. One that is too small to name has no label, and a confidence of 0."""

    label: str | None  # type: ignore[assignment]
    detection_score: float


class Scene(Vessel):
    """Every target, the main one first. The other keys are its own. With none, there is no label and no box."""

    vessels: list[Vessel]


Answer = Prediction | Unreadable
