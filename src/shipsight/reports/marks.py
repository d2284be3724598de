"""Draws a target's box and name on a picture."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from shipsight.core.words import printable
from shipsight.reports.pictures import BOX_COLOUR

_UNKNOWN_COLOUR = (255, 190, 60)


class Mark(NamedTuple):
    box: np.ndarray  # in fractions
    text: str
    unknown: bool


def draw_box(pixels: np.ndarray, box: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    """The line lies outside the box (in fractions), so that a speck still shows. Returns its corners."""
    size = np.tile(pixels.shape[1::-1], 2)
    x0, y0, x1, y1 = corners = (box * size - (2, 2, 0, 0)).round().clip(max=size - 2).clip(min=0).astype(int)
    for x, y in ((x0, y0), (x1, y1)):
        pixels[y : y + 2, x0 : x1 + 2] = pixels[y0 : y1 + 2, x : x + 2] = colour
    return corners


def draw_mark(pixels: np.ndarray, mark: Mark) -> None:
    (height, width, _), colour = pixels.shape, _UNKNOWN_COLOUR if mark.unknown else BOX_COLOUR
    x0, y0, _, y1 = draw_box(pixels, mark.box, colour)
    if not mark.text:
        return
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
    # Pillow's own font has no accents. matplotlib has one with most alphabets.
    package: Any = find_spec("matplotlib")
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 12)
