"""Each frame's time, from stamps that may be missing, out of order or started afresh."""

import math
import time

import av

_REORDERING = 1.0  # A stamp that goes back by more seconds than this starts a new recording.
_MOST_DRIFT = 60  # seconds. A playlist runs up to half of this late.


class FrameClock:
    def __init__(self, step: float) -> None:
        """`step` is the usual time between frames."""
        self._step, self._now = step, -step
        # What to add to the stamp for showing, and to that for decoding.
        self._offsets: dict[str, float] = {}
        self._kind, self._last = "pts", -math.inf

    def time_of(self, frame: av.VideoFrame) -> float:
        base, expected = float(frame.time_base or 0), self._now + self._step
        stamps = {kind: stamp * base for kind in ("pts", "dts") if (stamp := getattr(frame, kind)) is not None}
        shown, self._last = self._last, stamps.get("pts", self._last)
        if self._last < shown - _REORDERING:
            self._offsets = {}
        elif self._last < shown and "dts" in stamps:
            self._kind = "dts"  # AVI stores no time for showing, and the guess at it follows the order of decoding.
        self._offsets = {kind: expected - stamp for kind, stamp in stamps.items()} | self._offsets
        stamped = self._kind in stamps and (self._kind == "dts" or self._last != shown)
        self._now = max(stamps[self._kind] + self._offsets[self._kind], self._now + 1e-3) if stamped else expected
        return self._now


class WallClock:
    """Ties a live stream's seconds to the time of day, though a camera's clock drifts and a machine's may be set."""

    def __init__(self, start: float | None, after: float | None) -> None:
        """To go on from an earlier run, give the Unix time of its second 0, and the second that it reached."""
        self._start = start
        self._shift = 0 if start is None or after is None else max(time.time() - start, after + 1e-3)

    def read(self, seconds: float) -> tuple[float, float]:
        """The frame's second, and the Unix time of second 0."""
        now = seconds + self._shift
        if self._start is None or abs(time.time() - now - self._start) > _MOST_DRIFT:
            self._start = time.time() - now
        return now, self._start
