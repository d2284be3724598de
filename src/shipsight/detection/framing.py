"""Cuts a detected vessel out as the training photos framed theirs."""

from typing import Any

import numpy as np

from shipsight.core.boxes import centrality, centres_of, sizes_of
from shipsight.model.metadata import Framing, Metadata

_USUAL = (0.15, 0.85)  # quantiles


def usual_framing(aspects: list[float], boxes: np.ndarray, margin: float | None = None) -> Framing:
    """`boxes` are around the training photos' subjects, in fractions."""
    low, high = np.quantile((boxes[:, 2:] - boxes[:, :2]).max(1), _USUAL).clip(0.05, 0.92)
    return Framing(aspect=np.clip(np.median(aspects), 0.1, 10), fill=(low, high), margin=margin)


def windows_on[Array: Any](boxes: Array, size: Array, framing: Framing, library: Any = np) -> Array:
    """What to cut out for each box, in whole pixels. With torch as the `library`, it can be exported."""
    sides, middles = boxes[:, 2:] - boxes[:, :2], centres_of(boxes)
    if framing.margin is not None:
        start, end = (middles + way * (0.5 + framing.margin) * sides for way in (-1, 1))
        start, end = library.floor(start).clip(min=0).clip(max=size - 1), library.ceil(end).clip(max=size)
        return library.concatenate([start, end.clip(min=start + 1)], 1)
    shape = library.asarray([framing.aspect, 1])
    needed, widest = library.amax(sides / shape, 1)[:, None], library.amin(size / shape, 0)
    # On a fixed camera, size tells types apart. So the scale changes only as far as it takes to be a usual one.
    extent = (shape * needed / (needed / widest).clip(*framing.fill)).clip(max=size).round().clip(min=1)
    start = (middles - extent / 2).clip(min=0).clip(max=size - extent).round()
    return library.concatenate([start, start + extent], 1)


def least_named(metadata: Metadata) -> float:
    """A box that is shorter than this, in pixels, is too small to name."""
    return metadata.calibration.usual_view.least_side * metadata.framing.fill[1]


def framed(pixels: np.ndarray, boxes: np.ndarray, which: int, framing: Framing) -> np.ndarray:
    """A window on one of the boxes (in fractions). Where that shows more than a margin, the others are painted over."""
    size = np.array(pixels.shape[1::-1])
    corners = boxes * np.tile(size, 2)
    left, top, right, bottom = windows_on(corners[which, None], size, framing)[0].astype(int)
    window = pixels[top:bottom, left:right].copy()
    if framing.margin is not None:
        return window

    others = np.zeros(window.shape[:2], bool)
    inside = (corners - (left, top, left, top)).round().clip(min=0).astype(int)
    for at in [*range(len(boxes)), which]:
        x0, y0, x1, y1 = inside[at]
        others[y0:y1, x0:x1] = at != which
    if others.any():
        sparse: np.ndarray = window[::4, ::4]
        background = np.median(sparse, axis=(0, 1))
        window[others] = background
    return window


def prominence(boxes: np.ndarray) -> np.ndarray:
    """Large and central boxes come first, as they do for a model that names one vessel a photo."""
    return sizes_of(boxes) * centrality(centres_of(boxes))
