"""Each frame's time, from stamps that may be missing, out of order or started afresh."""

import math

import av

_REORDERING = 1.0  # A stamp that goes back by more seconds than this starts a new recording.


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
