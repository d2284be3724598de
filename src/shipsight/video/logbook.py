"""A lookout's folder: all that it has seen, counted and still has to send."""

import base64
import io
import json
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock, Timeout

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.images import load_photo
from shipsight.core.outputs import claim_folder, write_whole
from shipsight.core.progress import Progress
from shipsight.core.words import printable
from shipsight.labelling.table import Change
from shipsight.labelling.uncertainty import uncertainty
from shipsight.reports.pictures import encoded, fitted
from shipsight.tracking.lines import Line
from shipsight.tracking.track import Track
from shipsight.video.bookmark import Bookmark
from shipsight.video.counts import Counts
from shipsight.video.database import Database
from shipsight.video.events import Event, TrackRecord, crop_name
from shipsight.video.orders import Orders
from shipsight.video.outbox import Outbox
from shipsight.video.records import Records, proposal_for
from shipsight.video.retention import Retention
from shipsight.video.sightings import Sightings

_SAVING_SECONDS, _TOTALLING_SECONDS = 10, 10
_ALERT_SIDE = 640


class Logbook:
    def __init__(self, folder: Path, orders: Orders, progress: Progress) -> None:
        self.folder, self.camera, self._send_all = folder, printable(folder.resolve().name), orders.send_all
        claim_folder(folder, "watch")
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=0, thread_local=False))
            except Timeout:
                raise ShipsightError(f"another `watch` is writing to {folder}; name another folder") from None
            self._records = stack.enter_context(closing(Records(folder, progress.say)))
            self._database = database = stack.enter_context(closing(Database(folder / ".journal")))
            self.log, self.counts, self.sightings = (
                self._records.log,
                Counts(database, folder),
                Sightings(database, folder),
            )
            self._records.last_number = max(self._records.last_number, self.sightings.last_number())
            self.retention = Retention(folder, orders.keep_bytes, self._records.labels, self.log)
            self.outboxes = [stack.enter_context(closing(Outbox(database, to, self.log))) for to in orders.receivers]
            stack.callback(self._write_totals)
            self.close = stack.pop_all().close
        self._filing = threading.Lock()  # A person may label a crop just as its track ends.
        self._saved_at = self._totalled_at = self._superseded = 0.0
        self._totals_due, self._totals_stuck = False, False

    def new_number(self) -> int:
        self._records.last_number += 1
        return self._records.last_number

    def bookmark(self) -> Bookmark | None:
        """Of the last run."""
        for (state,) in self._database.run("SELECT state FROM bookmark"):
            mark = Bookmark.model_validate_json(state)
            for track in mark.tracks:
                track.looks.crop = self.sightings.crop(track.number or 0) or b""
            return mark
        return None

    def enter(
        self,
        mark: Bookmark,
        lines: list[Line],
        events: list[Event],
        ended: dict[Track, TrackRecord],
        last: bool = False,
    ) -> None:
        """Files come first, as writing one twice does no harm. With no news, a kill loses nothing but work."""
        for track, record in ended.items():
            with self._filing:
                self._records.add(record, track.looks.crop, uncertainty(mark.said[record.track].answer), mark.run)
            self.retention.grew(crop_bytes=len(track.looks.crop))
            del mark.said[record.track]
        if events or ended or last or time.monotonic() - self._saved_at > _SAVING_SECONDS:
            self._save(mark, lines, events, list(ended))
        if time.monotonic() - self._totalled_at > _TOTALLING_SECONDS:
            self._write_totals()

    def correct(self, track: int, label: str, previous: str) -> None:
        """The crop becomes a training photo, and the vessel's crossings count under its new name."""
        with self._filing:
            sighting, crop = self.sightings.of(track), self.sightings.crop(track)
            if not (sighting and crop):
                raise ShipsightError(f"track {track}'s picture is no longer kept, so nothing was saved")
            path, labels = self.folder / crop_name(track), self._records.labels
            if not any(row["path"] == path.name for row in labels.rows()):
                labels.append([proposal_for(path, sighting.latest, 0, sighting.latest.id)])
            labels.confirm([Change(path.name, label, previous)])
            if not path.exists():
                write_whole(path, crop)
        with self._database.together():
            self.sightings.correct(track, label)
            self.counts.rename(track, label)
        self._totals_due = True
        self._write_totals()

    def _save(self, mark: Bookmark, lines: list[Line], events: list[Event], ended: list[Track]) -> None:
        crops = {track.number: track.looks.crop for track in [*mark.tracks, *ended] if track.number}
        with self._database.together():
            for line in lines if mark.recording else ():
                self.counts.supersede(mark, line.name, self._superseded)
            for event in events:
                self._note(event, mark, crops[event.track])
            for number, crop in crops.items():
                self.sightings.keep_crop(number, crop)
            for track in ended:
                self.sightings.end(track.number or 0)
            self._database.run("REPLACE INTO bookmark VALUES (1, ?)", mark.model_dump_json())
        self._saved_at, self._superseded = time.monotonic(), mark.position or 0
        self._totals_due |= bool(lines and (events or not self._totalled_at))

    def _note(self, event: Event, mark: Bookmark, crop: bytes) -> None:
        self.sightings.add(event)
        if event.event == "crossed":
            self.counts.add(event, mark)
        self.counts.rename(event.track, self.sightings.corrections.get(event.track, event.counted_as))
        if self.outboxes and (event.alert or self._send_all):
            body = json.dumps(event.model_dump() | ({"crop": _small(crop)} if event.alert else {})).encode()
            for outbox in self.outboxes:
                outbox.add(body)

    def _write_totals(self) -> None:
        if self._totals_due:
            self._totals_due, began = False, time.monotonic()
            try:
                self.counts.write(self.camera)
                self._totals_stuck = False
            except ShipsightError as error:
                if not self._totals_stuck:
                    self.log(f"{first_line(error)}. Counting goes on, and the totals are written once it can be.")
                self._totals_due = self._totals_stuck = True
            # Years of totals take a while, so they are written less often.
            self._totalled_at = time.monotonic() + 50 * (time.monotonic() - began)


def _small(crop: bytes) -> str:
    return base64.b64encode(encoded(fitted(load_photo(io.BytesIO(crop)).pixels, _ALERT_SIDE))).decode()
