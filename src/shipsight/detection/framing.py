"""Cuts a detected vessel out as the training photos framed theirs."""

import numpy as np

from shipsight.core.boxes import centrality, centres_of
from shipsight.model.metadata import Framing

_USUAL = (0.15, 0.85)  # quantiles


def usual_framing(aspects: list[float], boxes: np.ndarray) -> Framing:
    """`boxes` are around the training photos' subjects, in fractions."""
    low, high = np.quantile((boxes[:, 2:] - boxes[:, :2]).max(1), _USUAL).clip(0.05, 0.92)
    return Framing(aspect=np.clip(np.median(aspects), 0.1, 10), fill=(low, high))


def framed(pixels: np.ndarray, boxes: np.ndarray, which: int, framing: Framing) -> np.ndarray:
    """A window on one of the boxes (in fractions), with the other vessels painted over."""
    size = np.array(pixels.shape[1::-1])
    corners = boxes * np.tile(size, 2)
    own, shape = corners[which], np.array([framing.aspect, 1])
    needed, widest = ((own[2:] - own[:2]) / shape).max(), (size / shape).min()
    # On a fixed camera, size tells types apart. So the scale changes only as far as it takes to be a usual one.
    extent = np.minimum(shape * needed / np.clip(needed / widest, *framing.fill), size).round().clip(min=1)
    start = ((own[:2] + own[2:] - extent) / 2).clip(0, size - extent).round()
    (left, top), (right, bottom) = start.astype(int), (start + extent).astype(int)
    window = pixels[top:bottom, left:right].copy()

    others = np.zeros(window.shape[:2], bool)
    inside = (corners - np.tile(start, 2)).round().clip(min=0).astype(int)
    for at in [*range(len(boxes)), which]:
        x0, y0, x1, y1 = inside[at]
        others[y0:y1, x0:x1] = at != which
    if others.any():
        window[others] = np.median(window[::4, ::4], axis=(0, 1))
    return window


def prominence(boxes: np.ndarray) -> np.ndarray:
    """Large and central boxes come first, as they do for a model that names one vessel a photo."""
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)) * centrality(centres_of(boxes))
