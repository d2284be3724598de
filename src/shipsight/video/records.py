"""What `watch` leaves in its folder. Each track is on disk as soon as it ends, and a second run adds to the first."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.outputs import append_whole, write_whole
from shipsight.core.text import read_text
from shipsight.data.shared_table import SharedTable
from shipsight.inference.answers import Vessel
from shipsight.labelling.table import Proposal, ProposalTable
from shipsight.labelling.uncertainty import uncertainty
from shipsight.model.calibration import UnknownReason
from shipsight.reports.pictures import encoded
from shipsight.video.tracks import Track


class TrackRecord(BaseModel):
    track: int
    first_seen: float  # seconds from the start
    last_seen: float
    label: str | None  # None if it was too small to name
    confidence: float
    unknown: bool
    unknown_score: float
    looks: int
    crop: str
    source: str
    time: str | None  # when it was first seen, in UTC, for a live source
    unknown_reason: UnknownReason | None = None


class _Backlog:
    """Rows for a table that a spreadsheet may have locked, or saved in a form that can't be read. They wait."""

    def __init__(self, write: Callable[[list[Any]], None], log: Callable[[str], None]) -> None:
        self._write, self._log = write, log
        self.waiting: list[Any] = []

    def add(self, *rows: object) -> None:
        stuck = bool(self.waiting)
        self.waiting += rows
        try:
            self._write(self.waiting)
            self.waiting = []
        except (ShipsightError, OSError) as error:
            if not stuck:
                self._log(f"{first_line(error)}. Watching goes on, and new rows wait until it can be written.")


class Records:
    def __init__(self, folder: Path, source: str, live: bool, say: Callable[[str], None]) -> None:
        self._folder, self._source, self._live, self._started = folder, source, live, datetime.now(UTC)
        self._say = say
        table = ProposalTable(folder / "crops/labels.csv")
        names = [path.name for path in folder.glob("crops/*")] + [row["path"] for row in table.rows()]
        numbers = [int(found[1]) for name in names if (found := re.fullmatch(r"track-(\d+)\.jpg", name))]
        # People move crops into class folders and delete tables, so the count is also kept on its own.
        self._counter = folder / ".last-track"
        listed = [_leading_numbers(path) for path in (self._counter, *folder.glob("tracks*.csv")) if path.is_file()]
        self._last_number = max([*numbers, *(number for part in listed for number in part)], default=0)
        self.first_number = self._last_number + 1
        videos = (folder / f"annotated{'' if number == 1 else f'-{number}'}.mp4" for number in count(1))
        self.video = next(path for path in videos if not path.exists())
        self._tracks = _Backlog(lambda records: _append_tracks(folder / "tracks.csv", records), self.log)
        self._proposals = _Backlog(table.append, self.log)
        _append_tracks(folder / "tracks.csv", [])

    def add(self, track: Track, answer: Vessel) -> TrackRecord:
        assert track.number
        assert isinstance(track.crop, np.ndarray)
        crop = f"crops/track-{track.number:05}.jpg"
        appeared = self._started + timedelta(seconds=track.first_seen)
        record = TrackRecord(
            track=track.number,
            first_seen=round(track.first_seen, 2),
            last_seen=round(track.last_seen, 2),
            label=answer.label,
            confidence=answer.confidence,
            unknown=answer.unknown,
            unknown_score=answer.unknown_score,
            looks=track.looks,
            crop=crop,
            source=self._source,
            time=appeared.isoformat(timespec="seconds") if self._live else None,
            unknown_reason=answer.unknown_reason,
        )
        self._last_number = max(self._last_number, track.number)
        write_whole(self._counter, f"{self._last_number}\n".encode(), durable=False)
        write_whole(self._folder / crop, encoded(Image.fromarray(track.crop), quality=95))
        self._tracks.add(record)
        self._proposals.add(
            Proposal(
                path=str(self._folder / crop),
                proposed=answer.label or "",
                confidence=answer.confidence,
                unknown=answer.unknown,
                worth=uncertainty(answer),
                group=f"{self._started:%Y%m%dT%H%M%S} track {track.number}",
            )
        )
        return record

    def close(self) -> None:
        for backlog in (self._tracks, self._proposals):
            if backlog.waiting:
                backlog.add()
        if self._proposals.waiting:
            self.log("Some crops are not listed in crops/labels.csv. `serve --review` will add them.")
        if self._tracks.waiting:
            aside = self._folder / f"tracks-{self._started:%Y%m%dT%H%M%S}.csv"
            _append_tracks(aside, self._tracks.waiting)
            self.log(f"The tracks that tracks.csv could not take are in {aside.name}.")

    def log(self, line: str) -> None:
        stamped = f"{datetime.now(UTC).isoformat(timespec='seconds')} {line}\n"
        append_whole(self._folder / "watch.log", stamped.encode(errors="backslashreplace"))
        self._say(line)


def _leading_numbers(path: Path) -> list[int]:
    with suppress(ShipsightError):
        return list(map(int, re.findall(r'(?m)^"?([0-9]{1,9})\b', read_text(path))))
    return []


def _append_tracks(path: Path, records: list[TrackRecord]) -> None:
    table = SharedTable(path, ["track"] if path.exists() else list(TrackRecord.model_fields), "tracks")
    table.save(record.model_dump() for record in records)
