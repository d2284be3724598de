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


def quick_settings(method):
    """Small enough for seconds, with real pretrained weights."""
    if method == "zoom-bilinear":
        return QUICK
    if "bcnn" not in method and method != "inception":
        return {"backbone": "resnet18.a1_in1k", "size": "96x64", "epochs": 8, "batch_size": 6}
    settings = {"size": "64x48", "batch_size": 6, "views": 2}
    settings |= {"epochs": 6} if method == "inception" else {"steps": 1, "classifier_epochs": 12}
    return settings | ({} if method == "bcnn" else {"imitation_epochs": 4})
