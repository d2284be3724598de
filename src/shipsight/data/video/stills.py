"""A folder of timed stills, as many shore cameras leave."""

import re
import statistics
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from shipsight.core.errors import ImageError, ShipsightError, Unreadable
from shipsight.core.files import images_under, is_lookouts_crops
from shipsight.core.images import WORKING_SIDE, Crop, decode, read_exif
from shipsight.core.parallel import map_ahead
from shipsight.data.times import time_in, time_in_exif
from shipsight.data.video.feed import Feed
from shipsight.data.video.segments import Segment, preview_size

_SETTLED = 2  # seconds since its last change, before which a file may still be arriving
_COPIED = 0.3  # Files that were saved closer together than this were copied, and have lost their times.
_UNIX_TIME = re.compile(r"(?<!\d)([12]\d{9})(\d{3})?(?!\d)")


class Stills(Feed):
    def __init__(
        self, folder: Path, stop: threading.Event, start: float | None, every: float | None, follow: bool
    ) -> None:
        self._folder, self._every, self.live, self.stop = folder, every, follow, stop
        self.name, self.recording = str(folder), folder.resolve().as_uri()
        self._stamps: dict[Path, float | None] = {}
        self._listed = self._list()
        if not self._listed and not follow:
            raise ShipsightError(f"found no photos in the folder {folder}")
        saved = [stamp for stamp, path in self._listed if self._stamps[path] is None]
        if not every and len(saved) > 2 and _usual_gap(saved) < _COPIED:
            raise ShipsightError(
                f"the photos in {folder} have no time in their names or EXIF; give the seconds between them as --every"
            )
        self.spacing = _usual_gap([stamp for stamp, _ in self._listed])
        self.origin = self._listed[0][0] if self._listed else 0 if every else time.time()
        self.start = start or (None if every else self.origin)
        self.seconds = None if follow else self._listed[-1][0] - self.origin

    def segments(
        self, interval: float, log: Callable[[str], None], previews: bool = True, after: float | None = None
    ) -> Generator[Segment]:
        size: list[int] = []  # of every preview, even if the camera's changes
        last = -np.inf if after is None else after
        while not self.stop.is_set():
            due = [(stamp - self.origin, path) for stamp, path in self._listed]
            for (now, path), photo in map_ahead(
                lambda item: (item, decode(Crop(item[1]), 2 * WORKING_SIDE)), _spaced(due, interval, last)
            ):
                if self.stop.is_set():
                    return
                last = now
                if isinstance(photo, Unreadable):
                    log(f"Skipped {path}: {photo.error}.")
                    continue
                size = size or preview_size(photo.pixels.shape[1::-1])
                preview = np.array(Image.fromarray(photo.pixels).resize(size, Image.Resampling.BILINEAR))
                yield Segment(now, photo.pixels, [(now, preview)], photo.region[2] / photo.pixels.shape[1])
            if not self.live:
                return
            began = time.monotonic()
            with suppress(OSError):  # A camera may be deleting its oldest folder.
                self._listed = self._list()
            self.stop.wait(max(interval, 10 * (time.monotonic() - began)))

    def _list(self) -> list[tuple[float, Path]]:
        """In order of time."""
        paths = [path for path in images_under(self._folder) if not is_lookouts_crops(path.parent)]
        known = self._stamps
        paths = [path for path in paths if not self.live or path in known or _has_settled(path)]
        self._stamps = {path: known[path] if path in known else self._stamp(path) for path in paths}
        if self._every:
            return [(at * self._every, path) for at, path in enumerate(sorted(paths, key=_naturally))]
        return sorted((stamp or path.stat().st_mtime, path) for path, stamp in self._stamps.items())

    def _stamp(self, path: Path) -> float | None:
        named = "_".join(path.relative_to(self._folder).with_suffix("").parts)
        when = time_in(path.stem)
        with suppress(ImageError):
            when = when or time_in_exif(read_exif(path))
        # The date may be in the folders' names, and the seconds left out.
        if when := when or time_in(named) or time_in(re.sub(r"(?<=\d\d)(?=\D|$)(?![-_T .:]\d)", "00", named)):
            return when.timestamp()
        found = _UNIX_TIME.search(path.stem)
        return float(f"{found[1]}.{found[2] or 0}") if found else None


def _has_settled(path: Path) -> bool:
    return abs(time.time() - path.stat().st_mtime) > _SETTLED


def _naturally(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


def _usual_gap(stamps: list[float]) -> float:
    return statistics.median_low([later - earlier for earlier, later in pairwise(stamps)] or [0])


def _spaced(stills: list[tuple[float, Path]], interval: float, last: float) -> Iterator[tuple[float, Path]]:
    for now, path in stills:
        if now >= last + 0.9 * interval:
            yield (last := now), path
