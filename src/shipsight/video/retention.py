"""Keeps a lookout's video and crops within a size, oldest first. A crop that a person has labelled is never deleted."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from shipsight.core.errors import ShipsightError, first_line
from shipsight.labelling.table import ProposalTable

PARTS = 20  # A video file takes this share of the limit, and a check is made each time that as much has been added.
MOST_CROPS = 20_000  # which keeps their table quick
_CROPS_SHARE = 0.25  # Video is far larger, and would otherwise push out crops that are only hours old.
_VIDEO, _CROP = re.compile(r"annotated(?:-(\d+))?\.mp4"), re.compile(r"track-(\d+)\.jpg")


def videos_in(folder: Path) -> dict[int, Path]:
    return _numbered(folder, _VIDEO)


def crops_in(folder: Path) -> dict[int, Path]:
    return _numbered(folder / "crops", _CROP)


def _numbered(folder: Path, pattern: re.Pattern[str]) -> dict[int, Path]:
    """The oldest first."""
    matches = ((pattern.fullmatch(path.name), path) for path in folder.glob("*"))
    return dict(sorted((int(match[1] or 1), path) for match, path in matches if match))


class Retention:
    def __init__(self, folder: Path, limit: int, table: ProposalTable, log: Callable[[str], None]) -> None:
        self._folder, self._limit, self._table, self._log = folder, limit, table, log
        self._added, self._stuck, self._begun = float(limit), False, False

    def grew(self, video_bytes: int = 0, crop_bytes: int = 0) -> None:
        self._added += video_bytes + (crop_bytes and max(crop_bytes, self._limit / MOST_CROPS))
        if self._added >= self._limit / PARTS:
            self._added = 0
            self._prune(self._limit * (1 - 2 / PARTS), round(MOST_CROPS * (1 - 1 / PARTS)))

    def _prune(self, room: float, most_crops: int) -> None:
        videos, crops = _sizes(videos_in(self._folder)), _sizes(crops_in(self._folder))
        if sum(videos.values()) + sum(crops.values()) <= room and len(crops) <= most_crops:
            return
        if not self._begun:
            self._log(
                f"To stay within {self._limit / 1e9:g} GB and {MOST_CROPS:,} crops, the oldest are being deleted."
            )
        self._begun = True
        try:
            labelled = self._table.labelled()
            crops = {path: size for path, size in crops.items() if path.resolve() not in labelled}
            old = _oldest(crops, max(_CROPS_SHARE * room, room - sum(videos.values())), most_crops)
            for path in self._table.delete_unlabelled(old):
                del crops[path]
            self._stuck = False
        except (ShipsightError, OSError) as error:
            if not self._stuck:
                self._log(f"{first_line(error)}. No crop is deleted until it is known which have labels.")
            self._stuck = True
        # The last is being written.
        for path in _oldest(videos, room - sum(crops.values()), len(videos))[: len(videos) - 1]:
            with suppress(OSError):  # A player may have it open.
                path.unlink()


def _sizes(files: dict[int, Path]) -> dict[Path, int]:
    sizes = {}
    for path in files.values():
        with suppress(OSError):  # A person may be moving it.
            sizes[path] = path.stat().st_size
    return sizes


def _oldest(sizes: dict[Path, int], room: float, most: int) -> list[Path]:
    """Those that must go for the rest to fit."""
    total, old = sum(sizes.values()), list[Path]()
    for path, size in sizes.items():
        if total <= room and len(sizes) - len(old) <= most:
            break
        total -= size
        old.append(path)
    return old
