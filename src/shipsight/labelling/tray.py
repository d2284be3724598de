"""The photos of a folder that is being labelled, each under an identity that outlasts a restart."""

import hashlib
import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple, Protocol

from shipsight.core.errors import Unreadable
from shipsight.core.files import images_under
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.core.words import count
from shipsight.inference.descriptions import Description

_SETTLED = 1  # seconds since its last change, before which a file may still be arriving
_NEW_AT_A_TIME = 16  # so that no request waits long for them
_FIRST_PHOTOS = 64  # enough to set the axes of a describer that has no model
_OPENING_SECONDS, _LISTING_SECONDS = 10, 2

resolved = lru_cache(200_000)(Path.resolve)


class Describes(Protocol):
    def describe(self, paths: Sequence[Path]) -> Iterator[Description | Unreadable]: ...


class Listed(NamedTuple):
    identity: str
    path: Path
    description: Description


def identity_of(path: Path) -> str | None:
    """Of its place and its content, because every folder that `watch` writes has a track-00001.jpg."""
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(path))).hexdigest()[:24]
    return None


class _File(NamedTuple):
    saved: float
    identity: str | None


class Tray:
    """It takes photos in by order of identity, so those that it has are a fair sample, and the rest come after them."""

    def __init__(self, folder: Path, describer: Describes, progress: Progress) -> None:
        self._folder, self._describer, self._progress = folder, describer, progress
        self._files: dict[Path, _File] = {}
        self._described: dict[Path, Listed | None] = {}
        self._lock = threading.Lock()
        self.photos: dict[str, Listed] = {}  # in order of identity, which is as good as random
        self.arriving = 0  # files that have been listed and not yet described
        self._list(settled=-math.inf)
        self._take_in(_FIRST_PHOTOS, _OPENING_SECONDS, progress)
        while self.arriving and not self.photos:
            self._take_in(_FIRST_PHOTOS, 0, progress)

    def refresh(self) -> None:
        """Takes in a few new photos and forgets those that are gone, unless another thread is doing so."""
        if self._lock.acquire(blocking=False):
            try:
                before = self._files
                self._list(_SETTLED)
                if self.arriving or self._files != before:
                    self._take_in(_NEW_AT_A_TIME, 0, Progress())
            finally:
                self._lock.release()

    def catch_up(self, stop: threading.Event) -> None:
        with self._lock:
            while self.arriving and not stop.is_set():
                self._list(_SETTLED)
                self._take_in(_NEW_AT_A_TIME, _LISTING_SECONDS, Progress())

    def _list(self, settled: float) -> None:
        present = {}
        for path in map(resolved, images_under(self._folder)):
            with suppress(OSError):
                present[path] = path.stat().st_mtime
        self._files = {path: file for path, file in self._files.items() if present.get(path) == file.saved}
        self._described = {path: photo for path, photo in self._described.items() if path in self._files}
        new = [path for path in present.keys() - self._files if abs(time.time() - present[path]) > settled]
        for path, identity in zip(new, map_ahead(identity_of, new), strict=True):
            self._files[path] = _File(present[path], identity)

    def _take_in(self, least: int, seconds: float, progress: Progress) -> None:
        deadline, unreadable = time.monotonic() + seconds, list[Unreadable]()
        waiting = sorted(self._files.keys() - self._described, key=lambda path: self._files[path].identity or "")
        for paths in chain([waiting[:least]], batched(waiting[least:], _NEW_AT_A_TIME, strict=False)):
            described = progress.track(self._describer.describe(paths), "Recognising", len(paths))
            for path, item in zip(paths, described, strict=True):
                identity = self._files[path].identity
                unreadable += [item] if isinstance(item, Unreadable) else []
                self._described[path] = (
                    Listed(identity, path, item) if identity and isinstance(item, Description) else None
                )
            if time.monotonic() >= deadline:
                break
            progress = Progress()
        if unreadable:
            self._progress.say(f"Left out {count(len(unreadable), 'unreadable file')}, such as {unreadable[0].path}.")
        self.photos = dict(sorted((photo.identity, photo) for photo in self._described.values() if photo))
        self.arriving = len(self._files) - len(self._described)
