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


class Scene(Prediction):
    """Every detected vessel, the main one first. The other keys are its own, or the whole photo's if there is none."""

    vessels: list[Prediction]


Answer = Prediction | Unreadable
