"""Writes the video with a box and a name on each vessel."""

from fractions import Fraction
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from shipsight.core.outputs import writing
from shipsight.core.words import printable
from shipsight.reports.pictures import BOX_COLOUR

_UNKNOWN_COLOUR = (255, 190, 60)
_TICK = Fraction(1, 1000)
# In order of preference. x264 is under the GPL, so some builds of FFmpeg leave it out. Every build has the last.
_ENCODERS = {
    "libx264": {"preset": "ultrafast", "crf": "26"},
    "libopenh264": {"b": "2M"},
    "mpeg4": {"qmin": "5", "qmax": "5"},
}


class Mark(NamedTuple):
    box: np.ndarray  # in fractions
    text: str
    unknown: bool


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
                    _draw(pixels, mark._replace(box=share * mark.box + (1 - share) * old.get(key, mark).box))
            for key in old.keys() - marks.keys() if share <= 0.5 else ():
                _draw(pixels, old[key])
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


def _draw(pixels: np.ndarray, mark: Mark) -> None:
    height, width, _ = pixels.shape
    x0, y0, x1, y1 = (mark.box * (width - 2, height - 2, width - 2, height - 2)).round().astype(int)
    colour = _UNKNOWN_COLOUR if mark.unknown else BOX_COLOUR
    pixels[[y0, y0 + 1, y1, y1 + 1], x0 : x1 + 2] = pixels[y0 : y1 + 2, [x0, x0 + 1, x1, x1 + 1]] = colour
    tag = _tag(mark.text, colour)[:height, :width]
    top = y0 - len(tag) if y0 >= len(tag) else min(y1 + 2, height - len(tag))
    left = min(x0, width - tag.shape[1])
    pixels[top : top + len(tag), left : left + tag.shape[1]] = tag


@lru_cache(256)
def _tag(text: str, colour: tuple[int, int, int]) -> np.ndarray:
    image = Image.new("RGB", (round(_font().getlength(printable(text))) + 6, 16), colour)
    ImageDraw.Draw(image).text((3, 1), printable(text), "black", _font())
    return np.asarray(image)


@lru_cache
def _font() -> ImageFont.FreeTypeFont:
    # Pillow's own font has no accents. matplotlib, which the tracker brings, has one with most alphabets.
    package: Any = find_spec("matplotlib")
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 12)
