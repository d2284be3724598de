"""Makes scenes of photos that show little but their subject."""

import numpy as np
from PIL import Image

from shipsight.methods.finder.scenes import BoxedScene

_FEATHER, _LEAST_STRIP = 0.15, 0.06  # shares of a side


def backdrop_from(photo: Image.Image, scene: BoxedScene, side: int, random: np.random.Generator) -> np.ndarray:
    """The strip above or below the subject, mirrored until it fills a square."""
    top, bottom = scene.boxes[0, 1::2] / scene.size[1] if len(scene.boxes) else (1, 0)
    top, bottom = (0, max(top, _LEAST_STRIP)) if random.random() < 0.4 else (min(bottom, 1 - _LEAST_STRIP), 1)
    scale = side / photo.width * 4 ** random.random()
    size = round(photo.width * scale), max(2, round((bottom - top) * photo.height * scale))
    cut = 0, top * photo.height, photo.width, bottom * photo.height
    strip = np.asarray(photo.resize(size, Image.Resampling.BILINEAR, cut))
    left, top = (random.integers(max(1, length - side + 1)) for length in size)
    strip = strip[top : top + side, left : left + side]
    return np.pad(strip, [(0, side - strip.shape[0]), (0, side - strip.shape[1]), (0, 0)], "symmetric")


def pasted(pixels: np.ndarray, behind: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The part of a square picture that lies in the box, fading into another towards its edges."""
    places = np.arange(len(pixels)) + 0.5
    across, down = (
        (np.minimum(places - start, end - places) / (_FEATHER * (end - start))).clip(0, 1)
        for start, end in (box[::2], box[1::2])
    )
    share = (down[:, None] * across)[..., None]
    return (share * pixels + (1 - share) * behind).astype(np.uint8)
