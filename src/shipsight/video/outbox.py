"""Events wait on disk, and a thread sends them in order. Each is removed only once its receiver has it."""

import threading
from collections.abc import Callable
from contextlib import suppress

from shipsight.core.errors import ShipsightError
from shipsight.core.words import count
from shipsight.video.database import Database
from shipsight.video.receivers import Receiver, RejectedError, UndeliveredError

MOST_WAITING_BYTES = 200_000_000
_FIRST_PAUSE, _LONGEST_PAUSE, _LAST_CHANCE = 0.25, 5, 10  # seconds


class Outbox:
    def __init__(self, database: Database, receiver: Receiver, log: Callable[[str], None]) -> None:
        self._database, self.receiver, self._log = database, receiver, log
        self.trouble: str | None = None
        self._wake, self._closing, self._overflowing = threading.Event(), threading.Event(), False
        self.waiting, self._bytes = database.run(
            "SELECT count(*), total(length(body)) FROM outbox WHERE receiver = ?", receiver.kind
        )[0]
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._sender.start()

    def add(self, body: bytes) -> None:
        """Within the caller's transaction."""
        self._database.run("INSERT INTO outbox (receiver, body) VALUES (?, ?)", self.receiver.kind, body)
        self.waiting, self._bytes = self.waiting + 1, self._bytes + len(body)
        while self._bytes > MOST_WAITING_BYTES and (oldest := self._oldest()):
            self._remove(*oldest)
            if not self._overflowing:
                self._overflowing, most = True, MOST_WAITING_BYTES // 10**6
                self._log(f"Over {most} MB of events wait for {self.receiver.name}, so the oldest are being dropped.")
        self._wake.set()

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._sender.join(_LAST_CHANCE)
        if self.waiting:
            events = count(self.waiting, "event")
            self._log(f"Not yet sent to {self.receiver.name}: {events}. The next run in this folder sends what waits.")

    def _send_all(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            self._wake.clear()
            is_last_try = self._closing.is_set()
            try:
                self._empty()
            except (UndeliveredError, ShipsightError) as error:
                if not self.trouble:
                    self._remark(f"Can't send to {self.receiver.name}: {error}. Events wait on disk.")
                self.trouble, pause = str(error), min(2 * pause, _LONGEST_PAUSE)
                self._closing.wait(pause)
            else:
                pause = _FIRST_PAUSE
                if not self._closing.is_set():
                    self._wake.wait()
            if is_last_try:
                return

    def _empty(self) -> None:
        if not self._oldest():
            return
        with self.receiver.connected() as send:
            while oldest := self._oldest():
                try:
                    send(oldest[1])
                except RejectedError as error:
                    self._remark(f"{self.receiver.name} refused an event, which is dropped: {error}.")
                with self._database.together():
                    self._remove(*oldest)
                if self.trouble:
                    self._remark(f"{self.receiver.name} is back.")
                self.trouble = None
        self._overflowing = False

    def _oldest(self) -> tuple[int, bytes] | None:
        query = "SELECT serial, body FROM outbox WHERE receiver = ? ORDER BY serial LIMIT 1"
        return next(iter(self._database.run(query, self.receiver.kind)), None)

    def _remove(self, serial: int, body: bytes) -> None:
        """It may have been dropped while it was being sent."""
        if self._database.run("SELECT 1 FROM outbox WHERE serial = ?", serial):
            self._database.run("DELETE FROM outbox WHERE serial = ?", serial)
            self.waiting, self._bytes = self.waiting - 1, self._bytes - len(body)

    def _remark(self, line: str) -> None:
        with suppress(ShipsightError):  # A full disk is for the watching thread to report.
            self._log(line)
