import itertools

import numpy as np
from PIL import Image

KINDS = ("buoy", "frigate", "tug")
# The real backbone on few tokens.
QUICK = {"glance_tokens": 96, "zoom_tokens": 64, "axes": 32}

_seeds = itertools.count()


def as_flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def blotches(seed, size=(120, 80)):
    """A smooth picture unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 7, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def put(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or blotches(next(_seeds))).save(path, **options)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()
