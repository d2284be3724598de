"""A folder of features keyed by content, within a size limit. Losing any of it only costs time."""

import hashlib
import io
import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.core.files import cache_folder
from shipsight.core.outputs import write_whole

DEFAULT_GIGABYTES = 6.0
_OURS = re.compile(r"[0-9a-f]{40}\.features|\.[0-9a-f]{32}\.partial")


class FeatureCache:
    def __init__(self, recipe: str) -> None:
        """`recipe` names everything but the photo that the features depend on."""
        self._recipe = recipe
        self._folder = cache_folder() / "features"
        self._limit = _limit()
        self._lock = threading.Lock()
        self._size = 0

    @cached_property
    def _newest_first(self) -> list[tuple[float, int, Path]]:
        """Listed only when there is something to write, so that reading one entry stays quick."""
        entries = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if _OURS.fullmatch(path.name):
                    entries.append((path.stat().st_mtime, path.stat().st_size, path))
        self._size = sum(size for _, size, _ in entries)
        return sorted(entries, reverse=True)

    def keep(self, digests: list[str]) -> int:
        """Protects these photos' entries from eviction during this run, and returns how many exist."""
        wanted = {self._path(digest) for digest in digests}
        before = len(self._newest_first)
        self._newest_first = [entry for entry in self._newest_first if entry[2] not in wanted]
        kept = before - len(self._newest_first)
        self._reserve(0)
        return kept

    def get(self, digest: str) -> dict[str, np.ndarray] | None:
        path = self._path(digest)
        try:
            with np.load(path) as stored:
                features = dict(stored)
        except OSError, ValueError, EOFError, BadZipFile:
            return None
        with suppress(OSError):
            os.utime(path)
        return features

    def put(self, digest: str, features: Mapping[str, Any]) -> None:
        np.savez(packed := io.BytesIO(), **features)
        content = packed.getvalue()
        if self._reserve(len(content)):
            with suppress(ShipsightError):
                write_whole(self._path(digest), content, durable=False)

    def _path(self, digest: str) -> Path:
        return self._folder / f"{hashlib.sha256(f'{self._recipe} {digest}'.encode()).hexdigest()[:40]}.features"

    def _reserve(self, size: int) -> bool:
        """Evicts the least recently used. This run's own entries stay, or a set past the limit would never hit."""
        with self._lock:
            while self._newest_first and self._size + size > self._limit:
                _, freed, path = self._newest_first.pop()
                with suppress(OSError):
                    path.unlink(missing_ok=True)
                    self._size -= freed
            fits = self._size + size <= self._limit
            self._size += size * fits
            return fits


def _limit() -> float:
    setting = os.environ.get("SHIPSIGHT_CACHE_GB") or DEFAULT_GIGABYTES
    try:
        return float(setting) * 1e9
    except ValueError:
        raise ShipsightError(f"SHIPSIGHT_CACHE_GB must be a number of gigabytes, not '{setting}'") from None
