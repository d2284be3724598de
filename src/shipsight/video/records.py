"""A lookout's tables and crops. Each track is in them as soon as it ends, and a second run adds to the first."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.outputs import append_whole, write_whole
from shipsight.core.text import read_text
from shipsight.data.shared_table import SharedTable
from shipsight.labelling.table import Proposal, ProposalTable
from shipsight.video.events import Event, TrackRecord, crop_name
from shipsight.video.retention import crops_in

# A table is read whole for each row that is added, so a long one is set aside and a new one begun.
_MOST_TABLE_BYTES, _MOST_LOG_BYTES = 4_000_000, 1_000_000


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
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder, self._say = folder, say
        self.labels = ProposalTable(folder / "crops/labels.csv")
        names = (re.fullmatch(r"track-(\d+)\.jpg", row["path"]) for row in self.labels.rows())
        # After a kill, a track may end a second time.
        self._listed = {number for path in sorted(folder.glob("tracks*.csv"))[-2:] for number in _leading_numbers(path)}
        # People move crops into class folders and delete tables, so the count is also kept on its own.
        self._counter = folder / ".last-track"
        used = [*self._listed, *crops_in(folder), *(int(name[1]) for name in names if name)]
        self.last_number = max(used + (_leading_numbers(self._counter) if self._counter.exists() else []), default=0)
        self._tracks = _Backlog(self._append, self.log)
        self._proposals = _Backlog(self.labels.append, self.log)
        self._append([])

    def add(self, record: TrackRecord, crop: bytes, worth: float, run: str) -> None:
        write_whole(self._counter, f"{self.last_number}\n".encode(), durable=False)
        path = self._folder / crop_name(record.track)
        if not path.exists():  # A crop that a person has labelled stays the one that they saw.
            write_whole(path, crop)
            self._proposals.add(proposal_for(path, record, worth, run))
        if record.track not in self._listed:
            self._tracks.add(record)

    def close(self) -> None:
        for backlog in (self._tracks, self._proposals):
            if backlog.waiting:
                backlog.add()
        if self._proposals.waiting:
            self.log("Some crops are not listed in crops/labels.csv. `serve --review` will add them.")
        if self._tracks.waiting:
            _append_tracks(aside := self._dated_table(), self._tracks.waiting)
            self.log(f"The tracks that tracks.csv could not take are in {aside.name}.")

    def log(self, line: str) -> None:
        stamped = f"{datetime.now(UTC).isoformat(timespec='seconds')} {line}\n"
        append_whole(path := self._folder / "watch.log", stamped.encode(errors="backslashreplace"))
        with suppress(OSError):
            if path.stat().st_size > _MOST_LOG_BYTES:
                path.replace(path.with_name("watch-earlier.log"))
        self._say(line)

    def _append(self, records: list[TrackRecord]) -> None:
        path = self._folder / "tracks.csv"
        if records and path.exists() and path.stat().st_size > _MOST_TABLE_BYTES:
            path.rename(self._dated_table())
        _append_tracks(path, records)

    def _dated_table(self) -> Path:
        return self._folder / f"tracks-{datetime.now(UTC):%Y%m%dT%H%M%S}.csv"


def proposal_for(crop: Path, said: TrackRecord | Event, worth: float, run: str) -> Proposal:
    return Proposal(
        path=str(crop),
        proposed=said.label or "",
        confidence=said.confidence,
        unknown=said.unknown,
        worth=worth,
        group=f"{run[:8]} track {said.track}",
    )


def _leading_numbers(path: Path) -> list[int]:
    with suppress(ShipsightError):
        return list(map(int, re.findall(r'(?m)^"?([0-9]{1,9})\b', read_text(path))))
    return []


def _append_tracks(path: Path, records: list[TrackRecord]) -> None:
    # To `train`, a column called `path` is one of photos.
    columns = ["waypoints" if name == "path" else name for name in TrackRecord.model_fields]
    SharedTable(path, ["track"] if path.exists() else columns, "tracks").save(
        record.model_dump(exclude={"path"})
        | {"waypoints": " | ".join(f"{at:.1f} {x:g} {y:g}" for at, x, y in record.path)}
        for record in records
    )
