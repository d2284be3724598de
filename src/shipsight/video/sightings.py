"""The latest that was said of each recent track, with its picture and any name that a person has given it."""

from pathlib import Path

from pydantic import BaseModel

from shipsight.video.database import Database
from shipsight.video.events import Event, crop_name

_KEPT = 200  # beside those that are still followed


class Sighting(BaseModel):
    latest: Event
    alert: str | None
    correction: str | None


class Sightings:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._crops: dict[int, bytes] = dict(database.run("SELECT track, crop FROM sightings WHERE crop IS NOT NULL"))
        self.corrections: dict[int, str] = {
            track: label
            for track, label in database.run("SELECT track, correction FROM sightings WHERE correction IS NOT NULL")
            if track in self._crops
        }

    def last_number(self) -> int:
        return self._database.run("SELECT max(track) FROM sightings")[0][0] or 0

    def add(self, event: Event) -> None:
        statement = """
            INSERT INTO sightings (track, event, alert) VALUES (?, ?, ?)
            ON CONFLICT (track) DO UPDATE SET event = excluded.event, alert = coalesce(alert, excluded.alert)
        """
        self._database.run(statement, event.track, event.model_dump_json(exclude={"path"}), event.alert)

    def keep_crop(self, track: int, crop: bytes) -> None:
        if self._crops.get(track) is not crop:
            self._crops[track] = crop
            self._database.run("UPDATE sightings SET crop = ? WHERE track = ?", crop, track)

    def end(self, track: int) -> None:
        """Its crop is now a file."""
        self._crops.pop(track, None)
        self.corrections.pop(track, None)
        self._database.run("UPDATE sightings SET crop = NULL WHERE track = ?", track)
        self._database.run("DELETE FROM sightings WHERE track <= ? AND crop IS NULL", track - _KEPT)

    def correct(self, track: int, label: str) -> None:
        self._database.run("UPDATE sightings SET correction = ? WHERE track = ?", label, track)
        if track in self._crops:
            self.corrections[track] = label

    def latest(self, most: int, up_to: int = 2**62) -> list[Sighting]:
        query = "SELECT event, alert, correction FROM sightings WHERE track <= ? ORDER BY track DESC LIMIT ?"
        return [
            Sighting(latest=Event.model_validate_json(event), alert=alert, correction=correction)
            for event, alert, correction in self._database.run(query, up_to, most)
        ]

    def of(self, track: int) -> Sighting | None:
        return next((item for item in self.latest(1, track) if item.latest.track == track), None)

    def crop(self, track: int) -> bytes | None:
        try:
            return (self._folder / crop_name(track)).read_bytes()
        except FileNotFoundError:
            return self._crops.get(track)
