"""Keeps up with a live source. Frames are dropped only while analysis is slower than they come, and then evenly."""

import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator

from shipsight.data.video.segments import Segment

_MOST_WAITING = 12
_HEADROOM = 1.15  # so that a backlog also shrinks
_REPORT_SECONDS = 60


class _Reader(threading.Thread):
    """Reads ahead, so that a burst is kept and a camera is never made to wait."""

    def __init__(self, segments: Iterator[Segment], stop: threading.Event, can_wait: bool) -> None:
        super().__init__(daemon=True)
        self._segments, self._stopped, self._can_wait = segments, stop, can_wait
        self.waiting: deque[Segment] = deque(maxlen=_MOST_WAITING)
        self.overflowed = 0
        self.failure: Exception | None = None

    def run(self) -> None:
        try:
            for segment in self._segments:
                while self._can_wait and len(self.waiting) == _MOST_WAITING and not self._stopped.wait(0.01):
                    pass
                self.overflowed += len(self.waiting) == _MOST_WAITING
                self.waiting.append(segment)
        except Exception as error:
            self.failure = error


def paced(
    segments: Iterator[Segment], interval: float, can_wait: bool, stop: threading.Event, log: Callable[[str], None]
) -> Generator[Segment]:
    """`can_wait` says that the source keeps what is not yet read, as a playlist does."""
    reader, costs = _Reader(segments, stop, can_wait), deque([0.0] * 5, maxlen=5)
    due, taken, skipped, reported, reported_at = 0.0, 0, 0, 0, time.monotonic() - 0.8 * _REPORT_SECONDS

    def report() -> None:
        nonlocal reported, reported_at
        if (dropped := skipped + reader.overflowed) > reported:
            log(f"Analysis can't keep up: {dropped:,} of {dropped + taken:,} frames so far were dropped. Lower --rate.")
            reported, reported_at = dropped, time.monotonic()

    reader.start()
    try:
        while not stop.is_set() and (reader.is_alive() or reader.waiting):
            if not reader.waiting:
                stop.wait(0.01)
                continue
            segment, cost = reader.waiting.popleft(), statistics.median(costs)
            if cost > interval and segment.time < due and reader.waiting:
                skipped += 1
                continue
            due, taken, began = max(due, segment.time - interval) + _HEADROOM * cost, taken + 1, time.monotonic()
            due = min(due, segment.time + _HEADROOM * cost)
            yield segment
            costs.append(time.monotonic() - began)
            if time.monotonic() - reported_at > _REPORT_SECONDS:
                report()
    finally:
        stop.set()
        reader.join(1)
        report()
    if reader.failure:
        raise reader.failure


def in_real_time(segments: Iterator[Segment], stop: threading.Event) -> Iterator[Segment]:
    began = None
    for segment in segments:
        began = began or time.monotonic() - segment.time
        stop.wait(max(0, began + segment.time - time.monotonic()))
        yield segment
