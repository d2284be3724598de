"""The one SQLite file in a lookout's folder. A frame's events, counts and tracks are saved together or not at all."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shipsight.core.errors import ShipsightError, first_line

_VERSION = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 4000000;
CREATE TABLE IF NOT EXISTS bookmark (only INTEGER PRIMARY KEY, state TEXT);
CREATE TABLE IF NOT EXISTS sightings (track INTEGER PRIMARY KEY, event TEXT, alert TEXT, correction TEXT, crop BLOB);
CREATE TABLE IF NOT EXISTS crossings (
    track INTEGER, label TEXT, line TEXT, direction TEXT, hour TEXT, recording TEXT, place REAL, run TEXT
);
CREATE INDEX IF NOT EXISTS by_track ON crossings (track);
CREATE INDEX IF NOT EXISTS by_hour ON crossings (hour, line, direction, label);
CREATE INDEX IF NOT EXISTS by_place ON crossings (recording, place);
CREATE TABLE IF NOT EXISTS outbox (serial INTEGER PRIMARY KEY AUTOINCREMENT, receiver TEXT, body BLOB);
CREATE INDEX IF NOT EXISTS by_receiver ON outbox (receiver, serial);
PRAGMA user_version = {_VERSION};
"""


class Database:
    """Any thread may use it."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        with self._reporting():
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            # Only one process has the folder. Saying so lets write-ahead logging work on a network drive too.
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            if self._connection.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                self.close()
                raise ShipsightError(f"{path} is from a newer shipsight; upgrade, or name another folder")
            self._connection.executescript(_SCHEMA)

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._reporting():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._reporting(), self._connection:
            self._connection.execute("BEGIN")
            yield

    def close(self) -> None:
        with self._reporting():
            self._connection.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise ShipsightError(f"can't use {self._path}: {first_line(error)}") from None
