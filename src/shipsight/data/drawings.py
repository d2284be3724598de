"""Draws eight kinds of surface target, for the demo and the tests."""

import io
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from shipsight.data.examples import LabelledBox
from shipsight.data.writers import YoloWriter

Colour = tuple[int, int, int]
Outline = list[tuple[float, float]]

_WHITE, _GREY, _DARK, _RED = (235, 235, 230), (135, 142, 150), (45, 48, 56), (190, 45, 35)


def _block(left: float, right: float, bottom: float, top: float) -> Outline:
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def _hull(half_length: float, height: float) -> Outline:
    return [(-half_length, height), (-0.94 * half_length, 0), (0.8 * half_length, 0), (half_length, 1.25 * height)]


# Outlines in units of half a large ship's length: x from amidships, y up from the waterline.
_KINDS: dict[str, list[tuple[Colour, Outline]]] = {
    "aircraft carrier": [
        (_GREY, _hull(0.92, 0.15)),
        (_DARK, _block(-1, 1, 0.15, 0.19)),
        (_GREY, _block(0.1, 0.3, 0.19, 0.38)),
        (_DARK, _block(0.19, 0.21, 0.38, 0.52)),
        *[(_WHITE, [(x, 0.19), (x + 0.17, 0.2), (x + 0.04, 0.23), (x, 0.28)]) for x in (-0.85, -0.55, 0.6)],
    ],
    "buoy": [
        (_RED, _block(-0.17, 0.17, 0, 0.1)),
        (_RED, [(-0.11, 0.1), (0.11, 0.1), (0.03, 0.5), (-0.03, 0.5)]),
        (_WHITE, _block(-0.075, 0.075, 0.25, 0.32)),
        ((250, 215, 60), _block(-0.04, 0.04, 0.5, 0.58)),
    ],
    "container ship": [
        (_DARK, _hull(1, 0.13)),
        (_WHITE, _block(-0.9, -0.72, 0.13, 0.46)),
        *[
            ((_RED, (40, 90, 170), (220, 150, 40))[(column + tier) % 3], _block(x, x + 0.21, y, y + 0.075))
            for column, x in enumerate(np.arange(-0.66, 0.6, 0.23))
            for tier, y in enumerate((0.16, 0.245))
        ],
    ],
    "fishing boat": [
        ((35, 110, 130), _hull(0.55, 0.13)),
        (_WHITE, _block(0.05, 0.3, 0.14, 0.32)),
        (_DARK, _block(0.14, 0.28, 0.24, 0.29)),
        (_DARK, _block(-0.13, -0.11, 0.13, 0.6)),
        (_DARK, [(-0.12, 0.16), (-0.6, 0.5), (-0.58, 0.52), (-0.12, 0.19)]),
    ],
    "frigate": [
        (_GREY, _hull(0.9, 0.1)),
        (_GREY, [(-0.5, 0.1), (0.35, 0.1), (0.27, 0.27), (-0.05, 0.27), (-0.1, 0.2), (-0.46, 0.2)]),
        (_GREY, [(0.04, 0.27), (0.18, 0.27), (0.11, 0.58)]),
        (_DARK, _block(-0.32, -0.2, 0.2, 0.3)),
        (_DARK, [(0.48, 0.12), (0.58, 0.12), (0.58, 0.16), (0.72, 0.21), (0.5, 0.19)]),
    ],
    "rock": [
        ((92, 80, 68), [(-0.55, 0), (-0.4, 0.2), (-0.25, 0.17), (-0.05, 0.42), (0.15, 0.3), (0.3, 0.32), (0.55, 0)]),
        ((60, 54, 48), [(-0.05, 0.42), (0.15, 0.3), (0.25, 0), (-0.1, 0)]),
    ],
    "sailing boat": [
        (_WHITE, _hull(0.42, 0.07)),
        (_DARK, _block(0, 0.02, 0.07, 0.85)),
        (_WHITE, [(-0.02, 0.13), (-0.38, 0.13), (-0.02, 0.83)]),
        ((240, 220, 180), [(0.04, 0.12), (0.4, 0.12), (0.04, 0.75)]),
    ],
    "tug": [
        (_RED, _hull(0.48, 0.14)),
        (_WHITE, _block(-0.1, 0.28, 0.15, 0.29)),
        (_WHITE, _block(0.02, 0.22, 0.29, 0.44)),
        (_DARK, _block(0.04, 0.2, 0.35, 0.41)),
        (_DARK, _block(-0.2, -0.11, 0.14, 0.42)),
        *[(_DARK, _block(x, x + 0.07, 0.04, 0.11)) for x in (-0.36, -0.16, 0.04, 0.24)],
    ],
}
KINDS = tuple(_KINDS)


def draw(kind: str | None, seed: int, size: tuple[int, int] = (320, 200)) -> Image.Image:
    """One target, or open sea for None. The seed sets the weather, place, size and heading."""
    random = np.random.default_rng([seed, KINDS.index(kind) if kind else len(KINDS)])
    width, height = 2 * size[0], 2 * size[1]
    image = _sea(width, height, random.uniform(0.3, 0.55) * height, random)
    scale = random.uniform(0.24, 0.38) * min(width, 1.7 * height)
    x, y = random.uniform(0.4, 0.6) * width, random.uniform(0.66, 0.85) * height
    _paint(image, kind, x, y, scale, random)
    image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.2))).reduce(2)
    return ImageOps.mirror(image) if random.random() < 0.5 else image


def draw_scene(
    kinds: Sequence[str], seed: int, size: tuple[int, int] = (720, 360)
) -> tuple[Image.Image, list[LabelledBox]]:
    """One of each kind, side by side in any order. The farther ones are smaller."""
    random, (width, height) = np.random.default_rng([seed, len(KINDS) + 1]), (2 * size[0], 2 * size[1])
    horizon = random.uniform(0.25, 0.4) * height
    image, boxes = _sea(width, height, horizon, random), []
    for place, kind in enumerate(random.permutation(list(kinds)).tolist()):
        nearness, berth = random.uniform(0.15, 0.9), width / max(len(kinds), 3)
        x, y = (place + random.uniform(0.4, 0.6)) * width / len(kinds), horizon + nearness * (height - horizon)
        x0, y0, x1, y1 = _paint(image, kind, x, y, berth * (0.2 + 0.35 * nearness), random) / 2
        boxes.append(LabelledBox(kind, (max(x0, 0), max(y0, 0), min(x1, size[0]), y1)))
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.2))).reduce(2), boxes


def _sea(width: int, height: int, horizon: float, random: np.random.Generator) -> Image.Image:
    sky, sea = random.uniform((150, 175, 195), (205, 220, 245)), random.uniform((20, 65, 95), (70, 120, 160))
    waves = np.asarray(Image.fromarray(random.normal(0, 7, (60, 24)).astype(np.float32)).resize((width, height)))
    rows = np.arange(height)[:, None, None]
    above, below = sky + 25 * rows / horizon, sea + waves[..., None]
    scene = np.where(rows < horizon, above, below)
    return Image.fromarray(scene.clip(0, 255).astype(np.uint8))


def _paint(
    image: Image.Image, kind: str | None, x: float, y: float, scale: float, random: np.random.Generator
) -> np.ndarray:
    """Returns the box around it."""
    pen, points = ImageDraw.Draw(image), [(x, y)]
    stretch, light = random.uniform(0.85, 1.15), random.uniform(0.8, 1.1)
    for colour, outline in _KINDS[kind] if kind else []:
        shade = np.clip(light * np.array(colour) + random.normal(0, 8, 3), 0, 255).astype(int)
        points += (corners := [(x + scale * across, y - scale * stretch * up) for across, up in outline])
        pen.polygon(corners, tuple(shade))
    return np.r_[np.min(points, 0), np.max(points, 0)]


def draw_set(folder: Path, each: int, kinds: tuple[str, ...] = KINDS, first_seed: int = 0) -> Path:
    """Writes class folders of drawings."""
    for kind in kinds:
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed, first_seed + each):
            draw(kind, seed).save(folder / kind / f"{seed}.jpg", quality=90)
    return folder


def draw_scenes(
    folder: Path, count: int, kinds: Sequence[str], first_seed: int = 0, size: tuple[int, int] = (720, 360)
) -> Path:
    """Writes a YOLO set of drawings."""
    with closing(YoloWriter(folder, list(kinds))) as writer:
        for seed in range(first_seed, first_seed + count):
            (image, boxes), content = draw_scene(kinds, seed, size), io.BytesIO()
            image.save(content, "JPEG", quality=90)
            writer.add(f"{seed}.jpg", content.getvalue(), size, boxes)
    return folder
