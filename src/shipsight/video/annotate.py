"""Writes the video with a box and a name on each vessel."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from shipsight.core.outputs import writing
from shipsight.reports.marks import Mark, draw_mark
from shipsight.video.retention import videos_in

_TICK = Fraction(1, 1000)
_FRAME_BYTES = 16  # that the container adds
# In order of preference. x264 is under the GPL, so some builds of FFmpeg leave it out. Every build has the last.
_ENCODERS = {
    "libx264": {"preset": "ultrafast", "crf": "26"},
    "libopenh264": {"b": "2M"},
    "mpeg4": {"qmin": "5", "qmax": "5"},
}


class AnnotatedVideo:
    """Written in fragments, so that what came before a kill still plays, and in parts, so that old ones can go."""

    def __init__(self, folder: Path, part_bytes: int, longest_pause: float) -> None:
        self._folder, self._part_bytes, self._longest_pause = folder, part_bytes, longest_pause
        self.encoder = next(name for name in _ENCODERS if name in av.codecs_available)
        self._container: Any = None
        self._begin_part()
        self._before: tuple[float, dict[int, Mark]] = (0, {})

    def add(self, previews: list[tuple[float, np.ndarray]], marks: dict[int, Mark]) -> int:
        """`marks` belong to the last preview, and slide there from where they were. Returns the bytes written."""
        added = 0
        (start, old), end = self._before, previews[-1][0]
        for now, pixels in previews:
            share = (now - start) / (end - start) if end > start else 1
            for key, mark in marks.items():
                if key in old or share > 0.5:
                    draw_mark(pixels, mark._replace(box=share * mark.box + (1 - share) * old.get(key, mark).box))
            for key in old.keys() - marks.keys() if share <= 0.5 else ():
                draw_mark(pixels, old[key])
            added += self._encode(now, pixels)
        self._before = end, marks
        return added

    def close(self) -> None:
        container, self._container = self._container, None
        if container:
            with writing(self.path), container:
                container.mux(container.streams.video[0].encode())

    def _begin_part(self) -> None:
        self.close()
        number = max(videos_in(self._folder), default=0) + 1
        self.path = self._folder / f"annotated{'' if number == 1 else f'-{number}'}.mp4"
        self._bytes, self._tick, self._shown_at = 0, -1, 0.0

    def _encode(self, now: float, pixels: np.ndarray) -> int:
        if self._bytes >= self._part_bytes:
            self._begin_part()
        with writing(self.path):
            if not self._container:
                options = {"movflags": "frag_keyframe+empty_moov", "flush_packets": "1"}
                self._container, self._shown_at = av.open(f"file:{self.path}", "w", options=options), now
                stream = self._container.add_stream(self.encoder, 30, _ENCODERS[self.encoder] | {"g": "60"})
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
                stream.codec_context.time_base, stream.codec_context.thread_count = _TICK, 1
            frame = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
            ticks = min(round(now / _TICK) - round(self._shown_at / _TICK), round(self._longest_pause / _TICK))
            self._tick, self._shown_at = self._tick + max(1, ticks), now
            frame.pts, frame.time_base = self._tick, _TICK
            packets = self._container.streams.video[0].encode(frame)
            self._bytes += (added := sum(packet.size + _FRAME_BYTES for packet in packets))
            self._container.mux(packets)
        return added
