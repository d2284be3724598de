"""Opens a video file, or a live source that may drop or freeze."""

import hashlib
import math
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av

from shipsight.core.errors import ShipsightError
from shipsight.data.times import time_in
from shipsight.data.video.clock import FrameClock, WallClock
from shipsight.data.video.feed import Feed, unix_time
from shipsight.data.video.pacing import in_real_time, paced
from shipsight.data.video.segments import Segment, TimedFrame, segmented

FROZEN_SECONDS = 10.0
_LONGEST_PAUSE, _MOST_PATIENCE = 5.0, 6
_PICTURE_FORMATS = re.compile(r"image2.*|\w+_pipe")


def without_secrets(address: str) -> str:
    """Passwords also hide in paths and queries, so only the scheme is shown, and the host where it is unmistakable."""
    scheme, is_stream, rest = address.partition("://")
    if not is_stream:
        return address
    found = re.fullmatch(r"(?:[^/?#]*@)?([\w.-]+|\[[\w:]+])(:\d+)?([/?][^@]*)?", rest)
    return f"{scheme}://{found[1] + (found[2] or '') if found else '...'}"


def is_remote(address: str) -> bool:
    return bool(re.match(r"\w{2,}://", address))


class Source(Feed):
    def __init__(self, address: str, stop: threading.Event, start: float | None = None, follow: bool = False) -> None:
        """With `follow`, a file plays in real time, as a camera would."""
        self._address, self.stop, self.name, self._remote = address, stop, without_secrets(address), is_remote(address)
        self._device = not self._remote and Path(address).is_char_device()
        # In multiples of FROZEN_SECONDS. A playlist is silent while each of its segments is recorded.
        self._damaged, self._patience = False, 3 if ".m3u8" in address else 1
        if not (self._remote or self._device or Path(address).is_file()):
            raise ShipsightError(f"{address.rpartition('@')[2]}: no such video file")
        try:
            self._container = container = self._open()
        except (av.FFmpegError, OSError) as error:
            raise ShipsightError(f"can't open {self.name}: {error.strerror or 'it does not answer'}") from None
        form = container.format.name
        self._is_playlist, self._is_picture = form == "hls", bool(_PICTURE_FORMATS.fullmatch(form))
        # A file on a web server has a length, in seconds or in bytes. Cameras that must state one give 2³¹ - 1 or more.
        ends = container.duration or (
            not self._is_playlist and form != "mpjpeg" and 0 < (container.size or 0) < 2**31 - 1
        )
        is_download = address.lower().startswith(("http", "ftp")) and ends and not self._is_picture
        self.live = follow or self._device or (self._remote and not is_download)
        if self._device or (self._remote and not is_download):
            return
        self.seconds = container.duration / av.time_base if container.duration else None
        self.recording = self._identity()
        self.start = start or self._recorded_at() or (time.time() if follow else None)

    def segments(
        self, interval: float, log: Callable[[str], None], previews: bool = True, after: float | None = None
    ) -> Generator[Segment]:
        self._log = log
        if not self.recording:
            segments = segmented(self._clocked(self._live_frames(interval), after), interval, previews)
            return paced(segments, interval, self._is_playlist, self.stop, log)
        segments = segmented(self._file_frames(after), interval, previews, 0 if after is None else after + interval)
        return paced(in_real_time(segments, self.stop), interval, True, self.stop, log) if self.live else segments

    def _identity(self) -> str:
        """It outlasts a new name. A file that is still being recorded keeps it too."""
        if self._remote:
            return f"{self.name} {self._container.size} {self._container.duration}"
        with Path(self._address).open("rb") as file:
            return hashlib.sha256(file.read(1 << 22)).hexdigest()

    def _recorded_at(self) -> float | None:
        tags = {key.lower(): value for key, value in self._container.metadata.items()}
        for key in ("com.apple.quicktime.creationdate", "creation_time"):
            with suppress(ShipsightError):  # A camera with no clock writes 1904 or 1970.
                if start := unix_time(tags.get(key)):
                    return start
        return unix_time(time_in(Path(self._address).stem))

    def _clocked(self, frames: Iterator[TimedFrame], after: float | None) -> Iterator[TimedFrame]:
        clock = WallClock(self.start, after)
        for timed in frames:
            now, self.start = clock.read(timed.time)
            yield timed._replace(time=now)

    def _open(self) -> av.container.InputContainer:
        if self._remote or self._device:
            # Guessing the frame rate would hold back the first seconds, whose time of arrival may be all we know.
            options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000", "fpsprobesize": "0"}
            form = "v4l2" if self._device else None
            container = av.open(self._address, "r", form, options, timeout=self._patience * FROZEN_SECONDS)
        else:
            # A playlist disguised as a video must not reach out to the network.
            container = av.open(f"file:{self._address}", options={"protocol_whitelist": "file"})
        if not container.streams.video:
            container.close()
            raise ShipsightError(f"{self.name} holds no video")
        return container

    def _decoded(self, after: float | None = None) -> Iterator[TimedFrame]:
        with self._container as container:
            stream = container.streams.video[0]
            if not self.live:  # Decoding on other threads holds frames back, which a camera can't afford.
                stream.codec_context.thread_type = "AUTO"
            clock = FrameClock(1 / float(stream.guessed_rate or 25))
            aspect = float(stream.sample_aspect_ratio or 1)
            # Only these formats have an index, and stamps that never start afresh.
            if after and {"mp4", "matroska"} & set(container.format.name.split(",")):
                first = next(container.decode(stream))
                clock.time_of(first)
                container.seek((first.pts or 0) + int(after / (stream.time_base or 1)), stream=stream)
            for packet in container.demux(stream):
                if self.stop.is_set():
                    return
                try:
                    frames: list[Any] = packet.decode()
                except av.InvalidDataError:
                    self._damaged, frames = True, []
                yield from (
                    TimedFrame(clock.time_of(frame), frame, aspect if 0.2 < aspect < 5 else 1) for frame in frames
                )

    def _file_frames(self, after: float | None) -> Iterator[TimedFrame]:
        timed = None
        try:
            for timed in self._decoded(after):
                if after is None or timed.time > after:
                    yield timed
        except av.FFmpegError, OSError:
            self._damaged = True
        self.exhausted = not self.stop.is_set()
        if not timed and not self.stop.is_set():
            raise ShipsightError(f"{self.name} has no frame that can be decoded")
        if timed and self._damaged:
            self._log(
                f"Parts of {self.name} are damaged and were skipped. Its last good frame is at {timed.time:.1f} s."
            )

    def _live_frames(self, interval: float) -> Iterator[TimedFrame]:
        start, now, lost, played = time.monotonic(), -1e-3, False, -math.inf
        # Such formats make their stamps up, at 25 frames a second.
        unstamped = self._is_picture or self._container.format.flags & av.format.Flags.no_timestamps.value
        while not self.stop.is_set():
            offset, picture, changed, frames = None, b"", time.monotonic(), 0
            replayed_until = played if self._is_playlist else -math.inf
            try:
                for timed in self._decoded():
                    arrival, frames, stamp = time.monotonic() - start, frames + 1, timed.frame.time or 0
                    # A real sensor has noise. The very same picture for this long is a stuck encoder.
                    if (sample := bytes(memoryview(timed.frame.planes[0])[::97])) != picture:
                        picture, changed = sample, time.monotonic()
                    elif time.monotonic() - changed > 6 * FROZEN_SECONDS:
                        break
                    if replayed_until - 60 < stamp <= replayed_until:  # A playlist reopens a few segments back.
                        continue
                    if lost:
                        self._log(
                            f"{self.name} is back, after a gap of {max(0, arrival - now):.1f} s from {now:.1f} s."
                        )
                    if offset is None or unstamped or timed.time + offset - now > _MOST_PATIENCE * FROZEN_SECONDS:
                        offset = (max(arrival, now + 1e-3) if now >= 0 else 0) - timed.time
                    now, lost, played = timed.time + offset, False, stamp
                    yield timed._replace(time=now)
            except av.ExitError:  # It timed out, and may only be a slow camera.
                self._patience = min(2 * self._patience, _MOST_PATIENCE)
            except av.FFmpegError, OSError:
                pass  # Its text may hold the address, and every cause gets the same cure.
            # A camera's still is asked for again, which is no fault.
            if self._is_picture and frames == 1 and self._reopened_after(interval - (time.monotonic() - start - now)):
                continue
            if not lost and not self.stop.is_set():
                self._log(f"Lost {self.name} at {max(now, 0):.1f} s. Reconnecting.")
            lost, pause = True, 0.25
            while not (self.stop.is_set() or self._reopened_after(pause)):
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _reopened_after(self, pause: float) -> bool:
        with suppress(av.FFmpegError, OSError, ShipsightError):
            if not self.stop.wait(max(pause, 0)):
                self._container = self._open()
                return True
        return False
