"""Finds identical, resized, mirrored and recompressed copies."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, islice

import numpy as np
from PIL import Image
from scipy.ndimage import morphological_gradient

from shipsight.core.errors import Unreadable
from shipsight.core.images import decode
from shipsight.core.parallel import map_ahead
from shipsight.data.fingerprints import THUMBNAIL_SIDE, Fingerprint, sketches_of
from shipsight.data.links import Pair, sharing
from shipsight.data.neighbours import nearest

# Differences in grey levels. A small boat on shared water passes the sketch's test, but not the peak's.
_SKETCH, _PEAK, _COLOUR_PEAK = 6.0, 10, 40
# Resizing can shift a picture by part of a pixel, so this share of an edge that both have is forgiven.
_EDGE = 0.25
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CANDIDATES, _CLOSE_LOOKS = 8, 3
# A distant boat vanishes in a thumbnail, so larger photos are compared again in cells of this many pixels or more.
_CELL, _MOST_CELLS, _VESSEL_PEAK = 5, 256, 45


def find_copies(fingerprints: list[Fingerprint]) -> list[Pair]:
    """Pairs that link each photo to its copies."""
    pairs = list(sharing(item.digest for item in fingerprints))
    distinct = np.setdiff1d(np.arange(len(fingerprints)), [later for _, later in pairs])
    sketches = sketches_of([fingerprints[index] for index in distinct])
    distances, neighbours = nearest(sketches, sketches, _SKETCH)

    def alike(row: int) -> list[Pair]:
        own, others = int(distinct[row]), distinct[neighbours[row][np.isfinite(distances[row])]][:_CANDIDATES].tolist()
        others = [other for other in others if other != own]
        matches = (
            _matching(fingerprints[own].thumbnail, [fingerprints[at].thumbnail for at in others]) if others else ()
        )
        return [(min(own, others[at]), max(own, others[at])) for at in islice(matches, _CLOSE_LOOKS)]

    candidates = sorted({pair for row in range(len(distinct)) for pair in alike(row)})
    detail = lru_cache(512)(lambda at, size: _detail(fingerprints[at], size))

    def confirmed(pair: Pair) -> bool:
        width, height = min(fingerprints[at].size for at in pair)
        cell = max(_CELL, max(width, height) / _MOST_CELLS)
        size = max(1, round(width / cell)), max(1, round(height / cell))
        if max(size) <= 1.5 * THUMBNAIL_SIDE:
            return True
        first, second = (detail(at, size) for at in pair)
        return any(_excess(first, side)[1] <= _VESSEL_PEAK for side in (second, second[:, ::-1]))

    return pairs + list(compress(candidates, map_ahead(confirmed, candidates)))


def _matching(own: np.ndarray, others: list[np.ndarray]) -> Iterator[int]:
    """The places of the thumbnails that match, as they are or mirrored."""
    sides = np.stack([side for other in others for side in (other, other[:, ::-1])])
    # Its own edges bound what can be forgiven, which rules most out at once.
    least = (abs(sides @ _LUMA - own @ _LUMA) - _EDGE * morphological_gradient(own @ _LUMA, 3)).max((1, 2))
    for at in np.flatnonzero(least <= _PEAK + 0.01):
        brightness, colour = _excess(own, sides[at])
        # Recompression moves colour far more than brightness, so colour has the looser bound.
        if brightness <= _PEAK and colour <= _COLOUR_PEAK:
            yield int(at) // 2


def _excess(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The greatest difference in brightness, and in any one colour, that no shared edge accounts for."""
    gap = first.astype(np.float32) - second
    slack = _EDGE * np.minimum(*(morphological_gradient(image @ _LUMA, 3) for image in (first, second)))
    return (abs(gap @ _LUMA) - slack).max(), (abs(gap) - slack[..., None]).max()


def _detail(item: Fingerprint, size: tuple[int, int]) -> np.ndarray:
    photo = decode(item.crop, 2 * max(size))
    pixels = item.thumbnail if isinstance(photo, Unreadable) else photo.pixels
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
