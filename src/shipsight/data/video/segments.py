"""From decoded frames to upright 8-bit pictures, a few of them for analysis."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from shipsight.core.depth import stretched

_PREVIEW_SIDE, _MOST_PREVIEWS = 960, 120


class TimedFrame(NamedTuple):
    time: float  # seconds from the start
    frame: av.VideoFrame
    pixel_aspect: float = 1  # a pixel's width over its height


@dataclass(frozen=True)
class Segment:
    """A frame to analyse, after the small previews that lead up to it. Times are seconds from the start."""

    time: float
    pixels: np.ndarray
    previews: list[tuple[float, np.ndarray]]  # ending with that frame's own
    scale: float = 1  # the camera's pixels for each of these


def preview_size(size: Sequence[int]) -> list[int]:
    """Encoders need even sides."""
    scale = min(1, _PREVIEW_SIDE / max(size))
    return [max(2, 2 * round(side * scale / 2)) for side in size]


def segmented(frames: Iterator[TimedFrame], interval: float, previews: bool, due: float = 0) -> Generator[Segment]:
    shrinker, converter = VideoReformatter(), VideoReformatter()
    size: list[int] = []  # of every preview, even if the camera's changes
    small: list[tuple[float, np.ndarray]] = []
    last = None

    def preview(timed: TimedFrame) -> tuple[float, np.ndarray]:
        size[:] = size or preview_size(_shown_size(timed))
        return timed.time, _picture(timed.frame, size, shrinker, "FAST_BILINEAR")

    def segment(timed: TimedFrame) -> Segment:
        earlier = [item for item in small if item[0] < timed.time]
        return Segment(timed.time, _picture(timed.frame, _shown_size(timed), converter), [*earlier, preview(timed)])

    for timed in frames:
        last = timed
        if timed.time >= due or len(small) >= _MOST_PREVIEWS:
            yield segment(timed)
            due, small, last = max(due + interval, timed.time + interval / 2), [], None
        elif previews:
            small.append(preview(timed))
    if last:
        yield segment(last)


def _shown_size(timed: TimedFrame) -> list[int]:
    return [round(timed.frame.width * timed.pixel_aspect), timed.frame.height]


def _picture(
    frame: av.VideoFrame, size: list[int], reformatter: VideoReformatter, interpolation: str | None = None
) -> np.ndarray:
    deep = frame.format.components[0].bits > 8
    form = "rgb24" if not deep else "gray16le" if len(frame.format.components) == 1 else "rgb48le"
    pixels = reformatter.reformat(frame, size[0], size[1], form, interpolation=interpolation).to_ndarray()
    if deep:
        pixels = np.array(Image.fromarray(stretched(pixels)).convert("RGB"))
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
