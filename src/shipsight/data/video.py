"""Frames from a video file, or from a live source that may drop, freeze or outrun us."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from shipsight.core.errors import ShipsightError

FROZEN_SECONDS = 10.0
_LONGEST_PAUSE, _PREVIEW_SIDE, _MOST_PREVIEWS = 5.0, 960, 120


@dataclass(frozen=True)
class Segment:
    """A frame to analyse, after the small previews that lead up to it. Times are seconds from the start."""

    time: float
    pixels: np.ndarray
    previews: list[tuple[float, np.ndarray]]  # ending with that frame's own


def without_secrets(address: str) -> str:
    """Passwords also hide in paths and queries, so only the scheme is shown, and the host where it is unmistakable."""
    scheme, is_stream, rest = address.partition("://")
    if not is_stream:
        return address
    found = re.fullmatch(r"(?:[^/?#]*@)?([\w.-]+|\[[\w:]+])(:\d+)?([/?][^@]*)?", rest)
    return f"{scheme}://{found[1] + (found[2] or '') if found else '...'}"


class Source:
    def __init__(self, address: str, log: Callable[[str], None], stop: threading.Event) -> None:
        self._address, self._log = address, log
        self.live = bool(re.match(r"\w{2,}://|/dev/video", address))
        self.name = without_secrets(address)
        self.stop = stop
        self._damaged = False
        if not self.live and not Path(address).is_file():
            raise ShipsightError(f"{address.rpartition('@')[2]}: no such video file")
        try:
            self._container = self._open()
        except (av.FFmpegError, OSError) as error:
            raise ShipsightError(f"can't open {self.name}: {error.strerror or 'it does not answer'}") from None
        self.seconds = None if self.live or not self._container.duration else self._container.duration / av.time_base

    def segments(self, interval: float, previews: bool = True) -> Iterator[Segment]:
        """One for each `interval`. A live source skips those that weren't asked for in time."""
        segments = _segmented(self._live_frames() if self.live else self._file_frames(), interval, previews)
        return _freshest(segments, self.stop) if self.live else segments

    def _open(self) -> av.container.InputContainer:
        if self.live:
            options = {"rtsp_transport": "tcp", "analyzeduration": "1000000"}
            container = av.open(self._address, options=options, timeout=FROZEN_SECONDS)
        else:
            # A playlist disguised as a video must not reach out to the network.
            container = av.open(f"file:{self._address}", options={"protocol_whitelist": "file"})
        if not container.streams.video:
            container.close()
            raise ShipsightError(f"{self.name} holds no video")
        return container

    def _decoded(self) -> Iterator[av.VideoFrame]:
        with self._container as container:
            for packet in container.demux(video=0):
                if self.stop.is_set():
                    return
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    self._damaged = True

    def _file_frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        step = 1 / float(self._container.streams.video[0].guessed_rate or 25)
        now, stamp = -step, None
        try:
            for frame in self._decoded():
                # Raw streams have no times, and joined recordings have times that jump back.
                passed = 0 if frame.time is None or stamp is None else frame.time - stamp
                now, stamp = now + (passed if passed > 0 else step), frame.time
                yield now, frame
        except av.FFmpegError:
            self._damaged = True
        if now < 0 and not self.stop.is_set():
            raise ShipsightError(f"{self.name} has no frame that can be decoded")
        if self._damaged:
            self._log(f"Parts of {self.name} are damaged and were skipped. Its last good frame is at {now:.1f} s.")

    def _live_frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        start, now, lost = time.monotonic(), 0.0, False
        while not self.stop.is_set():
            offset, picture, changed = None, b"", time.monotonic()
            try:
                for frame in self._decoded():
                    clock = time.monotonic() - start
                    # A real sensor has noise. The very same picture for this long is a stuck encoder.
                    if (sample := bytes(memoryview(frame.planes[0])[::97])) != picture:
                        picture, changed = sample, time.monotonic()
                    elif time.monotonic() - changed > 6 * FROZEN_SECONDS:
                        break
                    if lost:
                        self._log(f"{self.name} is back, after a gap of {clock - now:.1f} s from {now:.1f} s.")
                    stamp = clock if frame.time is None else frame.time
                    if offset is None or not -1 < stamp + offset - now < FROZEN_SECONDS:
                        offset = clock - stamp
                    now, lost = max(now + 1e-3, stamp + offset), False
                    yield now, frame
            except (av.FFmpegError, OSError):
                pass  # Its text may hold the address, and every cause gets the same cure.
            if not lost and not self.stop.is_set():
                self._log(f"Lost {self.name} at {now:.1f} s. Reconnecting.")
            lost = True
            self._reconnect()

    def _reconnect(self) -> None:
        pause = 0.25
        while not self.stop.wait(pause):
            try:
                self._container = self._open()
                return
            except (av.FFmpegError, OSError, ShipsightError):
                pause = min(2 * pause, _LONGEST_PAUSE)


def _segmented(frames: Iterator[tuple[float, av.VideoFrame]], interval: float, previews: bool) -> Iterator[Segment]:
    shrinker, converter = VideoReformatter(), VideoReformatter()
    size: list[int] = []  # of every preview, even if the camera's changes
    small: list[tuple[float, np.ndarray]] = []
    due, last = 0.0, None

    def upright(frame: av.VideoFrame, degrees: int) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(frame.to_ndarray(), round(degrees / 90)))

    def preview(frame: av.VideoFrame) -> np.ndarray:
        scale = min(1, _PREVIEW_SIDE / max(frame.width, frame.height))
        if not size:
            size.extend(max(2, 2 * round(side * scale / 2)) for side in (frame.width, frame.height))
        return upright(
            shrinker.reformat(frame, size[0], size[1], "rgb24", interpolation="FAST_BILINEAR"), frame.rotation
        )

    def segment(now: float, frame: av.VideoFrame) -> Segment:
        earlier = [item for item in small if item[0] < now]
        return Segment(
            now, upright(converter.reformat(frame, format="rgb24"), frame.rotation), [*earlier, (now, preview(frame))]
        )

    for now, frame in frames:
        last = now, frame
        if now >= due or len(small) >= _MOST_PREVIEWS:
            yield segment(now, frame)
            due, small, last = max(due + interval, now + interval / 2), [], None
        elif previews:
            small.append((now, preview(frame)))
    if last:
        yield segment(*last)


def _freshest(segments: Iterator[Segment], stop: threading.Event) -> Iterator[Segment]:
    """Reads in a thread, and keeps only the newest segments, so neither delay nor memory can build up."""
    waiting: deque[Segment] = deque(maxlen=2)
    failures: list[Exception] = []

    def read() -> None:
        try:
            for segment in segments:
                waiting.append(segment)
        except Exception as error:
            failures.append(error)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while not stop.is_set() and reader.is_alive():
            if waiting:
                yield waiting.popleft()
            else:
                stop.wait(0.01)
    finally:
        stop.set()
        reader.join(1)
    if failures:
        raise failures[0]
