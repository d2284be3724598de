"""Shows a detector a large frame in overlapping tiles, and makes one list of what it finds in them."""

from itertools import product

import numpy as np

from shipsight.core.boxes import Box, areas_of, overlaps, shares_inside
from shipsight.detection.detector import LEAST_SCORE, Detections

_LEAST_TILED = 900_000  # pixels, as in 720p
_TILES, _TILE_SIDE = 3, 0.38
_EDGE = 0.01
_SAME_VESSEL, _INSIDE, _PART_FACTOR = 0.45, 0.8, 0.5


def tiles_for(width: int, height: int) -> list[Box]:
    starts = np.linspace(0, 1 - _TILE_SIDE, _TILES if width * height >= _LEAST_TILED else 0)
    return [(left, top, left + _TILE_SIDE, top + _TILE_SIDE) for top, left in product(starts, repeat=2)]


def merged(windows: list[Box], passes: list[Detections]) -> Detections:
    """The first window is the whole frame, which is left with the vessels that tiles cut."""
    uncut = [_uncut(found, np.array(window)) for window, found in zip(windows, passes, strict=True)]
    boxes, scores = map(np.concatenate, zip(*uncut, strict=True))
    kept: list[int] = []
    for at in np.argsort(-scores, kind="stable"):
        if (overlaps(boxes[at], boxes[kept]) < _SAME_VESSEL).all():
            kept.append(at)
    boxes, scores, from_tile = boxes[kept], scores[kept], np.array(kept) >= len(uncut[0].scores)

    # A deckhouse or a bow is found as a boat of its own, above all by a tile that can't see the ship.
    inside = (shares_inside(boxes, boxes) > _INSIDE) & (areas_of(boxes)[:, None] < areas_of(boxes))
    is_part = (inside & (scores > np.where(from_tile, 0.9, 1)[:, None] * scores[:, None])).any(1)
    scores = np.where(is_part, _PART_FACTOR * scores, scores)
    return Detections(boxes, scores).chosen(np.argsort(-scores, kind="stable"))


def _uncut(found: Detections, window: np.ndarray) -> Detections:
    at_edge = np.c_[found.boxes[:, :2] < _EDGE, found.boxes[:, 2:] > 1 - _EDGE]
    is_seam = np.r_[window[:2] > _EDGE, window[2:] < 1 - _EDGE]
    usable = ~(at_edge & is_seam).any(1) & (found.scores >= LEAST_SCORE) & (areas_of(found.boxes) > 0)
    return found.chosen(usable).within(window)
