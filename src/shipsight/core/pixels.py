"""Turns an opened picture of any mode and depth into 8-bit RGB, within bounded memory."""

import math
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from PIL import Image

from shipsight.core.depth import levels_of, sample_step, stretched

Cut = tuple[int, int, int, int]
Reader = Callable[[Cut], Image.Image]

_BACKGROUND = (128, 128, 128, 255)
_STRIP_PIXELS = 4_000_000
_DEEP_COLOUR = re.compile(r"\bRGB[AX]?;16[BLN]")


def reduced(read: Reader, cut: Cut, factor: int) -> Image.Image:
    """A strip at a time, so that no second copy of a large picture is ever made."""
    left, top, right, bottom = cut
    result = Image.new("RGB", (math.ceil((right - left) / factor), math.ceil((bottom - top) / factor)))
    rows = factor * max(1, _STRIP_PIXELS // (factor * (right - left)))
    for start in range(top, bottom, rows):
        strip = read((left, start, right, min(start + rows, bottom)))
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, _BACKGROUND), strip.convert("RGBA"))
        strip = strip if strip.mode == "RGB" else strip.convert("RGB")
        result.paste(strip.reduce(factor) if factor > 1 else strip, (0, (start - top) // factor))
    return result


def reader_of(image: Image.Image, reopen: Callable[[], AbstractContextManager[Image.Image]] | None) -> Reader:
    """What cuts 8-bit parts from the picture. `reopen` gives another handle on its file, if it has one."""
    if image.mode == "F" or image.mode.startswith("I"):
        planes = [image]
    elif reopen and has_deep_colour(image):
        with reopen() as again:
            planes = [_one_byte_of(image, high=True), _one_byte_of(again, high=False)]
    else:
        return image.crop

    def values(part: Callable[[Image.Image], Image.Image]) -> np.ndarray:
        high, *low = (np.asarray(part(plane)) for plane in planes)
        return high[..., :3].astype(np.uint16) << 8 | low[0][..., :3] if low else high

    size = [math.ceil(side / sample_step(*image.size)) for side in image.size]
    levels = levels_of(values(lambda plane: plane.resize((size[0], size[1]), Image.Resampling.NEAREST)))

    def read(cut: Cut) -> Image.Image:
        part = Image.fromarray(stretched(values(lambda plane: plane.crop(cut)), levels))
        if image.mode == "RGBA":
            part.putalpha(image.crop(cut).getchannel("A"))
        return part

    return read


def has_deep_colour(image: Any) -> bool:
    return any(_DEEP_COLOUR.search(str(tile.args)) or _is_deep_ppm(tile) for tile in getattr(image, "tile", ()))


def _is_deep_ppm(tile: Any) -> bool:
    return tile.codec_name == "ppm" and tile.args[0] == "RGB" and tile.args[1] > 255


def _one_byte_of(image: Any, high: bool) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one."""

    def changed(tile: Any) -> Any:
        if _is_deep_ppm(tile):
            tile = tile._replace(codec_name="raw", args="RGB;16B")
        mode, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        big = mode[-1] == "B" or (mode[-1] == "N" and sys.byteorder == "big")
        mode = mode[:-1] + "LB"[big == high]
        return tile._replace(args=(mode, *rest) if rest else mode)

    image.tile = list(map(changed, image.tile))
    image.load()
    return image
