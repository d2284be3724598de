"""Decides what to say of each track, and when."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shipsight.core.boxes import centres_of
from shipsight.inference.answers import Vessel
from shipsight.tracking.course import Waypoint
from shipsight.tracking.lines import Line, Passage
from shipsight.tracking.track import Track
from shipsight.video.bookmark import Bookmark, Said
from shipsight.video.events import Event, Kind, TrackRecord, crop_name, utc
from shipsight.video.orders import UNFAMILIAR

_PARTLY_SEEN_SECONDS = 10  # After this, a vessel is unlikely ever to fit in the frame.


class Announcer:
    def __init__(self, bookmark: Bookmark, camera: str, alerts: frozenset[str], new_number: Callable[[], int]) -> None:
        self._mark, self._camera, self._alerts, self._new_number = bookmark, camera, alerts, new_number

    @property
    def _now(self) -> float:
        return self._mark.position or 0

    def seen(self, track: Track, answer: Vessel | None, lines: list[Line]) -> Iterator[Event]:
        """For a track that is in view. It has an `answer` once it is confirmed and credible."""
        box, before = track.motion.box, track.passages
        # A line that is moved is a new one.
        track.passages = {repr(line): before.get(repr(line)) or Passage(box) for line in lines}
        for line in lines:
            track.passages[repr(line)].follow(line, box, self._now)
        if answer is None:
            return
        track.number = track.number or self._new_number()
        said = self._mark.said.setdefault(track.number, Said(answer=answer))
        renamed, said.answer = _name(said.answer) != _name(answer), answer
        alert = self._alert(track, said, leaving=False)
        if not said.present or renamed or alert:
            yield self._event("renamed" if said.present else "appeared", track, alert=alert)
            said.present = True
        yield from self._crossings(track, lines, leaving=False)

    def gone(self, track: Track, lines: list[Line]) -> Iterator[Event]:
        if (said := self._mark.said.get(track.number or 0)) and said.present:
            yield from self._crossings(track, lines, leaving=True)
            yield self._event("left", track, alert=self._alert(track, said, leaving=True), path=self._path(track))
            said.present, track.passages = False, {}

    def record(self, track: Track) -> TrackRecord:
        assert track.number
        return TrackRecord(
            **self._description(track),
            first_seen=round(track.first_seen, 2),
            last_seen=round(track.last_seen, 2),
            unknown_score=self._mark.said[track.number].answer.unknown_score,
            looks=track.looks.count,
            crop=crop_name(track.number),
            source=self._mark.source,
            time=utc(self._mark.start, track.first_seen, "seconds"),
            path=self._path(track),
        )

    def _crossings(self, track: Track, lines: list[Line], leaving: bool) -> Iterator[Event]:
        # A box that has only ever lain inside a larger one is a part of that ship.
        for line in lines if track.moved and 4 * track.hits_alone >= min(track.hits, 12) else ():
            if (passage := track.passages.get(repr(line))) and passage.has_crossed(line, self._now, leaving):
                direction = line.towards(passage.side, np.array(self._mark.size))
                yield self._event("crossed", track, line=line.name, direction=direction)

    def _alert(self, track: Track, said: Said, leaving: bool) -> str | None:
        """A poor view has another reason than `unfamiliar`. So would a bow alone, if the model could tell."""
        answer, well_seen = said.answer, bool(track.looks.clear) or self._now - track.first_seen >= _PARTLY_SEEN_SECONDS
        order: str | None
        if answer.unknown:
            order = UNFAMILIAR if answer.unknown_reason == UNFAMILIAR and well_seen and not leaving else None
        else:
            order = answer.label if well_seen or leaving else None
        if said.alerted or order not in self._alerts:
            return None
        said.alerted = True
        return order

    def _event(self, kind: Kind, track: Track, **particulars: Any) -> Event:
        mark, box = self._mark, (track.box * np.tile(self._mark.size, 2)).round(1).tolist()
        # It depends on no track's number, so that a recording that is watched again gives the same.
        what = self._camera, mark.recording or mark.run, f"{mark.origin + self._now:.3f}", kind, box
        identity = ascii((what, particulars.get("line"), particulars.get("alert")))
        return Event(
            **self._description(track) | particulars,
            event=kind,
            seconds=round(self._now, 2),
            time=utc(mark.start, self._now),
            box=box,
            camera=self._camera,
            id=hashlib.sha256(identity.encode()).hexdigest()[:20],
        )

    def _description(self, track: Track) -> dict[str, Any]:
        answer = self._mark.said[track.number or 0].answer
        keys = answer.model_dump(include={"label", "confidence", "unknown", "unknown_reason"})
        direction = track.course.direction if track.moved else None
        return keys | {"track": track.number, "moved": track.moved, "direction": direction}

    def _path(self, track: Track) -> list[Waypoint]:
        points = [*track.course.waypoints, (track.last_seen, *centres_of(track.box))]
        width, height = self._mark.size
        return list({now: (round(now, 2), round(x * width), round(y * height)) for now, x, y in points}.values())


def _name(answer: Vessel) -> tuple[str | None, str | None]:
    return answer.label, answer.unknown_reason
