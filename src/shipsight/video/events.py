"""What a lookout says: events as they happen, and a record of each track when it ends."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from shipsight.core.boxes import Box
from shipsight.model.calibration import UnknownReason
from shipsight.tracking.course import Direction, Waypoint

Kind = Literal["appeared", "renamed", "crossed", "left"]
UNKNOWN = "unknown"


class Event(BaseModel):
    event: Kind
    track: int
    seconds: float  # from the start
    time: str | None  # in UTC
    label: str | None  # None if it is too small to name
    confidence: float
    unknown: bool
    unknown_reason: UnknownReason | None
    box: Box  # in pixels
    moved: bool
    direction: Direction | None
    line: str | None = None  # that it crossed
    alert: str | None = None  # the order that it answers, on one event of a track at most
    path: list[Waypoint] | None = None  # when it has left
    camera: str
    id: str  # the same if it is sent twice

    @property
    def counted_as(self) -> str:
        return UNKNOWN if self.unknown or self.label is None else self.label


class TrackRecord(BaseModel):
    track: int
    first_seen: float  # seconds from the start
    last_seen: float
    label: str | None
    confidence: float
    unknown: bool
    unknown_score: float
    looks: int
    crop: str
    source: str
    time: str | None  # when it was first seen, in UTC
    unknown_reason: UnknownReason | None = None
    moved: bool = False
    direction: Direction | None = None
    path: list[Waypoint] = []


def utc(start: float | None, seconds: float, unit: str = "milliseconds") -> str | None:
    return None if start is None else datetime.fromtimestamp(start + seconds, UTC).isoformat(timespec=unit)


def crop_name(track: int) -> str:
    return f"crops/track-{track:05}.jpg"
