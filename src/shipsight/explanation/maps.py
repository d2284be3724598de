"""Saliency maps for any runtime."""

from itertools import product

import numpy as np

from shipsight.core.boxes import Box
from shipsight.core.images import Crop
from shipsight.inference.predict import classifications
from shipsight.model.model import Model
from shipsight.reports.pictures import fitted

_CELLS, _OCCLUSION_SIDE = 42, 800


def as_map(values: np.ndarray) -> np.ndarray:
    positive = values.clip(min=0)
    return positive / max(positive.max(), 1e-12)


def extent_of(saliency: np.ndarray) -> Box:
    """The box, in fractions, around the cells that hold at least a third of the peak."""
    rows, columns = np.nonzero(saliency >= saliency.max() / 3)
    height, width = saliency.shape
    x0, y0, x1, y1 = columns.min() / width, rows.min() / height, (columns.max() + 1) / width, (rows.max() + 1) / height
    return float(x0), float(y0), float(x1), float(y1)


def occlusion_map(model: Model, pixels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """How much of the likeliest class's lead is lost when each window of 2 × 2 cells is painted over."""
    pixels = np.array(fitted(pixels, _OCCLUSION_SIDE))
    height, width, _ = pixels.shape
    rows = int(np.clip(round((_CELLS * height / width) ** 0.5), 3, _CELLS // 3))
    columns = _CELLS // rows
    paint = np.median(pixels[::4, ::4], axis=(0, 1))
    windows = list(product(range(rows - 1), range(columns - 1)))

    def covered(window: tuple[int, int]) -> np.ndarray:
        (row, column), copy = window, pixels.copy()
        down = slice(row * height // rows, (row + 2) * height // rows)
        copy[down, column * width // columns : (column + 2) * width // columns] = paint
        return copy

    def lead(shares: np.ndarray) -> float:
        logits = np.log(shares.clip(min=1e-30))
        return logits[probabilities.argmax()] - logits.mean()

    results = classifications(model, (Crop(covered(window)) for window in windows), _OCCLUSION_SIDE)
    lost, covers = np.zeros((rows, columns)), np.zeros((rows, columns))
    for (row, column), found in zip(windows, results, strict=True):
        lost[row : row + 2, column : column + 2] += lead(probabilities) - lead(found.probabilities)
        covers[row : row + 2, column : column + 2] += 1
    # Painting anywhere costs a little, which says nothing about the place.
    return as_map(lost / covers - np.median(lost / covers))
