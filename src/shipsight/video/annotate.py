"""Writes the video with a box and a name on each vessel."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from shipsight.core.outputs import writing
from shipsight.reports.marks import Mark, draw_mark

_TICK = Fraction(1, 1000)
# In order of preference. x264 is under the GPL, so some builds of FFmpeg leave it out. Every build has the last.
_ENCODERS = {
    "libx264": {"preset": "ultrafast", "crf": "26"},
    "libopenh264": {"b": "2M"},
    "mpeg4": {"qmin": "5", "qmax": "5"},
}


class AnnotatedVideo:
    """Written in fragments, so that what came before a kill still plays."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.encoder = next(name for name in _ENCODERS if name in av.codecs_available)
        self._container: Any = None
        self._before: tuple[float, dict[int, Mark]] = (0, {})
        self._last_tick = -1

    def add(self, previews: list[tuple[float, np.ndarray]], marks: dict[int, Mark]) -> None:
        """`marks` belong to the last preview. In the others, each box slides from where it was before."""
        (start, old), end = self._before, previews[-1][0]
        for now, pixels in previews:
            share = (now - start) / (end - start) if end > start else 1
            for key, mark in marks.items():
                if key in old or share > 0.5:
                    draw_mark(pixels, mark._replace(box=share * mark.box + (1 - share) * old.get(key, mark).box))
            for key in old.keys() - marks.keys() if share <= 0.5 else ():
                draw_mark(pixels, old[key])
            self._encode(now, pixels)
        self._before = end, marks

    def close(self) -> None:
        if self._container:
            with writing(self._path), self._container as container:
                container.mux(container.streams.video[0].encode())

    def _encode(self, now: float, pixels: np.ndarray) -> None:
        with writing(self._path):
            if not self._container:
                options = {"movflags": "frag_keyframe+empty_moov", "flush_packets": "1"}
                self._container = av.open(f"file:{self._path}", "w", options=options)
                stream = self._container.add_stream(self.encoder, 30, _ENCODERS[self.encoder] | {"g": "60"})
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
                stream.codec_context.time_base, stream.codec_context.thread_count = _TICK, 1
            frame = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
            frame.pts = self._last_tick = max(self._last_tick + 1, round(now / _TICK))
            frame.time_base = _TICK
            self._container.mux(self._container.streams.video[0].encode(frame))
