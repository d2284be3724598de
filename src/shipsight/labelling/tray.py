"""The photos of a folder that is being labelled, each under an identity that outlasts a restart."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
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


class Tray:
    def __init__(self, folder: Path, describer: Describes, progress: Progress) -> None:
        self._folder, self._describer, self._progress = folder, describer, progress
        self._seen: dict[Path, tuple[float, Listed | None]] = {}  # with the time that each was saved
        self.photos: dict[str, Listed] = {}  # in order of identity, which is as good as random
        self._take_in(self._changed(), progress)

    def refresh(self) -> bool:
        """Takes in a few new photos, and forgets those that are gone. Returns whether anything changed."""
        before = len(self._seen)
        settled = [item for item in self._changed() if abs(time.time() - item[1]) > _SETTLED]
        if changed := bool(settled) or len(self._seen) != before:
            self._take_in(settled[:_NEW_AT_A_TIME], Progress())
        return changed

    def _changed(self) -> list[tuple[Path, float]]:
        present = {}
        for path in map(resolved, images_under(self._folder)):
            with suppress(OSError):
                present[path] = path.stat().st_mtime
        self._seen = {path: entry for path, entry in self._seen.items() if present.get(path) == entry[0]}
        return [item for item in present.items() if item[0] not in self._seen]

    def _take_in(self, files: list[tuple[Path, float]], progress: Progress) -> None:
        paths, unreadable = [path for path, _ in files], []
        described = progress.track(self._describer.describe(paths), "Recognising", len(paths))
        for (path, saved), identity, item in zip(files, map_ahead(identity_of, paths), described, strict=True):
            unreadable += [item] if isinstance(item, Unreadable) else []
            self._seen[path] = (
                saved,
                Listed(identity, path, item) if identity and isinstance(item, Description) else None,
            )
        if unreadable:
            self._progress.say(f"Left out {count(len(unreadable), 'unreadable file')}, such as {unreadable[0].path}.")
        self.photos = dict(sorted((photo.identity, photo) for _, photo in self._seen.values() if photo))
