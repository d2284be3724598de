"""How far a run has got, with all that it takes to go on from there after a kill."""

import uuid

from pydantic import BaseModel, Field

from shipsight.inference.answers import Vessel
from shipsight.tracking.track import Track


class Said(BaseModel):
    """What has been announced of a track."""

    answer: Vessel
    present: bool = False
    alerted: bool = False


class Bookmark(BaseModel):
    key: str  # A later run goes on from here only if its source, model and orders give the same.
    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    source: str
    recording: str | None
    origin: float
    start: float | None
    position: float | None = None  # the last second that was analysed
    size: tuple[float, float] = (1, 1)  # of the frame, in pixels
    finished: bool = False
    tracks: list[Track] = []
    said: dict[int, Said] = {}  # by number
