"""What `watch` leaves in its folder. Each track is on disk as soon as it ends, and a second run adds to the first."""

import re
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from shipsight.auditing.doubt import doubt
from shipsight.core.outputs import append_whole, write_whole
from shipsight.core.pictures import encoded
from shipsight.core.results import Prediction, Proposal, TrackRecord
from shipsight.core.sheets import csv_bytes
from shipsight.data.proposals import ProposalTable
from shipsight.video.tracks import Track


class Records:
    def __init__(self, folder: Path, source: str, live: bool) -> None:
        self._folder, self._source, self._live, self._started = folder, source, live, datetime.now(UTC)
        self._table = ProposalTable(folder / "crops/labels.csv")
        names = [path.name for path in folder.glob("crops/*")] + [row["path"] for row in self._table.rows()]
        numbers = [int(found[1]) for name in names if (found := re.fullmatch(r"track-(\d+)\.jpg", name))]
        self.first_number = max(numbers, default=0) + 1
        videos = (folder / f"annotated{'' if number == 1 else f'-{number}'}.mp4" for number in count(1))
        self.video = next(path for path in videos if not path.exists())
        if not (folder / "tracks.csv").exists():
            write_whole(folder / "tracks.csv", csv_bytes([TrackRecord.model_fields]))

    def add(self, track: Track, answer: Prediction) -> TrackRecord:
        assert track.number
        assert isinstance(track.crop, np.ndarray)
        crop = f"crops/track-{track.number:05}.jpg"
        seen = self._started + timedelta(seconds=track.first_seen)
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
            time=seen.isoformat(timespec="seconds") if self._live else None,
        )
        write_whole(self._folder / crop, encoded(Image.fromarray(track.crop), quality=95))
        append_whole(self._folder / "tracks.csv", csv_bytes([record.model_dump().values()]))
        self._table.append(
            Proposal(
                path=str(self._folder / crop),
                proposed=answer.label,
                confidence=answer.confidence,
                unknown=answer.unknown,
                worth=doubt(answer),
                group=f"{self._started:%Y%m%dT%H%M%S} track {track.number}",
            )
        )
        return record

    def log(self, line: str) -> None:
        stamped = f"{datetime.now(UTC).isoformat(timespec='seconds')} {line}\n"
        append_whole(self._folder / "watch.log", stamped.encode(errors="backslashreplace"))
